"""Finding a category that was one-hot encoded before training, as by `pandas.get_dummies`, and perhaps scaled."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import isfinite
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modelassay.core.arrays import Bools
from modelassay.core.column_names import normalize_column_name

_PREFIX_SEPARATOR = re.compile(r"[_=:.]")
_DROPPED_CATEGORY = "(other)"


class IndicatorLevels(NamedTuple):
    """The two values of an indicator column: 0 and 1 unless it was scaled."""

    inactive: float
    active: float


@dataclass(frozen=True)
class OneHotGroup:
    """The indicator columns of one categorical attribute, each with its category and its levels."""

    columns: tuple[str, ...]
    values: tuple[str, ...]
    levels: tuple[IndicatorLevels, ...]

    def decode_values(self, features: pd.DataFrame) -> pd.Series[Any]:
        """Return each record's category, or "(other)" if none of its indicators is active."""
        flags = _compute_flags(features, dict(zip(self.columns, self.levels, strict=True)))
        categories = np.array([*self.values, _DROPPED_CATEGORY], dtype=object)
        return pd.Series(categories[np.where(flags.any(axis=1), flags.argmax(axis=1), -1)])

    def encode_values(self, values: pd.Series[Any], features: pd.DataFrame) -> dict[str, pd.Series[Any]]:
        """Return the indicator columns for the categories `values`, with the dtypes that they have in `features`."""
        return {
            name: pd.Series(np.where(values == value, active, inactive), values.index).astype(features[name].dtype)
            for name, value, (inactive, active) in zip(self.columns, self.values, self.levels, strict=True)
        }


def find_one_hot_columns(name: str, columns: Iterable[str]) -> dict[str, str]:
    """Map each of `columns` that is named like `name_value` to its value."""
    return {
        column: column[separator.end() :]
        for column in columns
        for separator in _PREFIX_SEPARATOR.finditer(column)
        if normalize_column_name(column[: separator.start()]) == normalize_column_name(name)
    }


def find_one_hot_group(name: str, features: pd.DataFrame) -> OneHotGroup | None:
    """Return the group of indicator columns that has the prefix `name` or includes the column `name`, or None."""
    if name in features:
        prefixes = [name[: separator.start()] for separator in _PREFIX_SEPARATOR.finditer(name)]
    else:
        prefixes = [name]
    for prefix in prefixes:
        values = find_one_hot_columns(prefix, features.columns)
        levels = _find_indicator_levels(features, values)
        includes_name = name in levels or name not in features
        if includes_name and levels.keys() - {name} and _compute_flags(features, levels).sum(axis=1).max() <= 1:
            return OneHotGroup(tuple(levels), tuple(values[column] for column in levels), tuple(levels.values()))
    return None


def find_unprefixed_group(name: str, features: pd.DataFrame) -> OneHotGroup | None:
    """Return consecutive indicator columns, including `name`, of which exactly one is active in every record."""
    if name not in features or not _find_indicator_levels(features, [name]):
        return None
    levels = _find_indicator_levels(features, features.columns)
    columns, flags = list(levels), _compute_flags(features, levels)
    index, cumulative_counts = columns.index(name), np.append(0, flags.sum(axis=0).cumsum())
    for start in range(index, -1, -1):
        stop = int(np.searchsorted(cumulative_counts, cumulative_counts[start] + len(features)))
        if stop > max(index, start + 1) and (flags[:, start:stop].sum(axis=1) == 1).all():
            names = tuple(columns[start:stop])
            return OneHotGroup(names, names, tuple(levels[column] for column in names))
    return None


def _find_indicator_levels(features: pd.DataFrame, columns: Iterable[str]) -> dict[str, IndicatorLevels]:
    """Return the levels of each of `columns` that holds at most two distinct numbers and no missing value."""
    levels: dict[str, IndicatorLevels] = {}
    for column in columns:
        distinct = features[column].unique()
        if len(distinct) <= 2 and all(isinstance(value, Real | np.bool) and isfinite(value) for value in distinct):
            low, high = float(min(distinct)), float(max(distinct))
            if {low, high} <= {0, 1}:
                levels[column] = IndicatorLevels(0, 1)
            else:  # a constant column is a category that no record has
                levels[column] = IndicatorLevels(low, high if high > low else low + 1)
    return levels


def _compute_flags(features: pd.DataFrame, levels: Mapping[str, IndicatorLevels]) -> Bools:
    thresholds = np.mean(list(levels.values()), axis=1)
    return np.asarray(features[list(levels)].to_numpy(dtype=np.float64, na_value=np.nan) > thresholds)
