"""The images and files in a client's messages.

An agent sends its whole history with every request. One block that is refused would end its
conversation for good, so what the model cannot use becomes a short note in the prompt.
"""

import hashlib
import threading

from ...core.errors import InputError
from ...core.generation.images import Image
from ...core.generation.messages import File
from ...core.image_files import from_data_url
from ...core.text import decode_base64
from ...documents.reading import read_document
from .recording import add_note

_MAX_REMEMBERED_DOCUMENTS = 16


def omitted(what: str, reason: str) -> str:
    """The note that takes the place of a block. The request log gets it too."""
    note = f"{what} was left out: {reason.removesuffix('.')}."
    add_note(note)
    return f"[{note}]"


def unknown_block(kind: str) -> str:
    return omitted(f"A block of type {kind[:60]}", "this server cannot read it")


def image_or_note(url: str, *, supports_vision: bool) -> Image | str:
    if not supports_vision:
        return omitted("An image", "this model takes no images")
    try:
        return from_data_url(url)
    except InputError as error:
        return omitted("An image", str(error))


class Documents:
    """Remembers the latest documents' text, since a long PDF takes seconds to read."""

    def __init__(self) -> None:
        self._texts: dict[bytes, str] = {}
        self._lock = threading.Lock()

    def text_or_note(self, encoded: str, name: str = "") -> str:
        """`encoded` is a document or a text file, in base64 or as a data: URL."""
        encoded = encoded.rpartition(",")[2]
        try:
            text = self._read(decode_base64(encoded), name or "The file")
        except InputError as error:
            return omitted("A document", str(error))
        except ValueError:
            return omitted("A document", "its data is not base64")
        return titled(text, name)

    def _read(self, data: bytes, name: str) -> str:
        key = hashlib.sha256(data).digest()
        text = self._texts.get(key) or read_document(data, name).text
        with self._lock:
            self._texts.pop(key, None)
            self._texts[key] = text
            if len(self._texts) > _MAX_REMEMBERED_DOCUMENTS:
                del self._texts[next(iter(self._texts))]
        return text


def titled(text: str, name: str) -> str:
    return File(name, text).quoted() if name else text


def joined(contents: list[Image | str]) -> tuple[str, list[Image]]:
    """The text and the images of a message's blocks."""
    text = "\n".join(each for each in contents if isinstance(each, str) and each)
    return text, [each for each in contents if isinstance(each, Image)]
