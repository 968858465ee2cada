"""The resource requirements that a trainer declares, by which the executor schedules its fits."""

from dataclasses import dataclass

_MIN_COLUMN_COUNT = 20
"""With fewer columns, as for a single text column, the overhead per record dominates the cost of a fit."""
_MAX_COLUMN_COUNT = 1000
"""Inputs with more columns are usually sparse."""


@dataclass(frozen=True, kw_only=True)
class Resources:
    """What one fit requires. It affects only where fits run, never their results."""

    is_thread_safe: bool = False
    """Whether fits release the global interpreter lock and share no random state."""
    seconds_per_cell: float = 1e-5
    """Estimated CPU seconds per record and column of the training set; an order of magnitude is sufficient.

    The default suits an iterative learner such as a small neural network. It is unused if fits are thread-safe.
    """

    def estimate_fit_seconds(self, record_count: int, column_count: int) -> float:
        """Return the estimated CPU seconds of one fit on a training set of this size."""
        return self.seconds_per_cell * record_count * min(max(column_count, _MIN_COLUMN_COUNT), _MAX_COLUMN_COUNT)
