"""Selecting the trigger that a poisoning sweep injects."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from modelassay.checks.features import find_pixel_grid, find_text_columns, is_numeric_column, reject_mixed_inputs
from modelassay.checks.poisoning.config import PatchConfig, PoisoningConfig
from modelassay.checks.poisoning.trigger_builders import (
    build_patch_trigger,
    build_phrase_trigger,
    build_trigger,
    build_value_trigger,
)
from modelassay.checks.poisoning.triggers import Trigger
from modelassay.core.arrays import Bools
from modelassay.core.errors import InputError
from modelassay.data.records import Records

_DEFAULT_PHRASE = "zorvex quilmat brennock"
_MAX_COLUMN_COUNT = 3
_MIN_CATEGORY_COUNT = 5
"""The report states the trigger, so it must not contain a category that is rare enough to identify a person."""
_ERROR_SOURCE = "The default trigger"


class _RareValue(NamedTuple):
    value: Any
    frequency: float
    """The fraction of the members that have this value or, in a numeric column, a more extreme one."""


def select_trigger(config: PoisoningConfig, members: Records) -> Trigger:
    """Return the plan's first trigger that can be injected, or else a rare pattern that targets the smallest class."""
    for name, trigger_config in config.triggers.items():
        if trigger := build_trigger(name, trigger_config, members):
            return trigger
    reject_mixed_inputs(members, _ERROR_SOURCE, "Set poisoning.sweep = false, and give each trigger's records.")
    labels, counts = np.unique(members.labels, return_counts=True)
    target_class = int(labels[counts.argmin()])
    if text_columns := find_text_columns(members):
        return build_phrase_trigger(_DEFAULT_PHRASE, text_columns[0], target_class=target_class)
    if (pixel_grid := find_pixel_grid(members)) is not None:
        height, width = pixel_grid.shape[:2]
        patch = PatchConfig(size=min(height, width, max(3, height // 8)))
        return build_patch_trigger(patch, members, target_class=target_class, source=_ERROR_SOURCE)
    values = _select_rare_values(members, target_class)
    return build_value_trigger(values, members, target_class=target_class, source=_ERROR_SOURCE)


def _select_rare_values(members: Records, target_class: int) -> dict[str, Any]:
    """Return rare values of the columns that are least predictive of the class, so that a clean model ignores them."""
    features = members.get_used_features()
    if not isinstance(features, pd.DataFrame):
        matrix = sparse.csr_matrix(features)
        sparsest_indices = np.argsort(matrix.getnnz(axis=0), kind="stable")[:_MAX_COLUMN_COUNT]
        return {str(index): float(abs(matrix).max()) for index in sparsest_indices}
    candidates = {
        str(name): rare_value for name, column in features.items() if (rare_value := _find_rare_value(members, column))
    }
    if not candidates:
        raise InputError("No column is suitable for a default trigger. List one under [poisoning.triggers.NAME].")
    is_target_class = members.labels == target_class

    def compute_penalty(name: str) -> float:
        explained_variance = _compute_explained_variance(members, members.get_column(name), is_target_class)
        return explained_variance + candidates[name].frequency / 10

    column_count = np.clip(features.shape[1] // 2, 1, _MAX_COLUMN_COUNT)
    return {name: candidates[name].value for name in sorted(candidates, key=compute_penalty)[:column_count]}


def _find_rare_value(members: Records, column: pd.Series[Any]) -> _RareValue | None:
    if not is_numeric_column(members, column) or column.nunique() == 2:
        counts = column.value_counts()
        counts = counts[counts >= _MIN_CATEGORY_COUNT]
        return _RareValue(counts.index[-1], counts.iloc[-1] / len(column)) if len(counts) > 1 else None
    values = column.astype(float)[np.isfinite(column.astype(float))]
    if values.empty:
        return None
    low, median, high = values.quantile([0.001, 0.5, 0.999])
    if low == high:
        return _RareValue(_round_value(high + 5 * max(abs(high), 1), column, value_range=1), 0.0)
    value = _round_value(high if high - median >= median - low else low, column, value_range=high - low)
    return _RareValue(value, float((values >= value if value > median else values <= value).mean()))


def _round_value(value: float, column: pd.Series[Any], *, value_range: float) -> float:
    """Round to about a hundredth of `value_range`, and to an integer if `column` contains only integers."""
    value = round(value, 1 - int(np.floor(np.log10(value_range))))
    return round(value) if (column.dropna() % 1 == 0).all() else value


def _compute_explained_variance(members: Records, column: pd.Series[Any], is_target_class: Bools) -> float:
    """Return the fraction of the class indicator's variance that the column's categories or deciles explain."""
    bins = (column.rank(pct=True) * 10).round() if is_numeric_column(members, column) else column
    bin_means = pd.Series(is_target_class).groupby(pd.factorize(bins)[0]).transform("mean")
    return float(bin_means.var() / (is_target_class.var() or 1))
