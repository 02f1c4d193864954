import functools

import pytest

from modules.core.progress import ignore_progress
from modules.core.settings import LoadOptions
from tests import real_models, scripted, tiny_models

REAL = {"chat": real_models.CHAT, "base": real_models.BASE, "seq2seq": real_models.SEQ2SEQ}


@pytest.fixture(scope="package")
def open_backend():
    """Load "hf:chat" or "gguf:sliding", say, into this process, once."""

    @functools.cache
    def load(name):
        engine, _, kind = name.partition(":")
        if engine == "scripted":
            return scripted.backend(can_rewind=kind != "recurrent", window=1024, batch_size=64)
        options = LoadOptions(ctx_size=1024, batch_size=64)
        models, key = (real_models, REAL[kind]) if kind in REAL else (tiny_models, kind)
        if engine == "hf":
            from modules.backends.hf.load import load

            return load(models.folder(key), options, ignore_progress)
        from modules.backends.llamacpp.load import load

        return load(models.gguf(key), options, ignore_progress)

    return load
