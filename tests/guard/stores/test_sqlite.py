import sqlite3
from contextlib import closing

import pytest

from modelassay.guard import Caller, RefusedError
from modelassay.guard.stores import circuit_breaker, sqlite


def test_expired_keys_are_deleted(tmp_path):
    def write_values(transaction):
        for key, ttl_seconds in {"expired": -1, "unexpired": 600, "permanent": None}.items():
            transaction.put_value(key, "", ttl_seconds)

    sqlite.SqliteStore(tmp_path / "guard.sqlite").run_transaction(write_values)
    with closing(sqlite3.connect(tmp_path / "guard.sqlite")) as connection:
        assert {key for (key,) in connection.execute("SELECT key FROM state")} == {"unexpired", "permanent"}


def test_corrupt_file_gives_503(tmp_path, create_guard):
    (tmp_path / "guard.sqlite").write_text("no database " * 100)
    with pytest.raises(RefusedError) as error_info:
        create_guard(store=str(tmp_path / "guard.sqlite")).admit([[0]], Caller("client"))
    assert (error_info.value.status, error_info.value.retry_after) == (503, 5)


def test_requests_are_rejected_while_the_file_is_locked(tmp_path, create_guard, try_admit, monkeypatch):
    monkeypatch.setattr(sqlite, "_LOCK_TIMEOUT_SECONDS", 0.05)
    monkeypatch.setattr(circuit_breaker, "_MIN_SLOW_FAILURE_SECONDS", 60)
    guard = create_guard(store=str(tmp_path / "guard.sqlite"))
    assert try_admit(guard, "client") is None
    with closing(sqlite3.connect(tmp_path / "guard.sqlite")) as connection:
        connection.execute("BEGIN IMMEDIATE")
        assert try_admit(guard, "client") == "store"
    assert try_admit(guard, "client") is None
