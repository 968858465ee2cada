"""Extracting the records below a header, without the empty rows and repeated headers of concatenated exports."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from modelassay.core.arrays import Bools, Ints
from modelassay.core.errors import InputError
from modelassay.data.readers.headers import HeaderCandidate, RawTable, is_number


@dataclass(frozen=True)
class TableBody:
    """The rows below a header. Both frames are indexed by the row number in the file, from 1."""

    cells: pd.DataFrame
    header_cells: tuple[object, ...]
    repeated_headers: pd.DataFrame | None


def extract_body(table: RawTable, source: str) -> TableBody:
    """Name the columns by the first row, and drop empty rows, empty unnamed columns and repeats of the header.

    Raises:
        InputError: A row has more cells than the header, or `source` holds several tables.
    """
    header_cells = table.cells.iloc[0].to_dict()
    names = {label: str(cell).strip() for label, cell in header_cells.items()}
    header_number = table.header.row_index + 1
    body = table.cells.iloc[1:].set_axis(pd.RangeIndex(header_number + 1, header_number + len(table.cells)))
    empty_indices = _find_rows(body, lambda _, cells: _is_blank(cells))
    if len(empty_indices):
        body = body.drop(index=body.index[empty_indices])

    labels = [label for label, name in names.items() if name or not _is_blank(body[label]).all()]
    if labels and not names[labels[-1]]:
        has_extra_cell = ~_is_blank(body[labels[-1]])
        if has_extra_cell.mean() < 0.5:
            raise build_extra_cells_error(body.index[has_extra_cell][0], source)

    repeat_indices = _find_repeated_headers(body[labels], table.cells[labels].iloc[0], table.header, source)
    cells, repeated_headers = body[labels].set_axis([names[label] for label in labels], axis=1), None
    if len(repeat_indices):
        cells, repeated_headers = cells.drop(index=cells.index[repeat_indices]), cells.iloc[repeat_indices]
    return TableBody(cells, tuple(header_cells[label] for label in labels), repeated_headers)


def build_extra_cells_error(row_number: object, source: str) -> InputError:
    """Return the error for a row that is wider than the header."""
    return InputError(
        f"Row {row_number} of {source} has more cells than the header. Quote each cell that contains the separator."
    )


def _find_rows(cells: pd.DataFrame, predicate: Callable[[Any, pd.Series[Any]], Any]) -> Ints:
    """Return the indices of the rows for which `predicate(label, column)` is true in every column."""
    indices = np.arange(len(cells))
    for label in cells:
        if not len(indices):
            break
        indices = indices[np.asarray(predicate(label, cells[label].iloc[indices]))]
    return indices


def _find_repeated_headers(
    body: pd.DataFrame, header_cells: pd.Series[Any], header: HeaderCandidate, source: str
) -> Ints:
    """Return the indices of the rows of `body` that repeat `header_cells`.

    Raises:
        InputError: A later header has a title or other columns, so its block may be another table.
    """
    names = _normalize_cells(header_cells)
    text_labels = [label for label, name in names.items() if name and not is_number(name)]
    if len(names) < 2 or not text_labels:
        return np.arange(0)
    name_set = set(names) - {""}
    candidates = _find_rows(body[text_labels[:2]], lambda _, cells: _normalize_cells(cells).isin(name_set))
    candidate_rows = body.iloc[candidates]
    repeats = candidates[_find_rows(candidate_rows, lambda label, cells: _normalize_cells(cells) == names[label])]

    max_title_cells = len(names) // 2 if header.row_index else 1
    for index in repeats[repeats > 0]:
        if (_normalize_cells(body.iloc[index - 1]) != "").sum() <= max_title_cells:
            raise _build_second_table_error(body.index[index], source, "repeats the header below a title")
    if header.matched_name_count and len(text_labels) > 1:  # otherwise the header may be a record
        reordered = _find_rows(candidate_rows, lambda _, cells: _normalize_cells(cells).isin({"", *name_set}))
        for index in np.setdiff1d(candidates[reordered], repeats).tolist():
            if 2 * len(name_set.intersection(_normalize_cells(body.iloc[index]))) > len(name_set):
                raise _build_second_table_error(body.index[index], source, "is a header with other columns")
    return repeats


def _build_second_table_error(row_number: object, source: str, problem: str) -> InputError:
    return InputError(
        f"Row {row_number} of {source} {problem}, so the file holds several tables. "
        "Keep one table with one header row, or save each table to a separate file."
    )


def _normalize_cells(cells: pd.Series[Any]) -> pd.Series[str]:
    return cells.astype(str).str.strip(' \t"\ufeff').str.lower()


def _is_blank(cells: pd.Series[str]) -> Bools:
    texts = cells if isinstance(cells.dtype, pd.StringDtype) else cells.astype(str)
    # A fast prefilter: true for an empty string and for any that starts with whitespace.
    is_blank = (texts < "!").to_numpy(dtype=bool, copy=True)
    is_blank[is_blank] = texts[is_blank].str.strip() == ""
    return is_blank
