"""Ways to damage an input. Most keep its outer layers whole, so that the inner ones are reached."""

import base64
import io
import json
import math
import re
import zipfile
from collections.abc import Iterator, Sequence
from random import Random
from typing import Any

import yaml

from . import seeds

# Enough for what takes quadratic time to show.
LONGEST = 1 << 16

_EDGES = (0, 1, 2, 8, 9, 127, 255, 513, 2**16, 2**31 - 1, 2**32 - 1, 2**63, 2**64 - 1)
_ODD_VALUES = (
    *(None, True, False, -1, 0.5, 1e308, -1e308, math.nan, math.inf, 10**400, -(2**63) - 1),
    *("", " ", "\0", "\ud83d", "a\r\nb", "\x85", "é😀", "../x", "-1", "nan", "1e999", "٣", "AAAA"),
    *("0001-01-01", "9999-12-31T23:59:59", "data:image/png;base64,AAAA", "{{ messages }}"),
    *_EDGES,
)
_SIGNS = (b" ", b"\n", b"\t", b"\0", b'"', b"\\", b"{", b"[", b"{{", b"\xff\xfe", b"\xed\xa0\xbd")
_YAML_WORDS = (
    *(b"&a ", b"*a", b"<<: *a\n", b"&a [*a]", b"? ", b"- ", b": ", b"|\n", b"---\n", b"1:", b"0x"),
    *(b"!!%b " % tag for tag in b"binary set omap pairs int float bool timestamp null".split()),
    *(b"2024-02-30", b"2024-02-03", b".nan", b".inf", b"=", b'"\\ud83d"', b'"\\UFFFFFFFF"'),
)


def of_bytes(data: bytes, dice: Random, words: Sequence[bytes] = _SIGNS) -> bytes:
    start = dice.randint(0, len(data))
    end = min(len(data), start + dice.choice((0, 1, 1, 2, 4, 16, 64)))
    match dice.randrange(8):
        case 0:
            return data[:start]
        case 1:
            middle = b""
        case 2:
            middle = dice.randbytes(end - start)
        case 3:
            width = dice.choice((1, 2, 4, 8))
            middle, end = dice.choice(_EDGES).to_bytes(8, "little")[:width], start + width
        case 4:
            unit = data[start:end] or dice.choice(words)
            middle = unit * dice.choices((2, 30, LONGEST * 3 // 4 // len(unit)), (20, 20, 1))[0]
        case _:
            middle = dice.choice(words)
    return (data[:start] + middle + data[end:])[:LONGEST]


def of_json(data: bytes, dice: Random) -> bytes:
    """Of a whole JSON text, or else of one of its lines."""
    for parts in ([data], data.split(b"\n")):
        at = dice.randrange(len(parts))
        try:
            parts[at] = json.dumps(_of_value(json.loads(parts[at]), dice)).encode()
        except (ValueError, RecursionError):
            continue
        if dice.random() < 0.9:
            return b"\n".join(parts)
    return of_bytes(data, dice)


def of_yaml(data: bytes, dice: Random) -> bytes:
    if data.startswith(b"{"):
        return of_json(data, dice)
    if not (values := list(re.finditer(rb"(?<=[:-] ).*", data))) or dice.random() < 0.4:
        return of_bytes(data, dice, (*_SIGNS, *_YAML_WORDS))
    old = dice.choice(values)
    odd = yaml.safe_dump([dice.choice(_ODD_VALUES)], default_flow_style=True).encode().strip()
    word = dice.choice(_YAML_WORDS)
    new = dice.choice((odd, odd[1:-1], word, word + old[0], b"{%b: 1}" % word, _aliases(dice)))
    return data[: old.start()] + new + data[old.end() :]


def of_png(data: bytes, dice: Random) -> bytes:
    packed = re.search(rb"chara\0((?:[A-Za-z0-9+/]{4})+)", data)
    if not packed or dice.random() < 0.4:
        return of_bytes(data, dice)
    return seeds.png(of_json(base64.b64decode(packed[1]), dice))


def of_zip(data: bytes, dice: Random) -> bytes:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            files = {name: archive.open(name).read(LONGEST) for name in archive.namelist()}
        name = dice.choice(list(files))
        files[name] = of_json(files[name], dice)
        changed = seeds.zipped(files, dice.choice(seeds.ZIP_METHODS))
    except Exception:  # An earlier round has broken the archive itself.
        return of_bytes(data, dice)
    return changed if dice.random() < 0.5 else of_bytes(data, dice)


def of_gguf(data: bytes, dice: Random) -> bytes:
    if dice.random() < 0.6:
        return of_bytes(data, dice)
    values = dict(seeds.GGUF_VALUES)
    for key in dice.sample(list(values), 3):
        odd = dice.choice((*_EDGES, -1, 0.5, math.nan, math.inf, True, False, "", "clip"))
        values[key] = dice.choice((odd, [odd] * dice.choice((1, 3, 600))))
    return seeds.gguf(values)


def of_wire(data: bytes, dice: Random) -> bytes:
    if len(parts := data.split(b" ", 2)) < 3 or dice.random() < 0.2:
        return of_bytes(data, dice)
    return b"%b %b %b\n" % (parts[0], parts[1], of_json(parts[2].rstrip(), dice))


def of_reply(data: bytes, dice: Random) -> bytes:
    return of_bytes(data, dice, dice.choice((_SIGNS, seeds.REPLY_WORDS, seeds.REPLY_WORDS)))


def _of_value(value: Any, dice: Random) -> Any:
    root = [value]
    places = list(_places(root))
    (holder, key), (other, other_key) = dice.choice(places), dice.choice(places)
    old, borrowed = holder[key], json.loads(json.dumps(other[other_key]))
    match dice.randrange(10):
        case 0 if holder is not root:
            del holder[key]
        case 1:
            holder[key] = borrowed
        case 2 if isinstance(old, dict):
            old[dice.choice((other_key, dice.choice(_ODD_VALUES)))] = borrowed
        case 2 | 3 if isinstance(old, list):
            old *= 2
        case 3 | 4 if isinstance(old, str):
            holder[key] = of_bytes(old.encode(errors="replace"), dice).decode(errors="replace")
        case 5:
            for _ in range(dice.choice((1, 1, 1, 1, 220, 400))):
                holder[key] = dice.choice(([holder[key]], {key: holder[key]}))
        case _:
            holder[key] = dice.choice((*_ODD_VALUES, [], {}))
    return root[0]


def _places(root: list[Any]) -> Iterator[tuple[Any, Any]]:
    holders: list[Any] = [root]
    for holder in holders:  # It grows as it is walked.
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            yield holder, key
            if isinstance(holder[key], dict | list):
                holders.append(holder[key])


def _aliases(dice: Random) -> bytes:
    """Each level has the one before it twice."""
    form = dice.choice((b"&l%d [*l%d, *l%d]", b"&l%d {<<: [*l%d, *l%d]}"))
    levels = [form % (n + 1, n, n) for n in range(dice.choice((2, 40)))]
    return b"[&l0 {a: 1}, %b]" % b", ".join(levels)
