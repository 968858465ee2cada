"""Parsing an outcome as numbers: a Boolean or numeric column, or a predicate such as `verdict=FAIL` or `score>=0.5`."""

import operator
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modelassay.core.arrays import Bools, Floats
from modelassay.core.errors import InputError, format_values
from modelassay.data.categories import MISSING, UNSEEN, match_categories
from modelassay.data.numbers import DecimalSeparator, NotANumberError, NumberParser, is_missing, try_parse_number
from modelassay.data.readers.tables import Table

BOOLEAN_WORDS = {"yes": 1.0, "y": 1.0, "true": 1.0, "no": 0.0, "n": 0.0, "false": 0.0}

_ERROR_WORD = re.compile(r"(?<![a-z])(?:error(?:ed)?|time[d _-]*out|skipped|exception)(?![a-z])", re.IGNORECASE)
_ERROR_SENTINELS = (-1, -9, -99, -100, -999, -9999)
_PREDICATE = re.compile(r"(.+?)\s*(>=|<=|!=|==|=|>|<)\s*(.+)")
_ORDER_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


class _Predicate(NamedTuple):
    column: str
    relation: str
    operand: str


def get_outcome_column(table: Table, outcome: str) -> str:
    """Return the name of the column that `outcome` reads, as the user wrote it."""
    predicate = _parse_predicate(table, outcome)
    return predicate.column if predicate else outcome


def read_outcome(
    table: Table,
    outcome: str,
    row_mask: Bools,
    *,
    is_lower_better: bool = True,
    decimal: DecimalSeparator | None = None,
) -> Floats:
    """Return the value of an outcome in each selected row, or NaN where the cell is empty or reports an error.

    Args:
        table: The results table.
        outcome: A column name, or a predicate on a column.
        row_mask: Selects the rows to read.
        is_lower_better: Whether a true predicate counts against the arm.
        decimal: The decimal separator, or None to infer it.

    Raises:
        InputError: The column is absent, or its values cannot be interpreted safely.
    """
    predicate = _parse_predicate(table, outcome)
    column = table.get_column(predicate.column if predicate else outcome, "outcome column")
    if predicate is None and pd.api.types.is_numeric_dtype(column):
        return _parse_values(table, column[row_mask], decimal)

    # Parse each unique cell once, indexed by its first row so that an error can name that row.
    codes, unique_cells = pd.factorize(column, use_na_sentinel=False)
    codes = codes[row_mask]
    first_indices = np.full(len(unique_cells), -1)
    first_indices[codes[::-1]] = np.flatnonzero(row_mask)[::-1]
    is_used = first_indices >= 0
    cells = mask_error_words(pd.Series(unique_cells[is_used], column.index[first_indices[is_used]], name=column.name))

    values = np.full(len(unique_cells), np.nan)
    if predicate is None:
        values[is_used] = _parse_values(table, cells, decimal)
    elif predicate.relation in _ORDER_OPERATORS:
        values[is_used] = _evaluate_threshold(predicate, _parse_values(table, cells, decimal))
    else:
        values[is_used] = _evaluate_equality(
            predicate, cells, all_cells=pd.Series(unique_cells), is_lower_better=is_lower_better
        )
    return values[codes]


def mask_error_words(cells: pd.Series[Any]) -> pd.Series[Any]:
    """Replace each cell that reports a failed call, such as "API_ERROR" or "timed out", with a missing value."""
    if not cells.astype(str).str.contains("[a-zA-Z]{4}").any():
        return cells
    return cells.mask(np.array([bool(_ERROR_WORD.search(str(cell))) for cell in cells], bool))


def _parse_predicate(table: Table, outcome: str) -> _Predicate | None:
    """A column name takes precedence, even if it looks like a predicate."""
    match = None if table.find_column(outcome) else _PREDICATE.fullmatch(outcome)
    return _Predicate(*match.groups()) if match else None


def _evaluate_threshold(predicate: _Predicate, values: Floats) -> Floats:
    threshold = try_parse_number(predicate.operand)
    if threshold is None:
        raise InputError(
            f"In {''.join(predicate)!r}, the threshold {predicate.operand!r} is not a number. Example: score>=0.5."
        )
    return np.asarray(np.where(np.isnan(values), np.nan, _ORDER_OPERATORS[predicate.relation](values, threshold)))


def _evaluate_equality(
    predicate: _Predicate, cells: pd.Series[Any], *, all_cells: pd.Series[Any], is_lower_better: bool
) -> Floats:
    """Evaluate `=` or `!=` on `cells`. To catch a typo, a listed label must occur in `all_cells`, the whole column."""
    labels = predicate.operand.split("|")
    is_negated = predicate.relation == "!="
    codes = match_categories(cells, labels)
    if len(cells) and not (match_categories(all_cells, labels) >= 0).any():
        raise InputError(
            f"No result has {predicate.operand!r} in {cells.name!r}, only {format_values(cells.dropna().unique())}. "
            "Use one of those values."
        )
    unlisted_labels = cells[codes == UNSEEN].astype(str).str.strip().str.casefold().unique()
    are_unlisted_favourable = is_lower_better != is_negated
    if len(unlisted_labels) > 1 and are_unlisted_favourable:
        example = f"{cells.name}{'!=' if is_lower_better else '='}A|B"
        raise InputError(
            f"{cells.name!r} also has {format_values(unlisted_labels)}, which would all count in the arm's favour. "
            f"List the favourable values instead, as in {example!r}."
        )
    return np.where(codes == MISSING, np.nan, (codes >= 0) != is_negated)


def _parse_values(table: Table, cells: pd.Series[Any], decimal: DecimalSeparator | None) -> Floats:
    try:
        values = NumberParser(table, decimal).parse_cells(cells)
    except NotANumberError:
        values = _parse_booleans(table, cells)
    if (is_infinite := np.isinf(values)).any():
        raise InputError(
            f"Row {cells.index[is_infinite][0]} of {table.source} is infinite in {cells.name!r}. Correct or clear it."
        )
    negative_values = np.unique(values[values < 0])
    if len(negative_values) == 1 and negative_values[0] in _ERROR_SENTINELS:
        raise InputError(
            f"{cells.name!r} has {negative_values[0]:g} among values that are otherwise non-negative. "
            "If it marks an error, clear those cells; otherwise shift the scale to start at 0."
        )
    return values


def _parse_booleans(table: Table, cells: pd.Series[Any]) -> Floats:
    """Parse a column of BOOLEAN_WORDS, which may be mixed with numbers."""
    codes, unique_cells = pd.factorize(cells, use_na_sentinel=False)
    values = np.full(len(unique_cells), np.nan)
    for code, cell in enumerate(unique_cells):
        if is_missing(cell):
            continue
        value = BOOLEAN_WORDS.get(str(cell).strip().casefold(), try_parse_number(cell))
        if value is None:
            example = f"{cells.name}={str(cell)[:20]}"
            raise InputError(
                f"Row {cells.index[codes == code][0]} of {table.source} has {str(cell)[:60]!r} in {cells.name!r}, "
                f"which is neither a number nor yes or no. Correct it, or state which value counts, as in {example!r}."
            )
        values[code] = value
    return values[codes]
