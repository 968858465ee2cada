"""Parsing one column into the values that the model was trained on."""

import unicodedata
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modelassay.core.arrays import Bools
from modelassay.core.errors import InputError, format_values
from modelassay.data.categories import MISSING, UNSEEN, get_canonical_values, match_categories
from modelassay.data.dates import parse_date_column
from modelassay.data.numbers import BOOLEAN_VALUES, NotANumberError, NumberParser, factorize_cells, is_missing
from modelassay.data.schema import Column

METADATA_COLUMN = Column(categories=("None", "NA"))
"""For a column that the model does not describe, such as a label or a sensitive column: `None` and `NA` are values."""

# A model trained on another sample of the same distribution lacks rare categories, but hardly one this frequent.
_MIN_IMPLAUSIBLE_UNSEEN_COUNT = 12
# The default missing values of `pandas.read_csv`, which a model with opaque preprocessing was most likely trained on.
_PANDAS_MISSING_MARKERS = {"", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NULL", "null", "None"}


class ParsedColumn(NamedTuple):
    """A column's values, and a mask of those that are categories on which the model was not trained."""

    values: pd.Series[Any]
    is_unseen: Bools


def parse_column(cells: pd.Series[Any], column: Column, parser: NumberParser, is_typed: bool) -> ParsedColumn:
    """Parse `cells` as `column` describes.

    Args:
        cells: One column of a table.
        column: Its type and parse mode.
        parser: The number parser of that table.
        is_typed: The table's `is_typed`. If true, a column of unknown type is left unchanged.
    """
    values: pd.Series[Any]
    match column.value_type:
        case "category":
            return _parse_categories(cells, column)
        case "text":
            values = cells.astype(object).where(cells.notna(), "").map(str)
        case "number":
            values = cells if pd.api.types.is_numeric_dtype(cells) else _parse_numbers(cells, parser)
        case "unknown":
            values = cells if is_typed else _apply_parse_mode(cells, column, parser)
    if column.needs_category_dtype:
        values = values.astype("category")
    return ParsedColumn(values, np.zeros(len(cells), dtype=bool))


def validate_member_categories(cells: pd.Series[Any], is_unseen: Bools, column: Column, source: str) -> None:
    """Raise `InputError` if the members hold categories that a model trained on them would know."""
    if not is_unseen.any():
        return
    unseen_counts = cells[is_unseen].astype(object).fillna("").value_counts()
    codes = match_categories(cells, column.categories)
    absent_categories = [category for index, category in enumerate(column.categories) if index not in codes]
    # For example the category "None", which `pandas.read_csv` turns into NaN.
    is_category_lost = (codes[is_unseen] == MISSING).any() and any(map(is_missing, absent_categories))
    is_mostly_unseen = is_unseen.mean() > 0.5 and len(column.categories) < len(cells) / 2
    is_frequent = unseen_counts.max() >= _MIN_IMPLAUSIBLE_UNSEEN_COUNT
    if column.rejects_unseen or is_category_lost or is_mostly_unseen or is_frequent:
        raise InputError(
            f"Column {cells.name!r} of {source} has {format_values(unseen_counts.index, 3)} in {is_unseen.sum():,} "
            f"rows, which the model never saw in training; it knows "
            f"{format_values(absent_categories or column.categories)}. Use the records that were passed to fit()."
        )


def _parse_categories(cells: pd.Series[Any], column: Column) -> ParsedColumn:
    codes = match_categories(cells, column.categories)
    is_new = codes == UNSEEN
    is_unseen = is_new if column.accepts_missing else is_new | (codes == MISSING)
    if column.needs_category_dtype:
        categorical = pd.Categorical.from_codes(np.maximum(codes, -1), pd.Index(column.categories))
        return ParsedColumn(pd.Series(categorical, cells.index), is_unseen)
    # The negative codes MISSING and UNSEEN index the last two entries.
    values_by_code = np.array([*column.categories, column.missing_value, None], dtype=object)
    values = pd.Series(values_by_code[codes], cells.index, dtype=object)
    if any(isinstance(category, str) for category in column.categories):
        values[is_new] = cells[is_new].map(lambda cell: str(cell).strip())
        return ParsedColumn(values, is_unseen)
    values[is_new] = pd.to_numeric(cells[is_new].astype(object), errors="coerce")
    return ParsedColumn(values.infer_objects(), is_unseen)


def _parse_numbers(cells: pd.Series[Any], parser: NumberParser) -> pd.Series[Any]:
    values = parser.parse_cells(cells)
    is_integer = np.all(np.abs(values) < 2**53) and np.array_equal(values, np.round(values))
    return pd.Series(values.astype(np.int64) if is_integer else values, cells.index)


def _apply_parse_mode(cells: pd.Series[Any], column: Column, parser: NumberParser) -> pd.Series[Any]:
    match column.parse_mode:
        case "literal":
            return cells.mask(cells == "")
        case "normalized":
            return _normalize_strings(cells)
        case "matched":
            return _parse_categories(cells, column).values
        case "datetime" | "iso_date":
            return parse_date_column(cells, column.date_format, as_iso_text=column.parse_mode == "iso_date")
        case "conservative" if cells.astype(str).str.match(r"0\d").any():
            return cells.mask(cells == "")
        case _:
            return _infer_values(cells, column, parser)


def _normalize_strings(cells: pd.Series[Any]) -> pd.Series[Any]:
    replacements = {
        text: unicodedata.normalize("NFC", canonical.strip()) or np.nan
        for text, canonical in get_canonical_values(cells).items()
    }
    return cells.map(lambda cell: replacements[cell] if isinstance(cell, str) else cell)


def _infer_values(cells: pd.Series[Any], column: Column, parser: NumberParser) -> pd.Series[Any]:
    """Parse `cells` as timestamps, booleans or numbers if none is a known string, and otherwise as strings."""
    distinct = factorize_cells(cells).distinct
    known_strings = {category for category in column.categories if isinstance(category, str)}
    if not any(cell in known_strings for cell in distinct if cell != ""):
        if pd.api.types.infer_dtype(distinct[distinct != ""]) in ("datetime", "date"):
            return pd.to_datetime(cells.mask(cells == ""))
        try:
            values = _parse_numbers(cells, parser)
        except NotANumberError:
            pass
        else:
            is_boolean = all(str(cell).strip().casefold() in BOOLEAN_VALUES for cell in distinct)
            return values.astype(bool) if is_boolean else values
    missing_markers = {""} if column.parse_mode == "conservative" else _PANDAS_MISSING_MARKERS - known_strings
    return cells.map({cell: np.nan if (text := str(cell).strip()) in missing_markers else text for cell in distinct})
