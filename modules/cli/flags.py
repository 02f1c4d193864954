"""The command line's grammar. The flags for settings derive from their declarations."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NoReturn, get_args, get_origin

from .. import __version__
from ..core.errors import InputError
from ..core.paths import Paths
from ..core.settings import AlsoCalled, LoadOptions, Sampling, Settings, flag_for
from ..library.convert import NUMBER_TYPES

DEFAULT_PORT = 7860


class Parser(argparse.ArgumentParser):
    """A flag that is not given is absent, so it means the same before and after a command."""

    def __init__(self, **options: Any) -> None:
        super().__init__(argument_default=argparse.SUPPRESS, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"inglenook: {message.rstrip('.')}. See `{self.prog} --help`.\n")


def build_parser() -> Parser:
    parser = Parser(
        prog="inglenook",
        usage="inglenook [flags] [command]",
        description="Run language models on this machine. With no command, serve the page and API.",
    )
    parser.add_argument("--version", action="version", version=f"inglenook {__version__}")
    commands = parser.add_subparsers(dest="command", title="commands", prog="inglenook")
    parser.set_defaults(command=None)
    server = parser.add_argument_group("server")
    server.add_argument(
        "--listen-port",
        type=_port,
        metavar="N",
        default=DEFAULT_PORT,
        help=f"The port of the page and the API: {DEFAULT_PORT} unless given. 0 takes a free one.",
    )
    server.add_argument(
        "--auto-launch", action="store_true", default=False, help="Open the page in the browser."
    )

    run = commands.add_parser(
        "run", usage="inglenook run --model MODEL [flags] [PROMPT]", help="Print one reply."
    )
    run.add_argument("prompt", nargs="*", default=[], help="Text from a pipe goes before it.")
    run.add_argument("--system", metavar="TEXT", default="", help="A system prompt.")
    run.add_argument(
        "--raw", action="store_true", default=False, help="Continue the text, with no template."
    )

    bench = commands.add_parser(
        "bench", usage="inglenook bench --model MODEL [flags]", help="Measure a model's speed here."
    )
    bench.add_argument("--json", action="store_true", default=False, help="Print JSON.")

    convert = commands.add_parser(
        "convert", usage="inglenook convert [flags] FOLDER", help="Make a GGUF of a model folder."
    )
    convert.add_argument("folder", help="A transformers model: its name or its path.")
    convert.add_argument(
        "--output",
        type=Path,
        metavar="FILE",
        default=None,
        help="The file to write. By default it goes in the models folder.",
    )
    convert.add_argument(
        "--quant",
        type=str.lower,
        choices=NUMBER_TYPES,
        default=NUMBER_TYPES[0],
        help=f"The number type of the weights: {NUMBER_TYPES[0]} unless given.",
    )

    for command in (parser, run, bench):
        _add_model_flags(command)
    for command in (parser, run, bench, convert):
        folders = command.add_argument_group("folders")
        folders.add_argument("--model-dir", type=Path, metavar="DIR", help="The models folder.")
        folders.add_argument(
            "--user-data-dir", type=Path, metavar="DIR", help="Keep chats, models and presets here."
        )
    return parser


def paths_from(args: argparse.Namespace) -> Paths:
    return Paths.locate(vars(args).get("user_data_dir"), vars(args).get("model_dir"))


def given(args: argparse.Namespace, settings: type[Settings]) -> dict[str, Any]:
    """The fields of `settings` that flags have set."""
    return {name: value for name, value in vars(args).items() if name in settings.model_fields}


def _add_model_flags(parser: argparse.ArgumentParser) -> None:
    model = parser.add_argument_group("model")
    model.add_argument("--model", help="A name in the models folder, or a GGUF's or folder's path.")
    model.add_argument("--loader", help="llama.cpp or transformers. The model's format decides.")
    _add_settings(model.add_argument, LoadOptions)
    sampling = parser.add_argument_group("sampling")
    sampling.add_argument("--preset", metavar="NAME", help="Start from this preset's settings.")
    _add_settings(sampling.add_argument, Sampling)


def _add_settings(add: Callable[..., object], settings: type[Settings]) -> None:
    for name, field in settings.model_fields.items():
        others = [f for note in field.metadata if isinstance(note, AlsoCalled) for f in note.flags]
        how: dict[str, Any] = {"type": _checked(settings, name), "metavar": "N"}
        if field.annotation is bool:
            how = {"action": "store_true"}
        elif field.annotation is str or get_origin(field.annotation) is Literal:
            how["metavar"] = "|".join(get_args(field.annotation)) or "NAME"
        elif get_origin(field.annotation) is tuple:
            how = {"action": "append", "metavar": "TEXT"}
        elif get_origin(field.annotation) is dict:
            how = {"type": _checked(settings, name, json.loads), "metavar": "JSON"}
        add(flag_for(name), *others, dest=name, help=field.description, **how)


def _checked(
    settings: type[Settings], name: str, read: Callable[[str], object] = str
) -> Callable[[str], object]:
    def check(text: str) -> object:
        try:
            return getattr(settings().changed({name: read(text)}), name)
        except (InputError, ValueError) as error:
            raise argparse.ArgumentTypeError(str(error).removeprefix(f"{name} ")) from None

    return check


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"should be a number from 0 to 65535, not {text!r}")
    return int(text)
