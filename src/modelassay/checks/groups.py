"""Groups of records that are large enough to report without exposing an individual."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from modelassay.core.arrays import Bools
from modelassay.data.records import Records

MIN_GROUP_SIZE = 200
POOLED_GROUP_NAME = "(smaller groups, pooled)"
_MISSING_GROUP_NAME = "(missing)"
_MAX_CATEGORY_COUNT = 20


def is_continuous(records: Records, column: str) -> bool:
    """Return whether `column` is numeric, with too many distinct values to treat each as a category."""
    values = records.get_column(column)
    is_numeric = values.dtype.kind in "fiu" and column not in records.spec.categorical
    return is_numeric and values.nunique() > _MAX_CATEGORY_COUNT


def assign_group_names(records: Records, column: str) -> pd.Series[Any]:
    """Return the name of each record's group: its value in `column` or, if that is continuous, its quartile range."""
    values = records.get_column(column)
    if not is_continuous(records, column):
        return values.astype(object).map(lambda value: _MISSING_GROUP_NAME if pd.isna(value) else _format_value(value))
    numbers = values.to_numpy(dtype=np.float64, na_value=np.nan)
    # The bin edges are rounded, so that none reveals a record's exact value.
    edges = np.unique([float(f"{quartile:.3g}") for quartile in np.nanquantile(numbers, [0.25, 0.5, 0.75])])
    bin_names = [
        f"up to {_format_value(edges[0])}",
        *(f"over {_format_value(low)} to {_format_value(high)}" for low, high in pairwise(edges)),
        f"over {_format_value(edges[-1])}",
        _MISSING_GROUP_NAME,
    ]
    codes = np.where(np.isnan(numbers), len(bin_names) - 1, np.searchsorted(edges, numbers))
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(bin_names)))


def select_reportable_groups(
    group_names: pd.Series[Any], split_masks: Sequence[Bools], *, min_size: int = MIN_GROUP_SIZE
) -> dict[str, Bools]:
    """Return the mask of each group that has at least `min_size` records in each of `split_masks`.

    The groups are sorted. The remaining records follow as one pooled group, if that is large enough too.
    """

    def is_large_enough(mask: Bools) -> bool:
        return all((mask & split_mask).sum() >= min_size for split_mask in split_masks)

    counts = group_names.value_counts().sort_index()
    candidates = {str(name): (group_names == name).to_numpy(bool) for name in counts.index[counts >= min_size]}
    groups = {name: mask for name, mask in candidates.items() if is_large_enough(mask)}
    remainder = ~group_names.isin(list(groups)).to_numpy(bool)
    if groups and is_large_enough(remainder):
        groups[POOLED_GROUP_NAME] = remainder
    return groups


def _format_value(value: object) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)
