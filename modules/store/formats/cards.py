"""Character cards as PNG, JSON, YAML and .charx."""

import base64
import hashlib
import io
import json
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal

from ...core.cards import Card
from ...core.errors import InputError
from ...core.image_files import read_portrait
from ...core.text import decode_base64, decode_text, well_formed
from ..characters import Character
from ..settings.yaml_files import as_yaml
from . import zips
from .items import refuse_deep

CardFormat = Literal["png", "json", "yaml", "charx"]

PNG = b"\x89PNG\r\n\x1a\n"
_OLD_NAMES = {
    "name": ("char_name", "bot"),
    "first_mes": ("greeting", "char_greeting"),
    "description": ("context", "char_persona"),
    "scenario": ("world_scenario",),
    "mes_example": ("example_dialogue",),
}
_FIRST_VERSION = ("name", "description", "personality", "scenario", "first_mes", "mes_example")
_ICON = "assets/icon/images/main.png"
_LARGEST_CHARX = 2 * 10**8


def is_card(content: Mapping[str, Any]) -> bool:
    card_keys = {*_FIRST_VERSION[1:], "spec", "greeting", "context", "char_name", "char_persona"}
    return bool(card_keys & set(content))


def read_card(content: Mapping[str, Any]) -> Character:
    """The same card always gets the same id."""
    refuse_deep(content)
    content = json.loads(well_formed(json.dumps(content, ensure_ascii=False, default=str)))
    whole = content.get("card")
    if isinstance(whole, dict) and _yaml_form(inner := read_card(whole)) == dict(content):
        return inner
    if isinstance(content.get("data"), dict):
        fields = dict(content["data"])
        envelope = {key: value for key, value in content.items() if key != "data"}
    else:
        fields, envelope = {key: value for key, value in content.items() if key != "card"}, {}
    for name, older in _OLD_NAMES.items():
        values = [fields.get(name), *(fields.pop(each, None) for each in older), envelope.get(name)]
        fields[name] = next(filter(None, values), None)
    if not str(fields["name"] or "").strip():
        raise InputError("it is a character with no name. Give it one, and import it again.")
    card = Card.model_validate(fields)
    identity = json.dumps(card.model_dump(mode="json"), sort_keys=True)
    character = Character(hashlib.sha256(identity.encode()).hexdigest()[:32], card, envelope)
    refuse_deep_card(character)
    return character


def refuse_deep_card(character: Character) -> None:
    """A card must import again from each format that it exports to. YAML nests it deepest."""
    refuse_deep(_yaml_form(character))


def holds_card(png: bytes) -> bool:
    return png.startswith(PNG) and bool({"ccv3", "chara"} & set(dict(_texts(png))))


def is_portrait(data: bytes) -> bool:
    """Whether it is a whole PNG, into which a card can be written."""
    return (
        data.startswith(PNG) and data[-8:-4] == b"IEND" and bool(read_portrait(data, "its image"))
    )


def read_png(data: bytes) -> Character:
    texts = dict(_texts(data))
    if not (packed := texts.get("ccv3") or texts.get("chara")):
        raise InputError("it is an image with no character in it. Get the card's original PNG.")
    character = read_card(json.loads(decode_text(decode_base64(packed.decode("latin-1")))))
    return replace(character, image=read_portrait(data, "its image"))


def files_in_charx(data: bytes) -> dict[str, bytes]:
    archive = zips.Archive(data)
    return dict(archive.unpack(list(filter(None, archive.names())), _LARGEST_CHARX))


def read_charx(data: bytes) -> Character:
    """All of it is unpacked, so that damage shows now and not when it is exported."""
    files = files_in_charx(data)
    character = read_card(json.loads(decode_text(files["card.json"])))
    icon = files.get(_icon_path(character.card))
    image = read_portrait(icon, "its image") if icon else None
    return replace(character, image=image, archive=data)


def write_card(character: Character, form: CardFormat) -> bytes:
    if form == "png":
        return _with_card(character.image or read_portrait(None, ""), character)
    if form == "charx":
        return _charx(character)
    if form == "yaml":
        return as_yaml(_yaml_form(character)).encode(errors="replace")
    return json.dumps(_enveloped(character, 3), indent=2).encode()


def _enveloped(character: Character, version: int) -> dict[str, Any]:
    """Readers of the first version look for its fields at the top."""
    data = character.card.model_dump(mode="json")
    if not data["character_book"]:
        del data["character_book"]
    first = {name: data[name] for name in _FIRST_VERSION}
    spec = {"spec": f"chara_card_v{version}", "spec_version": f"{version}.0"}
    return {**character.envelope, **first, **spec, "data": data}


def _yaml_form(character: Character) -> dict[str, Any]:
    """text-generation-webui's three keys, and the card, which is used unless they were edited."""
    card = character.card
    own = {"name": card.name, "greeting": card.first_mes, "context": card.prompt_description()}
    return {**own, "card": _enveloped(character, 3)}


def _texts(png: bytes) -> Iterator[tuple[str, bytes]]:
    """Pillow would stop at the pixels, and at a size that a card with a lorebook passes."""
    at = len(PNG)
    while at + 8 <= len(png):
        length, kind = struct.unpack_from(">I4s", png, at)
        if kind == b"tEXt":
            keyword, _, text = png[at + 8 : at + 8 + length].partition(b"\0")
            yield keyword.decode("latin-1").lower(), text
        at += length + 12


def _with_card(png: bytes, character: Character) -> bytes:
    chunks = b""
    for keyword, version in ((b"chara", 2), (b"ccv3", 3)):
        packed = base64.b64encode(json.dumps(_enveloped(character, version)).encode())
        body = b"tEXt" + keyword + b"\0" + packed
        chunks += struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
    return png[:-12] + chunks + png[-12:]  # The last 12 bytes are the chunk that ends it.


def _assets(card: Card) -> list[dict[str, Any]]:
    assets = (card.model_extra or {}).get("assets")
    return [each for each in assets if isinstance(each, dict)] if isinstance(assets, list) else []


def _icon_path(card: Card) -> str:
    icons = [each for each in _assets(card) if each.get("type") == "icon"]
    icons.sort(key=lambda icon: icon.get("name") != "main")
    scheme, _, path = str(icons[0].get("uri") if icons else "").partition("://")
    # "embeded" is the standard's own spelling.
    return path if scheme in ("embeded", "embedded") else ""


def _charx(character: Character) -> bytes:
    whole = _enveloped(character, 3)
    files = files_in_charx(character.archive) if character.archive else {}
    old = files.get(_icon_path(character.card))
    if character.image and not (old and read_portrait(old, "") == character.image):
        icon = {"type": "icon", "uri": f"embeded://{_ICON}", "name": "main", "ext": "png"}
        assets = _assets(character.card)
        others = [a for a in assets if (a.get("type"), a.get("name")) != ("icon", "main")]
        whole["data"]["assets"], files[_ICON] = [icon, *others], character.image
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in (files | {"card.json": json.dumps(whole).encode()}).items():
            archive.writestr(name, data)
    return packed.getvalue()
