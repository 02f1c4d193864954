"""The notebook's text. Each save names the revision it replaces, so no tab undoes another."""

from dataclasses import dataclass

from ..core.errors import ConflictError
from .database import Database


@dataclass(frozen=True)
class Document:
    text: str
    revision: int


class NotebookStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def read(self) -> Document:
        with self._database.transaction() as db:
            return Document(*db.execute("SELECT text, revision FROM notebooks").fetchone())

    def save(self, text: str, replacing: int) -> Document:
        with self._database.transaction() as db:
            saved = db.execute(
                "UPDATE notebooks SET text = ?, revision = revision + 1 WHERE revision = ?",
                (text, replacing),
            )
            if not saved.rowcount:
                raise ConflictError(
                    "The notebook was changed elsewhere, as by another tab. Choose what to keep."
                )
        return Document(text, replacing + 1)
