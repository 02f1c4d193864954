"""What the Notebook tab asks of the server."""

from dataclasses import dataclass

from fastapi import APIRouter, Response

from ..services.notebook import NotebookService
from ..services.writing import Draft
from ..store.notebook import Document
from .live import follow


@dataclass(frozen=True)
class Opened(Document):
    writing: bool


def notebook_routes(notebook: NotebookService) -> APIRouter:
    routes = APIRouter(prefix="/notebook")

    @routes.get("")
    def read() -> Opened:
        document, writing = notebook.read()
        return Opened(document.text, document.revision, writing)

    @routes.put("")
    def save(document: Document) -> int:
        return notebook.save(document.text, document.revision).revision

    @routes.post("/generate")
    def generate(document: Document) -> int:
        return notebook.generate(document.text, document.revision).revision

    @routes.post("/stop")
    def stop() -> None:
        notebook.stop()

    @routes.get("/live")
    def live() -> Response:
        sent = 0

        def news(draft: Draft) -> dict[str, str]:
            nonlocal sent
            added, sent = draft.text[sent:], len(draft.text)
            return {"added": added}

        return follow([notebook.writing], news)

    return routes
