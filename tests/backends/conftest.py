import functools
import pkgutil

import pytest

from modules.core.plan import Wish
from modules.core.progress import ignore_progress
from modules.core.settings import LoadOptions
from modules.hardware.probe import probe_machine
from modules.library.inspection import inspect_model
from modules.loaders import loader_named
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
        path = models.folder(key) if engine == "hf" else models.gguf(key)
        loader = loader_named("hf" if engine == "hf" else "llama.cpp")
        build = pkgutil.resolve_name(loader.survey)()
        plan = loader.plan(probe_machine(), build, Wish(inspect_model(path, name), options))
        return pkgutil.resolve_name(loader.factory)(path, plan, ignore_progress)

    return load
