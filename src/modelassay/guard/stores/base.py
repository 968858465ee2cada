"""The interface that every store implements."""

from collections.abc import Callable, Sequence
from typing import Protocol

from modelassay.core.errors import IncompleteError


class StoreError(IncompleteError):
    """The store cannot be read or written."""


class StoreUnreachableError(StoreError):
    """The store's server does not respond, as opposed to a wrong password or a corrupt file."""


class Transaction(Protocol):
    """Reads and buffered writes that commit together."""

    def get_values(self, keys: Sequence[str]) -> list[str | None]:
        """Return each key's value from before this transaction, or None if it has none."""

    def put_value(self, key: str, value: str, ttl_seconds: float | None) -> None:
        """Write `value` at commit. The store may delete it after `ttl_seconds`; None means never."""


class Store(Protocol):
    """A key-value store with serializable transactions."""

    def run_transaction[T](self, operation: Callable[[Transaction], T]) -> T:
        """Run `operation` atomically and return its result. After a write conflict it may be run again.

        Raises:
            StoreError: The store cannot be read or written.
        """
