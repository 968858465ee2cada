"""Parsing numbers with either decimal separator, digit grouping, and the usual markers of a missing value."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from modelassay.core.arrays import Floats, Ints
from modelassay.core.errors import InputError
from modelassay.data.readers.tables import Table

DecimalSeparator = Literal[".", ","]

BOOLEAN_VALUES = {"true": 1.0, "false": 0.0}

_MISSING_MARKERS = frozenset({"", "na", "n/a", "#n/a", "#na", "<na>", "nan", "-nan", "null", "none", "?", "-"})
_SPACE_GROUPING = re.compile(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))")
_ACCOUNTING_NEGATIVE = re.compile(r"^\(([\d.,]+)\)$|^([\d.,]+)-$")
_NUMBER_PATTERNS: dict[DecimalSeparator, re.Pattern[str]] = {
    ".": re.compile(r"[+-]?(\d+|[1-9]\d{0,2}(,\d\d)*(,\d{3})+|(?=\.\d))(\.\d*)?([eE][+-]?\d+)?"),
    ",": re.compile(r"[+-]?(\d+|[1-9]\d{0,2}(\.\d{3})+|(?=,\d))(,\d*)?([eE][+-]?\d+)?"),
}
_MAX_SAMPLED_ROWS = 1000


class NotANumberError(InputError):
    """A cell of a numeric column is neither a number nor a missing value."""


class FactorizedCells(NamedTuple):
    """A column as its distinct cells, missing values included, and each row's index into them."""

    codes: Ints
    distinct: NDArray[np.object_]


class _SeparatorEvidence(NamedTuple):
    separator: DecimalSeparator | None = None
    """The separator of the first cell that is a number with only one of the two."""
    ambiguous_cell: str | None = None
    """Failing that, the first cell that is a number with both, such as `1,234`."""


def is_missing(cell: Any) -> bool:
    """Return whether `cell` is null, or a marker of a missing value such as `N/A` or `?`."""
    return cell.strip().casefold() in _MISSING_MARKERS if isinstance(cell, str) else bool(pd.isna(cell))


def try_parse_number(cell: Any) -> float | None:
    """Return the value of `cell`, preferring a decimal point; NaN if it is missing, and None if it is no number."""
    for separator in _NUMBER_PATTERNS:
        if (value := _parse_cell(cell, separator)) is not None:
            return value
    return None


def factorize_cells(cells: pd.Series[Any]) -> FactorizedCells:
    """Factorize `cells`, so that each distinct cell is parsed only once."""
    codes, distinct = cells.array.factorize(use_na_sentinel=False)
    return FactorizedCells(codes, np.asarray(distinct, dtype=object))


class NumberParser:
    """Parses the numeric columns of one table.

    Args:
        table: The table that the columns belong to.
        decimal: The decimal separator. With None, it is detected from each column or else from the other columns.
    """

    def __init__(self, table: Table, decimal: DecimalSeparator | None = None) -> None:
        self._table = table
        self._declared_separator = decimal

    def parse_cells(self, cells: pd.Series[Any]) -> Floats:
        """Parse one column. Missing cells become NaN.

        Raises:
            NotANumberError: A cell is not a number.
            InputError: The decimal separator is ambiguous.
        """
        if pd.api.types.is_numeric_dtype(cells):
            return cells.to_numpy(dtype=np.float64, na_value=np.nan)
        codes, distinct = factorize_cells(cells)
        separator = self._resolve_separator(cells, distinct)
        if isinstance(cells.dtype, pd.StringDtype):
            with suppress(pa.ArrowInvalid):  # the fast path fails on digit grouping and on missing-value markers
                return np.asarray(_cast_with_arrow(distinct, separator)[codes])
        values = [_parse_cell(cell, separator) for cell in distinct]
        if None in values:
            location = self._describe_cell(cells, distinct[values.index(None)])
            raise NotANumberError(f"{location}, which is not a number. Correct or empty it.")
        return np.array(values, dtype=np.float64)[codes]

    def detect_separator(self, cells: pd.Series[Any]) -> DecimalSeparator:
        """Return the decimal separator with which the column `cells` is parsed."""
        return self._resolve_separator(cells, cells.unique())

    def _resolve_separator(self, cells: pd.Series[Any], distinct: Iterable[Any]) -> DecimalSeparator:
        if self._declared_separator:
            return self._declared_separator
        separator, ambiguous_cell = _find_separator_evidence(distinct)
        if ambiguous_cell is None:
            return separator or "."
        if len(self._table_separators) == 1:
            return next(iter(self._table_separators))
        if "." in ambiguous_cell and self._table.separator != ";":
            return "."
        raise InputError(
            f"{self._describe_cell(cells, ambiguous_cell)}, which could have a decimal or a thousands separator. "
            'Set the decimal separator: --decimal "." or --decimal ",".'
        )

    @cached_property
    def _table_separators(self) -> set[DecimalSeparator]:
        """The decimal separators that occur unambiguously in the table's numeric columns."""
        columns = (cells.tolist() for _, cells in self._table.cells.head(_MAX_SAMPLED_ROWS).items())
        numeric_columns = (cells for cells in columns if all(try_parse_number(cell) is not None for cell in cells))
        return {separator for cells in numeric_columns if (separator := _find_separator_evidence(cells).separator)}

    def _describe_cell(self, cells: pd.Series[Any], cell: Any) -> str:
        row_number = cells.index[(cells == cell).to_numpy(dtype=bool, na_value=False)][0]
        return f"Row {row_number} of {self._table.source} has {str(cell)[:60]!r} in column {cells.name!r}"


def _cast_with_arrow(texts: NDArray[np.object_], separator: DecimalSeparator) -> Floats:
    array = compute.utf8_trim_whitespace(pa.array(texts, pa.large_string(), mask=texts == "", from_pandas=True))
    if separator == ",":  # a point then groups digits, so it must make the cast fail
        array = compute.replace_substring(compute.replace_substring(array, ".", "?"), ",", ".")
    return np.asarray(array.cast(pa.float64()))


def _find_separator_evidence(cells: Iterable[Any]) -> _SeparatorEvidence:
    ambiguous_cell = None
    for cell in cells:
        if isinstance(cell, str) and ("." in cell or "," in cell):
            text = _normalize_number(cell)
            separators = [separator for separator, pattern in _NUMBER_PATTERNS.items() if pattern.fullmatch(text)]
            if len(separators) == 1:
                return _SeparatorEvidence(separator=separators[0])
            if separators and ambiguous_cell is None:
                ambiguous_cell = cell
    return _SeparatorEvidence(ambiguous_cell=ambiguous_cell)


def _normalize_number(cell: str) -> str:
    """Remove quotes and grouping spaces, and rewrite `(5)`, `5-` and a Unicode minus as `-5`."""
    text = _SPACE_GROUPING.sub("", unicodedata.normalize("NFKC", cell).strip().strip('"')).replace("\u2212", "-")
    return _ACCOUNTING_NEGATIVE.sub(r"-\1\2", text)


def _parse_cell(cell: Any, separator: DecimalSeparator) -> float | None:
    if is_missing(cell):
        return float("nan")
    if not isinstance(cell, str):
        return float(cell) if hasattr(cell, "__float__") else None
    text = _normalize_number(cell)
    if not _NUMBER_PATTERNS[separator].fullmatch(text):
        return BOOLEAN_VALUES.get(text.casefold())
    return float(text.replace(",", "") if separator == "." else text.replace(".", "").replace(",", "."))
