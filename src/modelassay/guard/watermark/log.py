"""The records of the watermark log, and the keyed selection of the queries to watermark.

The keys of a log are `totals`, `account:<account ID>`, `query:<row hash>`, `entry:<index>` and `asked:<hash of the
account and query>`. Named tuples are stored as JSON arrays, so their field order must not change.
"""

from dataclasses import dataclass, field
from functools import partial
from itertools import batched
from typing import NamedTuple

from modelassay.guard.hashing import Hasher
from modelassay.guard.rows import Row
from modelassay.guard.stores.base import Store
from modelassay.guard.stores.records import StoredRecord
from modelassay.guard.watermark.encryption import EncryptedStore

BLOCK_SIZE = 20
"""Eligible queries are indexed in order of arrival, and the key selects one from each block of this size."""
TOTALS_KEY = "totals"
ENTRY_KEY_PREFIX = "entry:"

_READ_BATCH_SIZE = 1000


@dataclass
class QueryStatistics(StoredRecord):
    """Statistics of the distinct queries that one account was the first to send."""

    margin_threshold: float = field(default=0.4, metadata={"key": "threshold"})
    """The maximum difference between the top two probabilities of an eligible query."""
    query_count: int = field(default=0, metadata={"key": "queries"})
    watermarked_count: int = field(default=0, metadata={"key": "changed"})


@dataclass
class LogTotals(QueryStatistics):
    """Statistics of all distinct queries, and the size of the log."""

    eligible_count: int = field(default=0, metadata={"key": "eligible"})
    entry_count: int = field(default=0, metadata={"key": "entries"})
    used_capacity: int = field(default=0, metadata={"key": "remembered"})
    """The distinct queries, plus each eligible one again for every further account that sent it."""


class QueryDecision(NamedTuple):
    """The decision on an eligible query, stored so that a repeated query gets the same response."""

    eligible_index: int
    top_class: int
    runner_up_class: int
    is_watermarked: int
    """0 or 1. As JSON booleans, the two would differ in the length of their ciphertext."""


class LogEntry(NamedTuple):
    """An eligible query, and one account that received its response."""

    eligible_index: int
    runner_up_class: int
    account_id: str
    groups: list[str]
    row: Row


def is_selected(hasher: Hasher, eligible_index: int) -> bool:
    """Return whether the key of `hasher` selects this eligible query from its block."""
    block_index, offset = divmod(eligible_index, BLOCK_SIZE)
    return int(hasher.hash_value(("block", block_index)), 16) % BLOCK_SIZE == offset


def read_totals(store: Store, encrypted_store: EncryptedStore) -> LogTotals:
    """Return the totals of the log, which are 0 if it is empty."""
    (values,) = store.run_transaction(partial(encrypted_store.read_values, keys=[TOTALS_KEY]))
    return LogTotals.from_stored(values or {})


def read_entries(store: Store, encrypted_store: EncryptedStore, entry_count: int) -> list[LogEntry]:
    """Return the first `entry_count` entries, read in short transactions so that a running guard is not blocked."""
    entries = []
    for indices in batched(range(entry_count), _READ_BATCH_SIZE, strict=False):
        keys = [f"{ENTRY_KEY_PREFIX}{index}" for index in indices]
        stored_entries = store.run_transaction(partial(encrypted_store.read_values, keys=keys))
        entries += [LogEntry(*values) for values in stored_entries if values]
    return entries
