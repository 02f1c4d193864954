"""The one SQLite file. What a transaction has committed survives a crash or a power cut."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from ..core.errors import StoreError
from .migrations import MIGRATIONS
from .words import searchable


class Database:
    """One server owns it at a time. A `guest` is a command, which may run beside that server.

    With no path it lives in memory alone.
    """

    def __init__(
        self, path: Path | None, migrations: Sequence[str] = MIGRATIONS, *, guest: bool = False
    ) -> None:
        self._path = path or Path(":memory:")
        self._turn = threading.Lock()
        with self._explained(), contextlib.ExitStack() as undo, contextlib.ExitStack() as opening:
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
                if not guest:
                    owner = FileLock(path.with_suffix(".lock"), timeout=0, thread_local=False)
                    undo.enter_context(owner)
                opening.enter_context(FileLock(path.with_suffix(".opening")))
            self._connection = sqlite3.connect(self._path, timeout=30, check_same_thread=False)
            undo.callback(self._connection.close)
            self._connection.row_factory = sqlite3.Row
            self._connection.create_function("searchable", 1, searchable, deterministic=True)
            self._migrate(migrations)
            self._opened = undo.pop_all()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._turn, self._explained(), self._connection:
            yield self._connection

    def close(self) -> None:
        with self._turn:
            self._opened.close()

    def _migrate(self, migrations: Sequence[str]) -> None:
        (version,) = self._connection.execute("PRAGMA user_version").fetchone()
        if version > len(migrations):
            raise StoreError(
                f"{self._path} was written by a newer Inglenook. Update this one to open it."
            )
        # On a Mac, only fullfsync makes the drive itself write.
        self._connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            "PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;"
        )
        for number, step in enumerate(migrations[version:], start=version + 1):
            self._connection.executescript(f"BEGIN; {step} PRAGMA user_version = {number}; COMMIT;")

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Timeout:
            raise StoreError(
                f"Another Inglenook is using {self._path.parent}. "
                "Use that one, or give this one its own folder with --user-data-dir."
            ) from None
        except (sqlite3.Error, OSError) as error:
            cause = getattr(error, "strerror", None) or error
            raise StoreError(
                f"{self._path} could not be used: {cause}. Nothing in it was changed. Check the "
                "disk's free space and permissions, or choose another folder with --user-data-dir."
            ) from error
