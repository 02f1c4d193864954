"""Small choices that outlast a restart, by name."""

import json
from typing import Any

from .database import Database


class PreferenceStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, name: str, default: Any) -> Any:
        with self._database.transaction() as db:
            row = db.execute("SELECT value FROM preferences WHERE name = ?", (name,)).fetchone()
        return json.loads(row[0]) if row else default

    def set(self, name: str, value: object) -> None:
        with self._database.transaction() as db:
            db.execute("REPLACE INTO preferences VALUES (?, ?)", (name, json.dumps(value)))
