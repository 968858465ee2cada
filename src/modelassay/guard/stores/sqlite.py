"""State in an SQLite file, shared by the workers of one machine. Not thread-safe: use it through a CircuitBreaker."""

import json
import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from filelock import FileLock

from modelassay.guard.stores.base import StoreError, Transaction

_PURGE_INTERVAL_SECONDS = 60
_LOCK_TIMEOUT_SECONDS = 5
# In WAL mode, NORMAL survives a killed process; only a power failure can lose the last commits.
_SETUP_SCRIPT = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS state (key TEXT PRIMARY KEY, value TEXT NOT NULL, expires REAL);
"""


class SqliteStore:
    """A Store that is also its own Transaction. It creates the file on first use."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._connections: dict[int, sqlite3.Connection] = {}  # by process ID: a connection must not cross a fork
        self._pending_writes: list[tuple[str, str, float | None]] = []
        self._next_purge_time = 0.0

    def run_transaction[T](self, operation: Callable[[Transaction], T]) -> T:
        """Run `operation` under the database's write lock, and periodically delete expired keys."""
        try:
            with self._get_connection() as connection:
                connection.execute("BEGIN IMMEDIATE")
                self._pending_writes.clear()
                result = operation(self)
                connection.executemany(
                    "INSERT INTO state VALUES (?, ?, ?) "
                    "ON CONFLICT (key) DO UPDATE SET value = excluded.value, expires = excluded.expires",
                    self._pending_writes,
                )
                if time.time() >= self._next_purge_time:
                    connection.execute("DELETE FROM state WHERE expires < ?", (time.time(),))
                    self._next_purge_time = time.time() + _PURGE_INTERVAL_SECONDS
                return result
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"{self._path.name}: {error}") from error

    def get_values(self, keys: Sequence[str]) -> list[str | None]:
        """Return the committed value of each key, or None."""
        query = "SELECT key, value FROM state WHERE key IN (SELECT value FROM json_each(?))"
        values = dict(self._get_connection().execute(query, (json.dumps(keys),)))
        return [values.get(key) for key in keys]

    def put_value(self, key: str, value: str, ttl_seconds: float | None) -> None:
        """Buffer a write until the transaction commits."""
        self._pending_writes.append((key, value, None if ttl_seconds is None else time.time() + ttl_seconds))

    def _get_connection(self) -> sqlite3.Connection:
        if os.getpid() not in self._connections:
            # Changing the journal mode does not wait for other workers that are starting too.
            with FileLock(self._path.with_name(f".{self._path.name}.lock"), timeout=_LOCK_TIMEOUT_SECONDS):
                if not self._path.exists():
                    self._path.touch(0o600)
                connection = sqlite3.connect(
                    self._path, timeout=_LOCK_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
                )
                connection.executescript(_SETUP_SCRIPT)
            self._connections[os.getpid()] = connection
        return self._connections[os.getpid()]
