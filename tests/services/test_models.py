import gc
import threading

import psutil
import pytest

from modules.core.errors import LoadError, NoModelError
from modules.core.settings import LoadOptions, Sampling
from modules.library.inspection import inspect_model
from tests import tiny_models
from tests.running import wait_until


def test_ten_loads_with_a_failed_one_leave_nothing_behind(real_services, chat_gguf, tmp_path):
    broken = tmp_path / "broken.gguf"
    broken.write_bytes(tiny_models.gguf("grouped").read_bytes().replace(b"llama", b"zebra"))
    host, us = real_services.models, psutil.Process()

    def held():
        gc.collect()
        return len(us.children()), us.num_fds(), threading.active_count()

    before, memory = held(), us.memory_info().rss
    for turn in range(10):
        if turn == 4:
            with pytest.raises(LoadError):
                host.load(inspect_model(broken, "broken"), LoadOptions()).outcome.result()
        host.load(inspect_model(chat_gguf, "chat"), LoadOptions(ctx_size=256))
        assert len(list(host.ready().complete("Hi", Sampling(max_new_tokens=2)))[-1].tokens) == 2
        host.unload()
    wait_until(lambda: all(now <= then for now, then in zip(held(), before, strict=True)))
    assert us.memory_info().rss < memory + 30e6


def test_a_failed_load_is_reported_and_not_tried_again(services, load_scripted):
    load = load_scripted(abort_on="load")
    assert isinstance(load.outcome.exception(), LoadError)
    assert "While loading" in services.models.status().problem
    with pytest.raises(NoModelError, match="While loading"):
        services.models.ready()


def test_a_new_load_replaces_one_that_hangs(services, load_scripted):
    stuck = load_scripted(hang_on="load")
    load_scripted(window=77)
    assert services.models.ready().info.window == 77
    assert stuck.outcome.exception()
