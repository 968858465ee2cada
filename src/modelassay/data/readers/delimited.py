"""Reading CSV and other delimited text as strings."""

import csv
import io
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from modelassay.core.errors import InputError
from modelassay.core.limits import MAX_LINE_LENGTH, MIB, validate_table_size
from modelassay.data.readers.body import build_extra_cells_error
from modelassay.data.readers.headers import MAX_HEADER_ROW, HeaderCandidate, RawTable, find_header
from modelassay.data.readers.text_files import get_line_number, read_as_utf8, validate_line_lengths

_SEPARATORS = ("\t", ";", "|", ",")  # the first wins a tie, and a comma is the most likely to be part of a cell
_STRING_DTYPE = pd.StringDtype("pyarrow", na_value=float("nan"))


@dataclass(frozen=True)
class _Dialect:
    separator: str
    header: HeaderCandidate
    header_cells: list[str]
    skipped_line_count: int
    """The lines above the header. A row with a quoted line break takes several."""


class _FirstRows(NamedTuple):
    rows: list[list[str]]
    line_count: int


def read_delimited(file: Path, expected_names: Collection[str], *, is_verbatim: bool, encoding: str) -> RawTable | None:
    """Read `file` from its header down, or return None if it has no cells.

    Args:
        file: The path of a text file, which may be gzipped.
        expected_names: Column names that identify the header row and the separator.
        is_verbatim: Whether to remove the space after each separator and reject misplaced quotes.
        encoding: The file's text encoding.
    """
    data = read_as_utf8(file, encoding)
    validate_line_lengths(data, file)
    dialect = _detect_dialect(data, expected_names, file)
    if dialect is None:
        return None
    validate_table_size(file, get_line_number(data, len(data)), len(dialect.header_cells))
    if is_verbatim:
        data = _strip_cell_padding(data, dialect, file)
    cells = _parse_rows(data, dialect, file)
    if any("\n" in cell for cell in cells.iloc[-1]) and b'"' not in data[data.rstrip().rfind(b"\n") :]:
        raise InputError(
            f"Row {dialect.header.row_index + len(cells)} of {file.name} opens a quote that never closes. "
            "Close or remove it."
        )
    return RawTable(cells, dialect.header, dialect.separator)


def _detect_dialect(data: bytes, expected_names: Collection[str], file: Path) -> _Dialect | None:
    """Select the separator that gives the most plausible header. `csv.Sniffer` cannot use the model's columns."""
    first_rows = {separator: _read_first_rows(data, separator, MAX_HEADER_ROW, file).rows for separator in _SEPARATORS}
    headers = {
        separator: header for separator, rows in first_rows.items() if (header := find_header(rows, expected_names))
    }
    if not headers:
        return None
    separator = max(headers, key=lambda separator: headers[separator].match_score)
    header = headers[separator]
    return _Dialect(
        separator=separator,
        header=header,
        header_cells=first_rows[separator][header.row_index],
        skipped_line_count=_read_first_rows(data, separator, header.row_index, file).line_count,
    )


def _read_first_rows(data: bytes, separator: str, row_count: int, file: Path) -> _FirstRows:
    reader = csv.reader(io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=""), delimiter=separator)
    rows: list[list[str]] = []
    with suppress(csv.Error):  # a cell over the csv module's limit: the rows before it suffice
        for row in islice(reader, row_count):
            validate_table_size(file, 1, len(row))
            rows.append(row)
    return _FirstRows(rows, reader.line_num)


def _strip_cell_padding(data: bytes, dialect: _Dialect, file: Path) -> bytes:
    """Remove the spaces after each separator if the header has them, and reject text after a closing quote."""
    names = dialect.header_cells
    padding = " *+" if len(names) > 1 and all(name.startswith(" ") for name in names[1:]) else ""
    cell_character = rf"[^{re.escape(dialect.separator)}\r\n]"
    quoted_cell = rf'(?P<quoted>"(?:[^"]++|"")*+") *+(?P<trailing>{cell_character})?'
    cell_pattern = rf"(?<!{cell_character}){padding}(?:{quoted_cell}|(?P<unquoted>{cell_character}*+))"

    def strip_cell(cell: re.Match[bytes]) -> bytes:
        if not cell["trailing"]:
            return cell["quoted"] or cell["unquoted"]
        line_number = get_line_number(data, cell.start())
        if line_number <= dialect.skipped_line_count:
            return cell[0]
        raise InputError(
            f"Line {line_number} of {file.name} has a cell that starts with a quote but does not end with it. "
            "Quote the entire cell and double the quotes inside it, or save the table as JSON Lines."
        )

    return re.sub(cell_pattern.encode(), strip_cell, data)


def _parse_rows(data: bytes, dialect: _Dialect, file: Path) -> pd.DataFrame:
    ragged_rows: dict[int, str] = {}

    def collect_ragged_row(row: Any) -> str:
        ragged_rows[row.number - dialect.skipped_line_count - 1] = row.text
        return "skip"

    names = [str(index) for index in range(len(dialect.header_cells))]
    read_options = arrow_csv.ReadOptions(
        use_threads=False,  # with threads, Arrow does not report the row number of a ragged row
        block_size=MAX_LINE_LENGTH,
        skip_rows=dialect.skipped_line_count,
        column_names=names,
    )
    parse_options = arrow_csv.ParseOptions(
        delimiter=dialect.separator,
        newlines_in_values=b'"' in data,
        ignore_empty_lines=False,
        invalid_row_handler=collect_ragged_row,
    )
    convert_options = arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False)
    try:
        table = arrow_csv.read_csv(pa.BufferReader(data), read_options, parse_options, convert_options)
    except pa.ArrowInvalid as error:
        if "straddl" not in str(error):  # Arrow's only sign of a row that is larger than `block_size`
            raise
        raise InputError(
            f"{file.name} has a row over the limit of {MAX_LINE_LENGTH // MIB} MiB, or a quote that never closes. "
            "Close the quote, or save the table as Parquet."
        ) from error
    cells: pd.DataFrame = table.to_pandas(types_mapper=lambda _: _STRING_DTYPE)
    return _insert_ragged_rows(cells, ragged_rows, dialect, file) if ragged_rows else cells


def _insert_ragged_rows(
    cells: pd.DataFrame, ragged_rows: dict[int, str], dialect: _Dialect, file: Path
) -> pd.DataFrame:
    """Insert, by index, the rows that only lack or add trailing empty cells or have a space before a quote."""
    width, rows = cells.shape[1], []
    for index, text in ragged_rows.items():
        row = next(csv.reader([text], delimiter=dialect.separator, skipinitialspace=True), [])
        if any(cell.strip() for cell in row[width:]):
            raise build_extra_cells_error(dialect.header.row_index + index + 1, file.name)
        rows.append(row[:width] + [""] * (width - len(row)))
    repaired_cells = pd.DataFrame(rows, pd.Index(list(ragged_rows)), cells.columns, _STRING_DTYPE)
    regular_cells = cells.set_axis(np.delete(np.arange(len(cells) + len(rows)), list(ragged_rows)))
    return pd.concat([regular_cells, repaired_cells]).sort_index()
