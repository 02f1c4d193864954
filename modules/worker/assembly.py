"""Loading a model, and putting the engine's parts together around it."""

import pkgutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.errors import LoadError
from ..core.machine import Build
from ..core.progress import OnProgress
from ..engine.backend import Backend, BackendFactory
from ..engine.drafts.drafter import Drafter
from ..engine.drafts.model import DraftModel
from ..engine.prefix_cache import PrefixCache
from ..engine.scheduler import Scheduler
from ..engine.slots import Slots
from ..engine.state_files import StateFiles, key_for
from .wire import Load, Survey

_MEGABYTE = 10**6


def survey(order: Survey) -> Build:
    build: Build = _import(order.function)()
    return build


def assemble(order: Load, on_progress: OnProgress) -> tuple[Backend, Scheduler]:
    factory: BackendFactory = _import(order.factory)
    options, path = order.plan.options, Path(order.path)
    backend = factory(path, order.plan, on_progress)

    drafter = None
    if options.model_draft and not options.no_drafts:
        own = replace(order.plan, options=options.changed({"parallel": 1}))
        drafter = Drafter(DraftModel(factory(Path(options.model_draft), own, on_progress), backend))
    elif backend.can_draft and not options.no_drafts:
        drafter = Drafter()

    key = key_for(path, backend.states.kind if backend.states else "")
    files = StateFiles(Path(order.cache_folder), key, options.cache_disk * _MEGABYTE)
    cache = PrefixCache(options.cache_ram * _MEGABYTE, files, can_rewind=backend.info.can_rewind)
    return backend, Scheduler(backend, Slots(backend, cache), drafter)


def _import(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:  # A native library can fail to load in any number of ways.
        cause = " ".join(str(error).split())[:400].rstrip(".")
        raise LoadError(
            f"The engine would not start: {cause}. Run the start script with --repair, or use a "
            "model in the other engine's format."
        ) from error
