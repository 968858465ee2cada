"""The candidate values that an attacker tries for a sensitive column, and which of them count as correct."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from modelassay.checks.groups import is_continuous
from modelassay.core.arrays import Bools, Floats, Ints
from modelassay.data.records import Records

_RELATIVE_TOLERANCE = 0.1
"""In standard deviations of the column."""
_MAX_CANDIDATE_COUNT = 50


@dataclass(frozen=True, kw_only=True)
class Candidates:
    """The candidate values of one column.

    Attributes:
        column: The column's name.
        values: The candidates, with the column's dtype.
        tolerance: The maximum error of a correct candidate; None for a categorical column.
    """

    column: str
    values: pd.Series[Any]
    tolerance: float | None

    def __len__(self) -> int:
        return len(self.values)

    def match_values(self, true_values: pd.Series[Any]) -> Bools:
        """Return shape (record_count, candidate_count); True where the candidate is correct for the record."""
        if self.tolerance is None:
            return np.asarray(self.find_nearest(true_values)[:, None] == np.arange(len(self)))
        return np.asarray(self._compute_distances(true_values) <= self.tolerance)

    def find_nearest(self, true_values: pd.Series[Any]) -> Ints:
        """Return the index of each value's nearest candidate, or -1 for a category that is not a candidate."""
        if self.tolerance is None:
            return np.asarray(pd.Index(self.values, dtype=object).get_indexer(pd.Index(true_values, dtype=object)))
        return np.asarray(self._compute_distances(true_values).argmin(axis=1))

    def _compute_distances(self, true_values: pd.Series[Any]) -> Floats:
        return np.asarray(np.abs(true_values.to_numpy(np.float64)[:, None] - self.values.to_numpy(np.float64)))


def build_candidates(column: str, *, attacker_records: Records, members: Records) -> Candidates:
    """Return the attacker's most frequent values or, for a continuous column, the medians of the most frequent bins."""
    values = attacker_records.get_column(column).dropna()
    if not is_continuous(members, column):
        frequent_values = values.astype(object).value_counts().index[:_MAX_CANDIDATE_COUNT]
        categories = values[values.isin(frequent_values)].drop_duplicates()
        return Candidates(column=column, values=categories.reset_index(drop=True), tolerance=None)
    tolerance = _RELATIVE_TOLERANCE * float(members.get_column(column).std())
    bins = values.groupby(np.floor(values.to_numpy(np.float64) / tolerance))
    frequent_bins = bins.size().nlargest(_MAX_CANDIDATE_COUNT).index
    medians = bins.quantile(0.5, interpolation="nearest").loc[frequent_bins].sort_values()
    return Candidates(column=column, values=medians.astype(values.dtype).reset_index(drop=True), tolerance=tolerance)


def is_top_candidate_correct(probabilities: Floats, matches: Bools) -> Bools:
    """Return for each record whether its most probable candidate is correct. Both arrays have a row for each record."""
    return np.asarray(matches[np.arange(len(matches)), probabilities.argmax(axis=1)])
