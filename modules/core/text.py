"""Reading text as people's tools really save it."""

import codecs


def decode_text(data: bytes) -> str:
    """UTF-8, or UTF-16 by its byte-order mark, or else Windows' Western code page."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", "replace")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = data.decode("cp1252", "replace")
    return text.replace("\r\n", "\n")


def well_formed(text: str) -> str:
    """JSON and shells can deliver half a surrogate pair, which no tokenizer or database takes."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
