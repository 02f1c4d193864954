"""Files to and from the browser."""

from collections.abc import Iterable
from urllib.parse import quote

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from ..core.errors import InputError
from ..core.progress import format_bytes

LARGEST_ATTACHMENT = 100 * 10**6


async def received(request: Request, name: str, limit: int = LARGEST_ATTACHMENT) -> bytes:
    data = bytearray()
    async for part in request.stream():
        data += part
        if len(data) > limit:
            raise InputError(f"{name} is larger than {format_bytes(limit)}.")
    return bytes(data)


def download(name: str, parts: Iterable[bytes]) -> Response:
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}
    return StreamingResponse(parts, media_type="application/octet-stream", headers=headers)


def stored_file(data: bytes) -> Response:
    """A picture of our own making, or else text, which no browser may take for a page."""
    kinds = {b"\x89PN": "image/png", b"\xff\xd8\xff": "image/jpeg"}
    headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    return Response(data, media_type=kinds.get(data[:3], "text/plain"), headers=headers)
