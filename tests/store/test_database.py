import sqlite3
from contextlib import closing

import pytest

from modules.core.errors import StoreError
from modules.store.database import Database

FIRST = "CREATE TABLE a (x); INSERT INTO a VALUES (1);"


def test_only_missing_migrations_run_and_a_failed_one_leaves_no_trace(tmp_path):
    path = tmp_path / "d.db"
    Database(path, [FIRST]).close()
    with pytest.raises(StoreError, match="syntax"):
        Database(path, [FIRST, "INSERT INTO a VALUES (9); NONSENSE;"])
    Database(path, [FIRST, "INSERT INTO a VALUES (2);"]).close()
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("SELECT x FROM a").fetchall() == [(1,), (2,)]
    with pytest.raises(StoreError, match="newer Inglenook"):
        Database(path, [FIRST])


def test_a_damaged_file_is_named_and_left_alone(tmp_path):
    path = tmp_path / "d.db"
    path.write_text("not a database " * 50)
    with pytest.raises(StoreError, match=r"d\.db could not be used"):
        Database(path)
    assert path.read_text() == "not a database " * 50


def test_a_second_instance_is_refused(database, tmp_path):
    with pytest.raises(StoreError, match="Another Inglenook"):
        Database(tmp_path / "test.db")
