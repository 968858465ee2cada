"""State in the memory of one process, for tests and simulations."""

from collections.abc import Callable, Sequence
from threading import Lock

from modelassay.guard.stores.base import Transaction


class MemoryStore:
    """A thread-safe Store that is also its own Transaction. Values never expire."""

    def __init__(self) -> None:
        self._values: dict[str, str] = {}
        self._pending_writes: dict[str, str] = {}
        self._lock = Lock()

    def run_transaction[T](self, operation: Callable[[Transaction], T]) -> T:
        """Run `operation` under the lock, and apply its writes unless it raises."""
        with self._lock:
            self._pending_writes.clear()
            result = operation(self)
            self._values.update(self._pending_writes)
            return result

    def get_values(self, keys: Sequence[str]) -> list[str | None]:
        """Return the committed value of each key, or None."""
        return [self._values.get(key) for key in keys]

    def put_value(self, key: str, value: str, ttl_seconds: float | None) -> None:
        """Buffer a write until the transaction commits."""
        self._pending_writes[key] = value
