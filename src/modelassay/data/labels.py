"""Parsing the label column and saved predictions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from modelassay.core.arrays import Bools, Floats, Ints
from modelassay.core.errors import InputError, format_values
from modelassay.data.categories import MISSING, UNSEEN, match_categories
from modelassay.data.columns import METADATA_COLUMN, parse_column
from modelassay.data.numbers import NumberParser, factorize_cells, try_parse_number
from modelassay.data.readers.tables import Table

_MAX_UNKNOWN_CLASS_FRACTION = 0.05


def parse_regression_labels(cells: pd.Series[Any], parser: NumberParser, source: str) -> Floats:
    """Return a regressor's ground-truth values, which must all be finite. `source` names the table in an error."""
    values = parser.parse_cells(cells)
    _reject_missing_values(cells, ~np.isfinite(values), source, "label")
    return values


def parse_class_labels(
    cells: pd.Series[Any],
    classes: tuple[Any, ...],
    *,
    label_values: Mapping[str, Any],
    source: str,
    is_training_set: bool,
) -> Ints:
    """Return each label's index in `classes`.

    Args:
        cells: The label column.
        classes: The model's classes.
        label_values: Maps a label to its class, if the labels were recoded for training.
        source: The table's name in error messages.
        is_training_set: If false, up to 5% of the labels may be unknown to the model. Their index is `UNSEEN`.

    Raises:
        InputError: A label is missing, or too many match no class.
    """
    codes = match_categories(cells, classes)
    if label_values:
        mapped_codes = match_categories(pd.Series(list(label_values.values()), dtype=object), classes)
        if (mapped_codes < 0).any():
            raise InputError(
                f"label_values must map each label to one of the model's classes: {format_values(classes)}."
            )
        key_indices = match_categories(cells, list(label_values))
        codes = np.where(key_indices >= 0, mapped_codes[np.maximum(key_indices, 0)], codes)
    is_unseen = codes == UNSEEN
    if is_unseen.mean() > (0 if is_training_set else _MAX_UNKNOWN_CLASS_FRACTION):
        raise InputError(
            f"The label column {cells.name!r} of {source} has {format_values(pd.unique(cells[is_unseen]), 4)} "
            f"(first in row {cells.index[is_unseen][0]}), but the model's classes are {format_values(classes)}. "
            "Name the correct label column or, if the labels were recoded for training, "
            "map them with label_values in the plan."
        )
    _reject_missing_values(cells, codes == MISSING, source, "label")
    return codes


def parse_untyped_labels(cells: pd.Series[Any], parser: NumberParser, is_typed: bool) -> pd.Series[Any]:
    """Parse labels without a list of classes: as numbers if all are numbers, and otherwise as strings.

    `parser` and `is_typed` are as in `parse_column`.
    """
    if is_typed and pd.api.types.infer_dtype(cells) in ("mixed", "mixed-integer"):
        return parse_column(cells.fillna(""), METADATA_COLUMN, parser, is_typed=False).values
    return parse_column(cells, METADATA_COLUMN, parser, is_typed).values


def parse_predictions(
    cells: pd.Series[Any], parser: NumberParser, table: Table, *, may_be_labels: bool
) -> pd.Series[Any]:
    """Parse a column of `table` that holds saved scores or, if `may_be_labels`, scores or predicted labels.

    Raises:
        InputError: A prediction is missing, or a column of scores has a cell that is not a number.
    """
    values = parse_untyped_labels(cells, parser, table.is_typed)
    if not pd.api.types.is_numeric_dtype(values) and (not may_be_labels or _is_mostly_fractional(cells)):
        values = pd.Series(parser.parse_cells(cells), cells.index)
    _reject_missing_values(cells, values.isna().to_numpy(), table.source, "prediction")
    return values


def _is_mostly_fractional(cells: pd.Series[Any]) -> bool:
    numbers = [try_parse_number(cell) or 0 for cell in factorize_cells(cells).distinct]
    return bool(np.mean(np.nan_to_num(numbers) % 1 != 0) > 0.5)


def _reject_missing_values(cells: pd.Series[Any], is_missing: Bools, source: str, value_name: str) -> None:
    if is_missing.any():
        raise InputError(
            f"Row {cells.index[is_missing][0]} of {source} has no {value_name} in column {cells.name!r} "
            f"({is_missing.sum():,} in total). Fill in or remove those rows."
        )
