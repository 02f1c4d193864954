"""`export`: write everything, or one chat as Markdown, to a file that appears only when whole."""

import argparse
from pathlib import Path

from ..core.errors import InputError
from ..core.partials import replacing
from .loading import open_services


def main(args: argparse.Namespace) -> None:
    target: Path = args.output
    if target.is_dir() or not target.parent.is_dir():
        raise InputError(f"{target} is no place for a file. Name one in a folder that exists.")
    with open_services(args, {}) as services, replacing(target) as new, new.open("wb") as file:
        if args.only:
            file.write(services.chats.markdown(args.only).encode())
        else:
            file.writelines(services.moving.everything())
    print(target)
