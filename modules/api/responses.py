"""Sends a reply over HTTP, and frees the model the moment that its client hangs up."""

import asyncio
import json
from collections.abc import AsyncIterator

from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from ..callbacks import Stream
from ..core.errors import InglenookError
from ..core.events import Finished, Text, Thought
from .requests import Body
from .shapes import Json, TextShape, error_body

_EVENT_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
]


class ReplyResponse(Response):
    def __init__(self, stream: Stream, shape: TextShape, asked: Body) -> None:
        super().__init__()
        self._stream = stream
        self._shape = shape
        self._asked = asked

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        watching = asyncio.create_task(self._cancel_on_hang_up(receive))
        try:
            with self._stream:
                if self._asked.stream:
                    await self._send_events(send)
                else:
                    await (await self._whole())(scope, receive, send)
        finally:
            watching.cancel()

    async def _cancel_on_hang_up(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._stream.cancel()

    async def _whole(self) -> JSONResponse:
        parts, thoughts = [], []
        try:
            async for event in self._stream:
                if isinstance(event, Text):
                    parts.append(event.text)
                elif isinstance(event, Thought):
                    thoughts.append(event.text)
        except InglenookError as error:
            return JSONResponse(error_body(error, partial_text="".join(parts)), error.http_status)
        assert isinstance(event, Finished)
        return JSONResponse(self._shape.whole("".join(parts), event, "".join(thoughts)))

    async def _send_events(self, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": _EVENT_HEADERS})
        async for chunk in self._chunks():
            data = b"data: %b\n\n" % json.dumps(chunk).encode()
            await send({"type": "http.response.body", "body": data, "more_body": True})
        await send({"type": "http.response.body", "body": b"data: [DONE]\n\n"})

    async def _chunks(self) -> AsyncIterator[Json]:
        for chunk in self._shape.opening():
            yield chunk
        try:
            async for event in self._stream:
                if isinstance(event, Text):
                    yield self._shape.chunk(event.text)
                elif isinstance(event, Thought):
                    yield self._shape.thought_chunk(event.text)
                elif isinstance(event, Finished):
                    yield self._shape.chunk("", event)
                    if self._asked.wants_usage:
                        yield self._shape.usage_chunk(event)
        except InglenookError as error:
            yield error_body(error)
