"""The model that a command's flags name, loaded for as long as the command needs it."""

import argparse
import contextlib
from collections.abc import Iterator

from ..core.errors import InputError
from ..core.settings import LoadOptions
from ..services.loaded import LoadedModel
from ..services.models import ModelHost
from .flags import given, paths_from
from .terminal import await_model


@contextlib.contextmanager
def named_model(args: argparse.Namespace) -> Iterator[LoadedModel]:
    if "model" not in args:
        raise InputError(f"Name the model: inglenook {args.command} --model MODEL.")
    models = ModelHost(paths_from(args))
    options = LoadOptions().changed(given(args, LoadOptions))
    try:
        file = models.shelf.find(args.model)
        yield await_model(models.load(file, options, vars(args).get("loader")))
    finally:
        models.unload()
