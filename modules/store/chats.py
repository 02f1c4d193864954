"""Chats as trees of messages. A new version is a new branch, so nothing is ever overwritten."""

import sqlite3
import time
import uuid
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import TypeAdapter

from ..core.errors import NotFoundError
from ..core.events import StopReason
from ..core.requests import Role
from .database import Database

_TITLE_LENGTH = 60


@dataclass(frozen=True)
class Receipt:
    """How a reply ended: for a `reason`, or with a `problem`."""

    model: str
    reason: StopReason | None = None
    problem: str | None = None
    prompt_tokens: int = 0
    reply_tokens: int = 0
    tokens_per_second: float = 0.0
    messages_dropped: int = 0


_RECEIPT = TypeAdapter(Receipt)


@dataclass(frozen=True)
class Attachment:
    file: str
    name: str


@dataclass(frozen=True)
class StoredMessage:
    """`versions` has the ids of the messages with the same parent, this one too, oldest first."""

    id: int
    parent: int | None
    role: Role
    text: str
    receipt: Receipt | None
    versions: tuple[int, ...]
    attachments: tuple[Attachment, ...] = ()


@dataclass(frozen=True)
class ChatSummary:
    id: str
    title: str
    updated: float


class ChatStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def summaries(self) -> list[ChatSummary]:
        with self._database.transaction() as db:
            rows = db.execute("SELECT id, title, updated FROM chats ORDER BY updated DESC")
            return [ChatSummary(*row) for row in rows]

    def add_turn(
        self,
        chat: str | None,
        parent: int | None,
        text: str,
        attachments: Sequence[Attachment] = (),
    ) -> tuple[str, int]:
        """Store a user's message, in a new chat if none is given, and an empty reply to it."""
        with self._database.transaction() as db:
            if chat is None:
                chat, now = uuid.uuid4().hex, time.time()
                title = (" ".join(text.split()) or attachments[0].name)[:_TITLE_LENGTH]
                db.execute("INSERT INTO chats VALUES (?, ?, ?, ?, NULL)", (chat, title, now, now))
            if parent is None:
                _head(db, chat)
            else:
                _parent_of(db, chat, parent)
            asked = _append(db, chat, parent, Role.USER, text)
            rows = [(asked, at, each.file, each.name) for at, each in enumerate(attachments)]
            db.executemany("INSERT INTO attachments VALUES (?, ?, ?, ?)", rows)
            return chat, _append(db, chat, asked, Role.ASSISTANT, "")

    def add_version(self, chat: str, reply: int) -> int:
        """Store an empty reply beside `reply`."""
        with self._database.transaction() as db:
            return _append(db, chat, _parent_of(db, chat, reply), Role.ASSISTANT, "")

    def save_reply(self, reply: int, text: str, receipt: Receipt | None = None) -> None:
        encoded = receipt and _RECEIPT.dump_json(receipt).decode()
        with self._database.transaction() as db:
            db.execute(
                "UPDATE messages SET text = ?, receipt = ? WHERE id = ?", (text, encoded, reply)
            )

    def branch(self, chat: str, last: int | None = None) -> list[StoredMessage]:
        """The messages from the start to `last`, or to the end of the branch that is shown."""
        with self._database.transaction() as db:
            at = last or _head(db, chat)
            found = db.execute("SELECT * FROM messages WHERE chat = ? ORDER BY id", (chat,))
            rows = {row["id"]: row for row in found}
            attached = defaultdict(list)
            for message, file, name in db.execute(
                "SELECT message, file, name FROM attachments JOIN messages ON id = message "
                "WHERE chat = ? ORDER BY place",
                (chat,),
            ):
                attached[message].append(Attachment(file, name))
        children = defaultdict(list)
        for row in rows.values():
            children[row["parent"]].append(row["id"])
        messages = []
        while row := rows.get(at):
            at = row["parent"]
            receipt = row["receipt"] and _RECEIPT.validate_json(row["receipt"])
            role, versions = Role(row["role"]), tuple(children[at])
            messages.append(
                StoredMessage(
                    row["id"], at, role, row["text"], receipt, versions, tuple(attached[row["id"]])
                )
            )
        return messages[::-1]

    def show(self, chat: str, message: int) -> None:
        """Switch to the newest branch that passes through `message`."""
        with self._database.transaction() as db:
            _parent_of(db, chat, message)
            db.execute(
                """
                WITH RECURSIVE below (id) AS (
                    VALUES (:message) UNION ALL
                    SELECT m.id FROM messages m JOIN below ON m.chat = :chat AND m.parent = below.id
                )
                UPDATE chats SET head = (SELECT max(id) FROM below) WHERE id = :chat
                """,
                {"chat": chat, "message": message},
            )

    def delete(self, chat: str) -> None:
        with self._database.transaction() as db:
            db.execute("DELETE FROM chats WHERE id = ?", (chat,))


def _append(db: sqlite3.Connection, chat: str, parent: int | None, role: Role, text: str) -> int:
    now = time.time()
    message = db.execute(
        "INSERT INTO messages (chat, parent, role, text, created) VALUES (?, ?, ?, ?, ?)",
        (chat, parent, str(role), text, now),
    ).lastrowid
    assert message
    db.execute("UPDATE chats SET head = ?, updated = ? WHERE id = ?", (message, now, chat))
    return message


def _head(db: sqlite3.Connection, chat: str) -> int | None:
    return _one(db.execute("SELECT head FROM chats WHERE id = ?", (chat,)))


def _parent_of(db: sqlite3.Connection, chat: str, message: int) -> int | None:
    return _one(
        db.execute("SELECT parent FROM messages WHERE chat = ? AND id = ?", (chat, message))
    )


def _one(found: sqlite3.Cursor) -> int | None:
    if not (row := found.fetchone()):
        raise NotFoundError("That chat no longer exists. Start a new one.")
    value: int | None = row[0]
    return value
