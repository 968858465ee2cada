"""Selecting the responses to watermark, within one transaction.

Eligibility never depends on the key, which makes the test in `verification` exact. A cap therefore does not alter the
selection: it leaves a selected response unchanged, which only weakens the evidence.
"""

from collections.abc import Sequence
from math import ceil, floor
from typing import Any, NamedTuple

import numpy as np

from modelassay.core.arrays import Floats
from modelassay.core.errors import InputError
from modelassay.guard.columns import ColumnMatcher
from modelassay.guard.config import WatermarkConfig
from modelassay.guard.hashing import Hasher
from modelassay.guard.rows import Row
from modelassay.guard.stores.base import Transaction
from modelassay.guard.watermark.encryption import EncryptedStore, serialize_json
from modelassay.guard.watermark.log import (
    BLOCK_SIZE,
    ENTRY_KEY_PREFIX,
    TOTALS_KEY,
    LogEntry,
    LogTotals,
    QueryDecision,
    QueryStatistics,
    is_selected,
)

PROBABILITIES_REQUIRED_MESSAGE = (
    "The watermark is for classifiers, and needs a probability for each class. "
    "Guard predict_proba, or remove [watermark] from the settings."
)

_THRESHOLD_STEP_SIZE = 0.02
_MAX_ROW_BYTES = 4096


class ScoredQuery(NamedTuple):
    """A row, its key in the log, its two most probable classes and the difference of their probabilities."""

    key: str
    row: Row
    top_class: int
    runner_up_class: int
    margin: float


class EmbeddingResult(NamedTuple):
    """The watermarked scores, and whether this request used the last of the log's capacity."""

    scores: Floats
    has_filled_log: bool


def build_queries(
    scores: Floats, rows: Sequence[Row], *, hasher: Hasher, column_matcher: ColumnMatcher | None
) -> list[ScoredQuery]:
    """Pair each row with its top two classes, or raise InputError if `scores` are not class probabilities."""
    if scores.ndim != 2 or scores.shape[1] < 2 or (scores < 0).any() or not np.allclose(scores.sum(1), 1, atol=0.05):
        raise InputError(PROBABILITIES_REQUIRED_MESSAGE)
    top_two_classes = np.argsort(-scores, axis=1, kind="stable")[:, :2].tolist()
    return [
        ScoredQuery(
            key=f"query:{hasher.hash_row(row, column_matcher):x}",
            row=row,
            top_class=top_class,
            runner_up_class=runner_up_class,
            margin=probabilities[top_class] - probabilities[runner_up_class],
        )
        for row, (top_class, runner_up_class), probabilities in zip(rows, top_two_classes, scores.tolist(), strict=True)
    ]


class WatermarkEmbedder:
    """Watermarks the responses of one request, and logs them under the caller's account and groups."""

    def __init__(
        self,
        transaction: Transaction,
        encrypted_store: EncryptedStore,
        *,
        config: WatermarkConfig,
        account_id: str,
        groups: list[str],
    ) -> None:
        self._transaction, self._encrypted_store, self._config = transaction, encrypted_store, config
        self._account_id, self._groups = account_id, groups
        self._account_key = f"account:{account_id}"
        stored_totals, stored_statistics = encrypted_store.read_values(transaction, [TOTALS_KEY, self._account_key])
        self._totals = LogTotals.from_stored(stored_totals or {})
        self._account_statistics = (
            QueryStatistics.from_stored(stored_statistics)
            if stored_statistics
            else QueryStatistics(margin_threshold=self._totals.margin_threshold)
        )
        self._cached_values: dict[str, Any] = {}  # a transaction cannot read its own writes

    def apply_watermark(self, scores: Floats, queries: Sequence[ScoredQuery]) -> EmbeddingResult:
        """Return a copy of `scores` with the top two probabilities of each watermarked query swapped."""
        keys = [key for query in queries for key in (query.key, self._build_receipt_key(query))]
        self._cached_values = dict(zip(keys, self._encrypted_store.read_values(self._transaction, keys), strict=True))
        watermarked_scores, initial_usage = scores.copy(), self._totals.used_capacity
        for probabilities, query in zip(watermarked_scores, queries, strict=True):
            decision = self._record_query(query)
            if decision and decision.is_watermarked and decision.top_class == query.top_class:
                classes = [decision.top_class, decision.runner_up_class]
                probabilities[classes] = probabilities[classes[::-1]]
        if self._totals.used_capacity > initial_usage:
            self._write_value(TOTALS_KEY, self._totals.to_stored())
            self._write_value(self._account_key, self._account_statistics.to_stored())
        has_filled_log = initial_usage < self._config.most_queries <= self._totals.used_capacity
        return EmbeddingResult(watermarked_scores, has_filled_log)

    def _record_query(self, query: ScoredQuery) -> QueryDecision | None:
        """Log the query while there is capacity, and return its decision; None if it is ineligible or not logged."""
        totals = self._totals
        has_capacity = totals.used_capacity < self._config.most_queries
        is_new = self._cached_values[query.key] is None
        if is_new and has_capacity:
            # An ineligible query is stored too, as []. Otherwise a repeat could be watermarked when the first was not.
            self._write_value(query.key, self._decide_new_query(query) or [])
            totals.used_capacity += 1
        if not self._cached_values[query.key]:
            return None
        decision, receipt_key = QueryDecision(*self._cached_values[query.key]), self._build_receipt_key(query)
        if has_capacity and self._cached_values[receipt_key] is None and _is_within_size_limit(query.row):
            entry = LogEntry(
                eligible_index=decision.eligible_index,
                runner_up_class=decision.runner_up_class,
                account_id=self._account_id,
                groups=self._groups,
                row=query.row,
            )
            self._write_value(f"{ENTRY_KEY_PREFIX}{totals.entry_count}", entry)
            self._write_value(receipt_key, 1)
            totals.entry_count += 1
            if not is_new:
                totals.used_capacity += 1
        return decision

    def _decide_new_query(self, query: ScoredQuery) -> QueryDecision | None:
        totals, account = self._totals, self._account_statistics
        max_fraction, max_margin = self._config.share, self._config.widest_margin
        is_near_boundary = query.margin <= account.margin_threshold
        for statistics in (totals, account):
            statistics.query_count += 1
            # Stochastic approximation of the margin quantile that gives one block of eligible queries per watermark.
            quantile_error = max_fraction * BLOCK_SIZE - int(query.margin <= statistics.margin_threshold)
            threshold = statistics.margin_threshold + _THRESHOLD_STEP_SIZE * quantile_error
            statistics.margin_threshold = min(threshold, max_margin)
        if not (is_near_boundary and 0 < query.margin <= max_margin and _is_within_size_limit(query.row)):
            return None
        eligible_index = totals.eligible_count
        totals.eligible_count += 1
        is_watermarked = (
            totals.watermarked_count < floor(max_fraction * totals.query_count)
            and account.watermarked_count < ceil(max_fraction * account.query_count - 1e-9)
            and is_selected(self._encrypted_store.hasher, eligible_index)
        )
        if is_watermarked:
            totals.watermarked_count += 1
            account.watermarked_count += 1
        return QueryDecision(eligible_index, query.top_class, query.runner_up_class, int(is_watermarked))

    def _build_receipt_key(self, query: ScoredQuery) -> str:
        """Return the key that exists once the log has an entry for this account and `query`."""
        return f"asked:{self._encrypted_store.hasher.hash_value((self._account_id, query.key))}"

    def _write_value(self, key: str, value: Any) -> None:
        self._cached_values[key] = value
        self._encrypted_store.write_value(self._transaction, key, value)


def _is_within_size_limit(row: Row) -> bool:
    return len(serialize_json(row)) <= _MAX_ROW_BYTES
