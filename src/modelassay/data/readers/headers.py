"""Locating the header among the first rows of a sheet or a delimited file."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pandas as pd

from modelassay.core.column_names import normalize_column_name

MAX_HEADER_ROW = 100
"""The number of rows that are searched for the header."""

_NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?")


@dataclass(frozen=True)
class HeaderCandidate:
    """The row that is most likely the header, and the evidence for it."""

    row_index: int
    matched_name_count: int
    """The number of expected column names in the row."""
    regularity: float
    """The fraction of rows that have the most common number of cells; 0 if that number is 1."""

    @property
    def match_score(self) -> tuple[int, float]:
        """A sort key that is higher for a more plausible header."""
        return self.matched_name_count, self.regularity


@dataclass(frozen=True)
class RawTable:
    """The cells of a sheet or a delimited file, from the header row down."""

    cells: pd.DataFrame
    header: HeaderCandidate
    separator: str | None = None
    """None for a sheet."""


def is_number(cell: object) -> bool:
    """Return whether `cell` looks like a number with either decimal separator."""
    return _NUMBER.fullmatch(str(cell).strip()) is not None


def find_header(rows: Sequence[Sequence[object]], expected_names: Collection[str]) -> HeaderCandidate | None:
    """Return the row with the most `expected_names`, or else the first full row; None if all rows are empty.

    Records are never skipped as a title: if some precede that row, the table has no header and the first record is
    returned.
    """
    nonempty_cells = {
        index: cells for index, row in enumerate(rows) if (cells := [cell for cell in row if str(cell).strip()])
    }
    if not nonempty_cells:
        return None
    width, regular_row_count = Counter(len(rows[index]) for index in nonempty_cells).most_common(1)[0]
    regularity = regular_row_count / len(nonempty_cells) if width > 1 else 0.0
    typical_cell_count = Counter(map(len, nonempty_cells.values())).most_common(1)[0][0]
    full_indices = [index for index, cells in nonempty_cells.items() if 2 * len(cells) > typical_cell_count]

    keys = {normalize_column_name(name) for name in expected_names}
    text_keys = {key for key in keys if not is_number(key)}  # a numeric name also matches the records' values
    match_counts = {
        index: len(text_keys.intersection(_normalize_names(cells))) for index, cells in nonempty_cells.items()
    }
    header_index = max(nonempty_cells, key=lambda index: (match_counts[index], len(nonempty_cells[index])))
    if not match_counts[header_index]:
        header_index = full_indices[0]

    records = [rows[index] for index in full_indices if index > header_index and len(rows[index]) == width]
    preceding_records = [
        index
        for index, cells in nonempty_cells.items()
        if index < header_index and len(cells) > 1 and _is_like_records(rows[index], records)
    ]
    # One such row above a header with several expected names may hold column numbers.
    max_skipped_count = 1 if match_counts[header_index] > 1 else 0
    if len(preceding_records) > max_skipped_count:
        header_index = preceding_records[0]
    matched_names = keys.intersection(_normalize_names(nonempty_cells[header_index]))
    return HeaderCandidate(header_index, len(matched_names), regularity)


def _is_like_records(row: Sequence[object], records: Sequence[Sequence[object]]) -> bool:
    """Return whether each non-empty cell of `row` is a number in a column with numbers, or recurs in its column."""
    if not records or len(row) != len(records[0]):
        return False
    return all(
        any(is_number(record[index]) if is_number(cell) else record[index] == cell for record in records)
        for index, cell in enumerate(row)
        if str(cell).strip()
    )


def _normalize_names(cells: Sequence[object]) -> list[str]:
    return normalize_column_name("\0".join(map(str, cells))).split("\0")  # one call per row, as rows can be very wide
