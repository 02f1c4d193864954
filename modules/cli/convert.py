"""`convert`: make a GGUF file of a model folder, and print its path."""

import argparse

from ..library.convert import convert
from ..library.shelf import Shelf
from .flags import paths_from
from .terminal import progress_bar


def main(args: argparse.Namespace) -> None:
    paths = paths_from(args)
    source = Shelf(paths.models).find(args.folder)
    name = f"{source.name.rpartition('/')[2]}-{args.quant.upper()}.gguf"
    with progress_bar() as show:
        written = convert(source, args.output or paths.models / name, args.quant, paths.cache, show)
    print(written)
