"""Our own export: one JSON file with all that a user has written."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pydantic import ConfigDict, TypeAdapter

from ...core.chat_setup import Persona
from ...core.errors import InputError
from ..characters import Character
from ..notebook import WholeDocument
from ..records import WholeChat
from .items import FoundChat, FoundTemplate, Item, attempt

VERSION = 1

_BASE64 = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", defer_build=True)
# A dataclass takes its configuration from what holds it, hence the tuples.
_SECTIONS: dict[str, TypeAdapter[Any]] = {
    "personas": TypeAdapter(tuple[Persona], config=_BASE64),
    "characters": TypeAdapter(tuple[Character], config=_BASE64),
    "templates": TypeAdapter(tuple[FoundTemplate], config=_BASE64),
    "notebooks": TypeAdapter(tuple[WholeDocument], config=_BASE64),
    "chats": TypeAdapter(tuple[WholeChat], config=_BASE64),
}


def write(**sections: Iterable[object]) -> Iterator[bytes]:
    """An item a line, so that none need wait in memory for the others."""
    yield b'{"format": "inglenook", "version": %d' % VERSION
    for name, items in sections.items():
        yield b',\n"%b": [' % name.encode()
        for at, item in enumerate(items):
            yield (b",\n" if at else b"\n") + _SECTIONS[name].dump_json((item,))[1:-1]
        yield b"\n]"
    yield b"}\n"


def is_export(content: Mapping[str, Any]) -> bool:
    return content.get("format") == "inglenook"


def read(content: Mapping[str, Any], file: str) -> Iterator[Item]:
    if int(content["version"]) > VERSION:
        raise InputError("a newer Inglenook wrote it. Update this one to import it.")
    for name in _SECTIONS:
        for at, entry in enumerate(content.get(name) or (), start=1):
            yield attempt(f"{file}, number {at} of its {name}", _item, name, entry)


def _item(section: str, entry: object) -> Item:
    (item,) = _SECTIONS[section].validate_json(json.dumps([entry]))
    owner = getattr(item, "chat", getattr(item, "document", item))
    if not re.fullmatch(r"[0-9a-f]+", getattr(owner, "id", "0")):
        raise InputError("its id is not one of ours.")
    return FoundChat(item, is_ours=True) if isinstance(item, WholeChat) else item
