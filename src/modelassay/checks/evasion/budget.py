"""Deriving the perturbation spaces from the plan and the members."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from modelassay.checks.evasion.config import EvasionConfig
from modelassay.checks.evasion.spaces.base import PerturbationSpace
from modelassay.checks.evasion.spaces.categorical import CategoricalSpace
from modelassay.checks.evasion.spaces.numeric import NumericSpace
from modelassay.checks.evasion.spaces.text import TextSpace, rank_substitution_words
from modelassay.checks.features import (
    find_pixel_grid,
    find_text_columns,
    get_column_indices,
    get_column_names,
    get_numeric_features,
    is_numeric_column,
)
from modelassay.core.arrays import Ints
from modelassay.core.errors import InputError, format_values
from modelassay.data.one_hot import find_one_hot_columns, find_one_hot_group
from modelassay.data.records import Records

_DEFAULT_IMAGE_EPSILON = 8 / 255
_DEFAULT_TABLE_EPSILON = 0.05
_MAX_PIXEL_RANGE_RATIO = 1.5
"""If the observed range is this much wider than `evasion.pixel_range`, the two are on different scales."""


@dataclass(frozen=True)
class PerturbationBudget:
    """Everything that an attacker may modify.

    Attributes:
        spaces: The perturbation spaces, with the numeric one first if there is one.
        unchanged_columns: The columns that the plan fixes, or that the budget is too small to change.
    """

    spaces: list[PerturbationSpace]
    unchanged_columns: list[str]

    @property
    def numeric_space(self) -> NumericSpace | None:
        """The space of the numeric features, if any may change."""
        return self.spaces[0] if isinstance(self.spaces[0], NumericSpace) else None


class _ColumnLimits(NamedTuple):
    column_index: int
    epsilon: float
    lower_bound: float
    upper_bound: float
    is_integer: bool


def build_perturbation_budget(members: Records, config: EvasionConfig) -> PerturbationBudget:
    """Return the budget that `config` defines. Feature types and default ranges come from `members`.

    Raises:
        InputError: `config` does not suit the records, or allows no perturbation.
    """
    if members.spec.layout == "sparse":
        raise InputError(
            "The evasion check cannot infer valid perturbations from a sparse matrix. "
            "Provide a Pipeline that starts with the vectorizer or encoder, and the raw records that it takes."
        )
    features, pixel_grid = members.get_used_features(), find_pixel_grid(members)
    names_columns = bool(config.fixed or config.reach or config.ranges)
    if isinstance(features, pd.DataFrame) and not config.pixel_range and (pixel_grid is None or names_columns):
        budget = _build_table_budget(members, features, config)
    elif names_columns:
        raise InputError(
            "evasion.fixed, evasion.reach and evasion.ranges name columns, but the records are images. "
            "Use evasion.pixel_range."
        )
    else:
        pixel_space = _build_pixel_space(members, pixel_grid, config)
        budget = PerturbationBudget([pixel_space] if pixel_space else [], unchanged_columns=[])
    if not budget.spaces:
        raise InputError(
            "The evasion budget allows no change to any feature. Increase evasion.epsilon, or shorten evasion.fixed."
        )
    return budget


def _build_pixel_space(members: Records, pixel_grid: Ints | None, config: EvasionConfig) -> NumericSpace | None:
    pixels = np.asarray(members.features)
    if pixels.dtype.kind not in "fiub":
        raise InputError("evasion.pixel_range is for images, but the records are not all numeric. Use evasion.ranges.")
    observed_min, observed_max = float(np.nanmin(pixels)), float(np.nanmax(pixels))
    lower_bound, upper_bound = config.pixel_range or (observed_min, observed_max)
    if observed_max - observed_min > _MAX_PIXEL_RANGE_RATIO * (upper_bound - lower_bound):
        raise InputError(
            f"evasion.pixel_range is {lower_bound:g} to {upper_bound:g}, but the members' pixels range from "
            f"{observed_min:.3g} to {observed_max:.3g}. Specify it on their scale, or omit it."
        )
    epsilon = (_DEFAULT_IMAGE_EPSILON if config.epsilon is None else config.epsilon) * (upper_bound - lower_bound)
    is_integer, pixel_count = pixels.dtype.kind != "f", pixels.shape[1]
    if not _allows_change(epsilon, is_integer=is_integer):
        return None
    if pixels.dtype.kind in "iu":
        dtype_limits = np.iinfo(pixels.dtype)
        lower_bound, upper_bound = max(lower_bound, dtype_limits.min), min(upper_bound, dtype_limits.max)
    limit = f"each pixel moved by {epsilon:.3g}" if config.norm == "linf" else f"pixels moved by {epsilon:.3g} in L2"
    return NumericSpace(
        description=f"{limit}, on a scale from {lower_bound:.3g} to {upper_bound:.3g}",
        column_indices=np.arange(pixel_count),
        epsilons=np.full(pixel_count, epsilon, dtype=np.float64),
        lower_bounds=np.full(pixel_count, lower_bound, dtype=np.float64),
        upper_bounds=np.full(pixel_count, upper_bound, dtype=np.float64),
        is_integer=np.full(pixel_count, is_integer),
        norm=config.norm,
        pixel_grid=pixel_grid,
    )


def _build_table_budget(members: Records, features: pd.DataFrame, config: EvasionConfig) -> PerturbationBudget:
    fixed_columns = _resolve_fixed_columns(members, features, config)
    numeric_columns, text_columns = _find_numeric_columns(members, features, config), find_text_columns(members)
    categorical_features = features.drop(columns=[*numeric_columns, *text_columns], errors="ignore").select_dtypes(
        exclude=["datetime", "datetimetz", "timedelta"]
    )
    spaces: list[PerturbationSpace] = []
    perturbed_columns: set[str] = set()
    free_numeric_columns = [name for name in numeric_columns if name not in fixed_columns]
    if numeric_space := _build_numeric_space(members, free_numeric_columns, config):
        spaces.append(numeric_space)
        perturbed_columns.update(np.take(get_column_names(members), numeric_space.column_indices))
    if categorical_space := _build_categorical_space(categorical_features, fixed_columns, config.categories):
        spaces.append(categorical_space)
        perturbed_columns |= {str(name) for table in categorical_space.value_tables for name in table} - fixed_columns
    for name in text_columns:
        if config.words and name not in fixed_columns:
            words = rank_substitution_words(members, name)
            spaces.append(TextSpace(column=name, max_edit_count=config.words, substitution_words=words))
            perturbed_columns.add(name)
    return PerturbationBudget(spaces, [name for name in features.columns if name not in perturbed_columns])


def _resolve_fixed_columns(members: Records, features: pd.DataFrame, config: EvasionConfig) -> frozenset[str]:
    """Expand `evasion.fixed`, in which a feature's name also stands for its one-hot columns."""
    columns_by_name = {
        name: [name] if name in features else list(find_one_hot_columns(name, features.columns))
        for name in config.fixed
    }
    unmatched_names = [name for name, columns in columns_by_name.items() if not columns]
    get_column_indices(members, unmatched_names, source="evasion.fixed")  # raises for an unknown name
    return frozenset().union(*columns_by_name.values())


def _find_numeric_columns(members: Records, features: pd.DataFrame, config: EvasionConfig) -> list[str]:
    """Return the numeric columns. A binary one is treated as categorical unless the plan sets its reach or range."""
    configured_names = sorted({*config.reach, *config.ranges})
    get_column_indices(members, configured_names, source="evasion.reach or evasion.ranges")
    if invalid_names := [name for name in configured_names if not is_numeric_column(members, members.get_column(name))]:
        raise InputError(
            f"evasion.reach or evasion.ranges names {format_values(invalid_names)}, which is not a numeric column. "
            "Remove it."
        )
    return [
        str(name)
        for name, column in features.items()
        if name in configured_names or (is_numeric_column(members, column) and column.nunique() != 2)
    ]


def _build_numeric_space(members: Records, names: list[str], config: EvasionConfig) -> NumericSpace | None:
    relative_epsilon = _DEFAULT_TABLE_EPSILON if config.epsilon is None else config.epsilon
    column_indices = get_column_indices(members, names, source="The model")
    columns: list[_ColumnLimits] = []
    for name, index, values in zip(names, column_indices, get_numeric_features(members, column_indices).T, strict=True):
        finite_values = values[np.isfinite(values)]
        if not len(finite_values):
            continue
        lower_bound, upper_bound = config.ranges.get(name, (finite_values.min(), finite_values.max()))
        epsilon = config.reach.get(name, relative_epsilon * (upper_bound - lower_bound))
        is_integer = bool((finite_values % 1 == 0).all())
        if _allows_change(epsilon, is_integer=is_integer):
            columns.append(_ColumnLimits(index, epsilon, lower_bound, upper_bound, is_integer))
    if not columns:
        return None
    description = f"each number moved by {100 * relative_epsilon:.3g}% of its range"
    if config.norm == "l2":
        description = f"numbers moved by {relative_epsilon:.3g} in L2, each measured by its range"
    if config.reach:
        description += f" ({', '.join(f'{name} by {epsilon:g}' for name, epsilon in config.reach.items())})"
    return NumericSpace(
        description=description,
        column_indices=np.array([column.column_index for column in columns]),
        epsilons=np.array([column.epsilon for column in columns]),
        lower_bounds=np.array([column.lower_bound for column in columns]),
        upper_bounds=np.array([column.upper_bound for column in columns]),
        is_integer=np.array([column.is_integer for column in columns]),
        norm=config.norm,
    )


def _allows_change(epsilon: float, *, is_integer: bool) -> bool:
    return round(epsilon, 6) >= 1 if is_integer else epsilon > 0


def _build_categorical_space(
    features: pd.DataFrame, fixed_columns: frozenset[str], max_change_count: int
) -> CategoricalSpace | None:
    if not max_change_count:
        return None
    value_tables = []
    for columns in _group_categorical_columns(features):
        if fixed_columns.issuperset(columns):
            continue
        observed_values = features[columns].dropna().drop_duplicates()
        sets_fixed_column = observed_values.filter(items=list(fixed_columns)).any(axis=1)
        if len(allowed_values := observed_values[~sets_fixed_column]) > 1:
            value_tables.append(allowed_values)
    if not value_tables:
        return None
    return CategoricalSpace(value_tables=value_tables, max_change_count=max_change_count, fixed_columns=fixed_columns)


def _group_categorical_columns(features: pd.DataFrame) -> list[list[str]]:
    """Return the columns of each categorical feature. One-hot columns are grouped by summing to 1, or else by name."""
    indicators = features[[name for name, column in features.items() if column.dtype.kind in "fiub"]]
    indicators = indicators.loc[:, indicators.isin([0, 1]).all()]
    groups: list[list[str]] = []
    while len(indicators.columns):
        first_name = str(indicators.columns[0])
        if not (group := _find_leading_one_hot_columns(indicators)):
            named_group = find_one_hot_group(first_name, indicators)
            group = list(named_group.columns) if named_group else [first_name]
        groups.append(group)
        indicators = indicators.drop(columns=group)
    grouped_names = {name for group in groups for name in group}
    return [*groups, *([str(name)] for name in features if name not in grouped_names)]


def _find_leading_one_hot_columns(indicators: pd.DataFrame) -> list[str]:
    """Return the shortest prefix of the columns that sums to 1 in every row; empty if there is none."""
    row_sums = np.zeros(len(indicators))
    for column_count, (_, column) in enumerate(indicators.items(), start=1):
        row_sums += column.to_numpy(dtype=np.float64)
        if row_sums.max() > 1:
            break
        if row_sums.min() == 1:
            return list(indicators.columns[:column_count])
    return []
