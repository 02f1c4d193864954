"""What the Chat tab asks of the server. It sends ids and one message, never a history."""

from dataclasses import dataclass

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from ..core.errors import InputError
from ..core.requests import Role
from ..services.chat import ChatService
from ..store.chats import Attachment, ChatSummary, Receipt
from .live import follow
from .markdown import GrowingMarkdown, make_parser

_LARGEST_FILE = 100 * 10**6


@dataclass(frozen=True)
class Sent:
    chat: str | None
    parent: int | None
    text: str
    attachments: tuple[Attachment, ...] = ()


@dataclass(frozen=True)
class Shown:
    id: int
    role: Role
    text: str
    html: str | None
    versions: tuple[int, ...]
    receipt: Receipt | None
    writing: bool
    attachments: tuple[Attachment, ...]


def chat_routes(chats: ChatService) -> APIRouter:
    routes, markdown = APIRouter(), make_parser()

    @routes.get("/chats")
    def summaries() -> list[ChatSummary]:
        return chats.store.summaries()

    @routes.get("/chats/{chat}")
    def branch(chat: str) -> list[Shown]:
        messages, unfinished = chats.read(chat)
        return [
            Shown(
                id=message.id,
                role=message.role,
                text=message.text,
                html=markdown.render(message.text) if message.role is Role.ASSISTANT else None,
                versions=message.versions,
                receipt=message.receipt,
                writing=message.id in unfinished,
                attachments=message.attachments,
            )
            for message in messages
        ]

    @routes.post("/chats")
    def send(sent: Sent) -> str:
        return chats.send(sent.chat, sent.parent, sent.text, sent.attachments)[0]

    @routes.post("/chats/ahead")
    def read_ahead(typed: Sent) -> None:
        chats.read_ahead(typed.chat, typed.parent, typed.text, typed.attachments)

    @routes.delete("/chats/{chat}")
    def delete(chat: str) -> None:
        chats.delete(chat)

    @routes.post("/chats/{chat}/{message}/regenerate")
    def regenerate(chat: str, message: int) -> None:
        chats.regenerate(chat, message)

    @routes.post("/chats/{chat}/{message}/show")
    def show(chat: str, message: int) -> None:
        chats.store.show(chat, message)

    @routes.post("/files")
    async def attach(name: str, request: Request) -> Attachment:
        data = bytearray()
        async for part in request.stream():
            data += part
            if len(data) > _LARGEST_FILE:
                raise InputError(f"{name} is larger than {_LARGEST_FILE // 10**6} MB.")
        return await run_in_threadpool(chats.attach, bytes(data), name)

    @routes.get("/files/{digest}")
    def picture(digest: str) -> Response:
        data = chats.files.read(digest)
        kind = "image/png" if data.startswith(b"\x89PNG") else "image/jpeg"
        return Response(data, media_type=kind, headers={"Cache-Control": "no-store"})

    @routes.post("/replies/{reply}/stop")
    def stop(reply: int) -> None:
        chats.stop(reply)

    @routes.get("/replies/{reply}/live")
    def live(reply: int) -> Response:
        growing = GrowingMarkdown(markdown)

        def news(text: str) -> dict[str, str]:
            settled, still_open = growing.update(text)
            return {"settled": settled, "open": still_open}

        return follow(chats.writing(reply), news)

    return routes
