"""Read a GGUF header in bounded time and memory, stepping over the vocabulary."""

import math
import struct
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from ..core.errors import ModelFileError
from .gguf_types import BLOCKS, FILE_TYPES

MAGIC = b"GGUF"

# Each is several times what the largest published model needs.
_MAX_HEADER_BYTES = 64_000_000
_MAX_ENTRIES = 65_536
_MAX_STRINGS = 4_000_000
_MAX_DIMENSIONS = 4
_MAX_FILE_BYTES = 10**13

_READ_AHEAD = 1 << 18
_U32, _U64 = struct.Struct("<I"), struct.Struct("<Q")
_STRING, _ARRAY = 8, 9
_SCALARS = {kind: struct.Struct(f"<{code}") for kind, code in enumerate("BbHhIif?")} | {
    kind: struct.Struct(f"<{code}") for kind, code in enumerate("Qqd", start=10)
}


@dataclass(frozen=True)
class Header:
    """`values` leaves out arrays. `expected_bytes` is where the last tensor ends."""

    values: Mapping[str, str | int | float]
    tensors: int
    number_type: str
    expected_bytes: int

    def text(self, key: str) -> str:
        value = self.values.get(key)
        return value if isinstance(value, str) else ""

    def count(self, key: str) -> int | None:
        value = self.values.get(key)
        return value if isinstance(value, int) and value > 0 else None


def read_header(path: Path) -> Header:
    with path.open("rb") as file:
        try:
            return _Reader(file).header()
        except EOFError:
            raise ModelFileError(
                f"{path.name} is incomplete: it ends inside its header. Download it again."
            ) from None
        except ValueError as error:
            raise ModelFileError(
                f"{path.name} is not a GGUF file that can be read: {error}. Download it again, "
                "or get a newer copy."
            ) from None


def _at_most(limit: int, claimed: int, what: str) -> int:
    if claimed > limit:
        raise ValueError(f"it claims {claimed:,} {what}")
    return claimed


class _Reader:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._data = bytearray()
        self._position = 0
        self._strings = 0

    def header(self) -> Header:
        if self._take(4) != MAGIC:
            raise ValueError("it does not start as one")
        if (version := self._number(_U32)) not in (2, 3):
            raise ValueError(f"its format version is {version}")
        tensors = _at_most(_MAX_ENTRIES, self._number(_U64), "tensors")
        entries = _at_most(_MAX_ENTRIES, self._number(_U64), "settings")
        pairs = ((self._string(), self._value()) for _ in range(entries))
        values = {key: value for key, value in pairs if value is not None}

        data_bytes, bytes_by_type = 0, Counter[str]()
        for _ in range(tensors):
            number_type, offset, size = self._tensor()
            bytes_by_type[number_type] += size
            data_bytes = max(data_bytes, offset + size)
        alignment = values.get("general.alignment", 32)
        if not isinstance(alignment, int) or alignment < 1:
            raise ValueError("its alignment is not a positive number")
        padding = -self._position % alignment if tensors else 0
        commonest = max(bytes_by_type, key=bytes_by_type.__getitem__, default="unknown")
        return Header(
            values,
            tensors,
            FILE_TYPES.get(values.get("general.file_type", -1), commonest),
            _at_most(_MAX_FILE_BYTES, self._position + padding + data_bytes, "bytes"),
        )

    def _tensor(self) -> tuple[str, int, int]:
        self._string()
        dimensions = _at_most(_MAX_DIMENSIONS, self._number(_U32), "dimensions in a tensor")
        elements = math.prod(self._number(_U64) for _ in range(dimensions))
        # A type newer than our table is the engine's to judge, so it counts as no bytes.
        name, block_elements, block_bytes = BLOCKS.get(self._number(_U32), ("unknown", 1, 0))
        return name, self._number(_U64), elements // block_elements * block_bytes

    def _value(self) -> Any:
        kind = self._number(_U32)
        if kind == _STRING:
            return self._string()
        if kind != _ARRAY:
            return self._number(self._scalar(kind))
        kind, count = self._number(_U32), self._number(_U64)
        if kind == _STRING:
            self._skip_strings(count)
        else:
            self._skip(count * self._scalar(kind).size)
        return None

    def _skip_strings(self, count: int) -> None:
        self._strings = _at_most(_MAX_STRINGS, self._strings + count, "strings")
        # Nearly all the time goes here, so the loop makes no call that it can avoid.
        data, position, length_at = self._data, self._position, _U64.unpack_from
        last = len(data) - 8
        for _ in range(count):
            if position > last:
                self._fill(position + 8)
                last = len(data) - 8
            position += 8 + length_at(data, position)[0]
        self._skip(position - self._position)

    @staticmethod
    def _scalar(kind: int) -> struct.Struct:
        if kind not in _SCALARS:
            raise ValueError(f"it has a value of unknown type {kind}")
        return _SCALARS[kind]

    def _number(self, layout: struct.Struct) -> Any:
        return layout.unpack(self._take(layout.size))[0]

    def _string(self) -> str:
        return self._take(self._number(_U64)).decode(errors="replace")

    def _take(self, count: int) -> bytearray:
        self._skip(count)
        return self._data[self._position - count : self._position]

    def _skip(self, count: int) -> None:
        self._position += count
        self._fill(self._position)

    def _fill(self, end: int) -> None:
        if end > len(self._data):
            _at_most(_MAX_HEADER_BYTES, end, "bytes of header")
            self._data += self._file.read(end - len(self._data) + _READ_AHEAD)
            if end > len(self._data):
                raise EOFError
