"""Decoding image files from cameras, phones and screenshots into an Image."""

import io
import re
import warnings
import zlib
from typing import TYPE_CHECKING

from .errors import InputError
from .generation.images import Image
from .text import decode_base64

if TYPE_CHECKING:
    import PIL.Image

# Twice a phone's longest panorama. No model uses more than a few megapixels.
MAX_PIXELS = 130_000_000
_MAX_SIDE, _MAX_AVATAR_SIDE = 2048, 1024
# Vision encoders cut an image into patches, and fail on an image thinner than one patch.
_PATCH_SIZE = 32
_PHOTO_FORMATS = ("JPEG", "MPO", "HEIF", "AVIF")
_FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "GIF", "BMP", "TIFF")
_SIGNATURES = re.compile(
    rb"\xff\xd8\xff|\x89PNG|RIFF....WEBP|\0\0..ftyp|GIF8[79]a|BM....\0\0|II\*\0|MM\0\*", re.DOTALL
)


def is_image(data: bytes) -> bool:
    return bool(_SIGNATURES.match(data))


def read_image(data: bytes, name: str) -> Image:
    """Metadata, such as the location, camera and date, is dropped."""
    import PIL.Image

    image, is_photo = _decode(data, name, _MAX_SIDE)
    flat = PIL.Image.new(
        "RGB", (max(image.width, _PATCH_SIZE), max(image.height, _PATCH_SIZE)), "white"
    )
    flat.paste(image, mask=image)
    saved = io.BytesIO()
    flat.save(saved, "JPEG" if is_photo else "PNG", quality=92, compress_level=3)
    return Image(saved.getvalue())


def read_portrait(data: bytes | None, name: str) -> bytes:
    """A character's avatar as a PNG with no metadata. With no data, a grey placeholder."""
    import PIL.Image

    image = (
        _decode(data, name, _MAX_AVATAR_SIDE)[0]
        if data
        else PIL.Image.new("RGB", (400, 600), "gray")
    )
    image.info.clear()
    saved = io.BytesIO()
    image.save(saved, "PNG", compress_level=3)
    return saved.getvalue()


def _decode(data: bytes, name: str, max_side: int) -> "tuple[PIL.Image.Image, bool]":
    """Return the image upright, in RGBA and scaled to `max_side`, and whether it is a photo."""
    # Imported late: most runs never see an image.
    import PIL.Image
    import pillow_heif
    from PIL import ImageOps, UnidentifiedImageError

    pillow_heif.register_heif_opener()
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            PIL.Image.open(io.BytesIO(_without_damaged_metadata(data)), formats=_FORMATS) as file,
        ):
            if file.width * file.height > MAX_PIXELS:
                raise PIL.Image.DecompressionBombError
            is_photo = file.format in _PHOTO_FORMATS
            file.draft(None, (max_side, max_side))
            image = ImageOps.exif_transpose(file)
    except PIL.Image.DecompressionBombError:
        raise InputError(
            f"{name} has over {MAX_PIXELS // 10**6} megapixels. Scale it down."
        ) from None
    except UnidentifiedImageError:
        raise InputError(
            f"{name} is not an image. Use JPEG, PNG, WebP, HEIC, GIF or TIFF."
        ) from None
    except Exception as error:  # Each decoder fails in its own way.
        raise InputError(f"{name} is a damaged image ({error}). Save it again.") from None

    if image.mode.startswith("I"):  # Sixteen bits of grey would be clipped to white.
        image = image.convert("I").point(lambda level: level / 256)
    image = image.convert("RGBA")
    image.thumbnail((max_side, max_side))
    return image, is_photo


def _without_damaged_metadata(data: bytes) -> bytes:
    """Browsers skip a PNG's optional chunk if its checksum is wrong. Pillow refuses the file."""
    if not data.startswith(b"\x89PNG"):
        return data
    kept, at = bytearray(data[:8]), 8
    while at < len(data) and (kind := data[at + 4 : at + 8]).isalpha() and kind != b"IDAT":
        end = at + 12 + int.from_bytes(data[at : at + 4])
        chunk, at = data[at:end], end
        if kind[:1].isupper() or zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            kept += chunk
    return bytes(kept) + data[at:]


def from_data_url(url: str) -> Image:
    if not (start := re.match(r"data:[^,]*;base64,", url, re.IGNORECASE)):
        raise InputError(
            "Inglenook does not fetch image URLs. Send the image as a base64 data: URL."
        )
    try:
        return read_image(decode_base64(url[start.end() :]), "The image")
    except ValueError:
        raise InputError("The image's data: URL is not base64.") from None
