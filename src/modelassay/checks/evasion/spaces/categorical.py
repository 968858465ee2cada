"""Perturbing categorical features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from modelassay.checks.features import replace_columns
from modelassay.core.arrays import Ints
from modelassay.data.records import Records

_UNCHANGED = -1


@dataclass(frozen=True, kw_only=True)
class CategoricalSpace:
    """Category substitutions. A perturbation holds the index of each feature's new value, or -1 to keep it.

    Attributes:
        value_tables: For each feature, one row per allowed value. A one-hot encoded feature has several columns.
        max_change_count: The number of features that may change in one record.
        fixed_columns: Columns that must not change. A record with a fixed one-hot column set keeps that feature.
    """

    value_tables: Sequence[pd.DataFrame]
    max_change_count: int
    fixed_columns: frozenset[str]

    @property
    def description(self) -> str:
        """The budget, as the report states it."""
        feature_count = len(self.value_tables)
        return f"{min(self.max_change_count, feature_count)} of {feature_count} categories switched"

    def create_identity(self, record_count: int) -> Ints:
        """Return a perturbation that keeps every feature."""
        return np.full((record_count, len(self.value_tables)), _UNCHANGED)

    def sample_neighbor(self, records: Records, perturbation: Ints, progress: float, rng: np.random.Generator) -> Ints:
        """Resample one feature per record, and revert random earlier changes that exceed `max_change_count`."""
        cardinalities, rows = np.array([len(table) for table in self.value_tables]), np.arange(len(perturbation))
        probabilities = np.sqrt(cardinalities) / np.sqrt(cardinalities).sum()
        feature_indices = rng.choice(len(cardinalities), len(perturbation), p=probabilities)
        neighbor = perturbation.copy()
        neighbor[rows, feature_indices] = rng.integers(cardinalities[feature_indices])
        # Rank the new change first, earlier changes in random order, and unchanged features last.
        sort_keys = np.where(neighbor == _UNCHANGED, 2, rng.random(neighbor.shape))
        sort_keys[rows, feature_indices] = -1
        ranks = sort_keys.argsort(axis=1).argsort(axis=1)
        return np.where(ranks < self.max_change_count, neighbor, _UNCHANGED)

    def apply_perturbation(self, records: Records, perturbation: Ints) -> Records:
        """Return a copy of `records` with the new values."""
        new_columns = {}
        for value_table, value_indices in zip(self.value_tables, perturbation.T, strict=True):
            has_fixed_value = [records.get_column(name) == 1 for name in self.fixed_columns & {*value_table}]
            is_unchanged = np.any([value_indices == _UNCHANGED, *has_fixed_value], axis=0)
            if is_unchanged.all():
                continue
            for name, values in value_table.items():
                new_values = values.take(value_indices).reset_index(drop=True)
                new_columns[str(name)] = records.get_column(str(name)).where(is_unchanged, new_values)
        return replace_columns(records, new_columns)
