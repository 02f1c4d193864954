"""Decoding text files and base64, repairing strings, and matching in streamed text."""

import base64
import json


def encoding_of(data: bytes) -> str:
    """The codec that chardet finds. Bytes that are no text at all get UTF-8."""
    import chardet  # Imported late: a worker reads no text file.

    found = chardet.detect(
        data,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        # It reads a backslash as a yen sign. cp932 is the Shift-JIS that Windows writes.
        exclude_encodings=["shift_jis_2004"],
        max_bytes=len(data) + 1,
        compat_names=False,
    )["encoding"]
    if not found or (not found.startswith(("ascii", "utf", "iso2022")) and _is_mostly_utf8(data)):
        return "utf-8"
    return found


def _is_mostly_utf8(data: bytes) -> bool:
    """Whether more of its non-ASCII characters are valid UTF-8 than bytes are stray.

    chardet only names an encoding that decodes every byte, whatever its options. So one Windows
    apostrophe (0x92) in French UTF-8 makes it answer cp949, and every accent is garbled.
    """
    readable = data.decode(errors="ignore")
    stray_bytes = len(data) - len(readable.encode())
    return len(readable) - len(readable.encode("ascii", "ignore")) > stray_bytes


def decode_text(data: bytes, encoding: str = "") -> str:
    """A text file of any encoding and any line endings. A stray byte becomes U+FFFD."""
    text = data.decode(encoding or encoding_of(data), "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def decode_base64(encoded: str) -> bytes:
    """The padding may be missing. Raises ValueError."""
    return base64.b64decode(f"{encoded}==")


def well_formed(text: str) -> str:
    """Replace lone surrogates. JSON and shells can deliver them; tokenizers and SQLite fail."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def quoted_list(given: object) -> object:
    """Parse text-generation-webui's `"a", "b"`: a JSON list, with or without its brackets."""
    if not isinstance(given, str):
        return given
    text = given.strip().replace(",\xa0", ",")
    try:
        return list(map(str, json.loads(text if text[:1] == "[" else f"[{text}]", strict=False)))
    except (ValueError, RecursionError):
        return given


def start_of_open_match(text: str, mark: str) -> int:
    """The index of the longest suffix of `text` that is a proper prefix of `mark`, or len(text)."""
    at = text.find(mark[0], max(0, len(text) - len(mark) + 1))
    while at >= 0 and not mark.startswith(text[at:]):
        at = text.find(mark[0], at + 1)
    return at if at >= 0 else len(text)
