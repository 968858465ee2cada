"""Keyed hashes of callers and queries, which the guard stores instead of the values.

The hashes are persisted and seed the noise, so changing what is hashed would reset every deployed budget.
"""

import json
import secrets
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any, NamedTuple
from zlib import crc32

from modelassay.guard.columns import ColumnMatcher
from modelassay.guard.profile import GRID_SHIFTS, FeatureValue, Profile
from modelassay.guard.rows import Row
from modelassay.guard.stores.base import Transaction

SHORT_HASH_LENGTH = 8
"""The hexadecimal digits in each hash of a QuerySketch."""

_UINT64_MASK = 2**64 - 1
_STORE_KEY = "key"


class QuerySketch(NamedTuple):
    """All that the monitor retains of a query."""

    exact_hash: str
    leave_one_out_hashes: list[str]
    """One hash per omitted field. Two rows share one if they differ in that field only."""
    cell_hashes: list[str]
    """The row's cell on each grid. Near-duplicate rows usually share one."""
    is_implausible: bool
    is_rare: bool


def compute_grid_cells(
    values: Sequence[FeatureValue], field_hashes: Sequence[int], cell_widths: Sequence[float]
) -> list[int]:
    """Return one unkeyed hash of the row per grid, with its numbers quantized to that grid.

    Args:
        values: The row's value of each feature.
        field_hashes: A hash of each value; only those of the non-numeric values are used.
        cell_widths: The grid spacing of each feature.
    """
    scaled = [(index, value / cell_widths[index]) for index, value in enumerate(values) if isinstance(value, float)]
    non_numeric_hash = sum(field_hashes) - sum([field_hashes[index] for index, _ in scaled])
    # Hash the cell centres, because hash(-1) == hash(-2) in Python.
    return [
        non_numeric_hash + hash((shift, *[(index, (value + shift) // 1 + 0.5) for index, value in scaled]))
        for shift in GRID_SHIFTS
    ]


class Hasher:
    """Computes BLAKE2b hashes under one secret key."""

    def __init__(self, key: str) -> None:
        self._initial_state = blake2b(key=blake2b(key.encode()).digest(), digest_size=8)
        self._field_multipliers: list[int] = []

    def hash_value(self, value: Any) -> str:
        """Return the hash of `repr(value)` as 16 hexadecimal digits."""
        state = self._initial_state.copy()
        state.update(repr(value).encode(errors="backslashreplace"))
        return state.hexdigest()

    def hash_account(self, account: str) -> str:
        """Return the ID under which `account` appears in the store and in alerts."""
        return self.hash_value(("account", account))

    def hash_row(self, row: Row, column_matcher: ColumnMatcher | None) -> int:
        """Return a 64-bit hash of `row`. With `column_matcher`, rows that differ only in format have the same hash."""
        content = column_matcher.get_values(row) if column_matcher else json.dumps(row, sort_keys=True, default=str)
        return int(self.hash_value(content), 16)

    def build_sketch(self, values: Sequence[FeatureValue], profile: Profile) -> QuerySketch:
        """Reduce a row, given as one value per feature of `profile`, to its sketch."""
        surprisal, implausibility = profile.compute_anomaly_scores(values)
        field_hashes = self._hash_fields(values)
        row_hash = sum(field_hashes)
        cells = compute_grid_cells(values, field_hashes, profile.cell_widths)
        return QuerySketch(
            exact_hash=self._hash_integer(row_hash),
            leave_one_out_hashes=[self._hash_integer(row_hash - field_hash) for field_hash in field_hashes],
            cell_hashes=[self._hash_integer(cell) for cell in cells],
            is_implausible=implausibility > profile.implausible_above,
            is_rare=surprisal + implausibility > profile.rare_above,
        )

    def _hash_fields(self, values: Sequence[FeatureValue]) -> list[int]:
        """Return fast non-cryptographic hashes. They are never stored; only keyed hashes of their sums are."""
        if len(self._field_multipliers) < len(values):
            self._field_multipliers = [int(self.hash_value(index), 16) | 1 for index in range(len(values))]
        return [
            crc32(repr(value).encode(errors="replace")) * multiplier
            for value, multiplier in zip(values, self._field_multipliers, strict=False)
        ]

    def _hash_integer(self, value: int) -> str:
        state = self._initial_state.copy()
        state.update((value & _UINT64_MASK).to_bytes(8))
        return state.hexdigest()[:SHORT_HASH_LENGTH]


class HashKey:
    """The secret key of the hashes: a configured one, or else one that the workers share through the store.

    A worker without a configured key starts with a random one, which it uses until it first reaches the store.
    """

    def __init__(self, configured_key: str | None) -> None:
        self.is_configured = self.is_synchronized = bool(configured_key)
        self._key = configured_key or secrets.token_hex(32)
        self.hasher = Hasher(self._key)

    def load_hasher(self, transaction: Transaction) -> Hasher:
        """Adopt the stored key, or store this one. Call it in every transaction: the store may have been emptied."""
        if not self.is_configured:
            (stored_key,) = transaction.get_values([_STORE_KEY])
            if stored_key is None:
                transaction.put_value(_STORE_KEY, self._key, None)
            elif stored_key != self._key:
                self._key, self.hasher = stored_key, Hasher(stored_key)
            self.is_synchronized = True
        return self.hasher
