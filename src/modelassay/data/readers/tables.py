"""A table of unparsed cells, and reading one from a file in any supported format."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modelassay.core.errors import InputError, format_exception, suggest_name
from modelassay.core.files import DEFAULT_ENCODING, expand_user_path, require_file
from modelassay.data.column_index import ColumnIndex
from modelassay.data.readers.body import extract_body
from modelassay.data.readers.delimited import read_delimited
from modelassay.data.readers.formats import WORKBOOK_SUFFIXES, detect_format
from modelassay.data.readers.headers import RawTable
from modelassay.data.readers.json_records import read_json_records
from modelassay.data.readers.parquet import read_parquet
from modelassay.data.readers.workbooks import ErrorCell, read_workbook

_INVALID_CELL_TYPES = {list, dict, np.ndarray, ErrorCell}


@dataclass(frozen=True)
class Table:
    """The cells of a file or a DataFrame, with what an error message needs in order to locate one."""

    cells: pd.DataFrame
    """Indexed by the row number in the source, from 1."""
    source: str
    """The name of the file or the split in error messages."""
    is_typed: bool = True
    """False for delimited text and workbooks, whose cells must still be parsed."""
    separator: str | None = None
    """The field separator of delimited text."""
    header: tuple[object, ...] = ()
    """The cells of the header row, for `convert_header_to_record`."""
    repeated_headers: pd.DataFrame | None = None
    """The rows that were dropped because they repeat the header, for `convert_header_to_record`."""

    def find_column(self, name: str) -> str | None:
        """Return the table's name for the column `name`, which may differ in case or spacing, or None."""
        return self._column_index.find_column(name)

    def get_column(self, name: str, role: str = "column") -> pd.Series[Any]:
        """Return the cells of the column `name`. `role`, such as "label column", describes it in an error.

        Raises:
            InputError: The column is missing, or holds a list, a dict or a spreadsheet error.
        """
        column_name = self.find_column(name)
        if column_name is None:
            raise InputError(f"{self.source} has no {role} {name!r}. {suggest_name(name, self.cells.columns)}")
        cells = self.cells[column_name]
        if cells.dtype != object or _INVALID_CELL_TYPES.isdisjoint(map(type, cells.to_numpy())):
            return cells
        row_number, cell = next((number, cell) for number, cell in cells.items() if type(cell) in _INVALID_CELL_TYPES)
        if isinstance(cell, ErrorCell):
            content, hint = str(cell), cell.hint
        else:
            content = "a dict" if isinstance(cell, dict) else "a list"
            hint = "Put one number or one plain text in each cell."
        raise InputError(f"Row {row_number} of {self.source} has {content} in the {role} {column_name!r}. {hint}")

    def convert_header_to_record(self) -> Table:
        """Return the table with its header and the header's repeats as records, and columns named by index."""
        first_row = pd.DataFrame([self.header], columns=range(len(self.header)), dtype=object)
        frames = [self.cells] if self.repeated_headers is None else [self.cells, self.repeated_headers]
        body = pd.concat([frame.set_axis(first_row.columns, axis=1) for frame in frames]).sort_index()
        first_row.index = pd.Index([body.index[0] - 1])
        return replace(self, cells=pd.concat([first_row, body]).rename(columns=str), header=(), repeated_headers=None)

    @cached_property
    def _column_index(self) -> ColumnIndex:
        return ColumnIndex(self.cells.columns, self.source)


class SheetPath(NamedTuple):
    """An existing file and, for a workbook, the sheet that the user named."""

    file: Path
    sheet_name: str | None


def wrap_dataframe(frame: pd.DataFrame, source: str) -> Table:
    """Return `frame`, whose columns already have their types, as a table named `source`."""
    return Table(frame.rename(columns=str).set_axis(pd.RangeIndex(1, len(frame) + 1)), source)


def parse_sheet_path(path: str | Path) -> SheetPath:
    """Split a path such as `book.xlsx#train` into the file, which must exist, and the sheet name."""
    file, separator, sheet_name = str(path).rpartition("#")
    if separator and (file.lower().endswith(WORKBOOK_SUFFIXES) or _is_workbook(expand_user_path(file))):
        return SheetPath(require_file(file), sheet_name)
    return SheetPath(require_file(path), None)


def read_table(
    path: str | Path,
    expected_names: Collection[str] = (),
    *,
    is_verbatim: bool = False,
    encoding: str = DEFAULT_ENCODING,
) -> Table:
    """Read delimited text or JSON (either may be gzipped), Parquet or a workbook.

    Args:
        path: The file, optionally followed by `#` and a sheet name.
        expected_names: Column names that identify the header row, the separator and the sheet.
        is_verbatim: True if the cells are used verbatim, so that no later step would notice a stray quote or space.
        encoding: The text encoding of delimited text or JSON.

    Raises:
        InputError: The file is missing, unreadable, over a size limit or without records.
    """
    file, sheet_name = parse_sheet_path(path)
    with wrap_read_errors(file):
        match detect_format(file):
            case "parquet":
                table = wrap_dataframe(read_parquet(file, expected_names), file.name)
            case "json":
                table = Table(read_json_records(file, encoding), file.name)
            case "workbook":
                table = _build_untyped_table(read_workbook(file, expected_names, sheet_name=sheet_name), file.name)
            case "delimited":
                raw_table = read_delimited(file, expected_names, is_verbatim=is_verbatim, encoding=encoding)
                table = _build_untyped_table(raw_table, file.name)
    if table.cells.empty:
        raise InputError(f"{file} holds no records. It needs a header and at least one row below it.")
    return table


@contextmanager
def wrap_read_errors(file: Path, hint: str = "Repair it or save it again.") -> Iterator[None]:
    """Convert any exception raised while reading `file` to an `InputError` that ends with `hint`."""
    try:
        yield
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(f"{file} does not fit in memory. Use fewer records or columns.") from error
    except Exception as error:  # each format's library defines its exception types
        raise InputError(f"Cannot read {file} ({format_exception(error)}). {hint}") from error


def _is_workbook(file: Path) -> bool:
    with suppress(InputError), wrap_read_errors(file):
        return file.is_file() and detect_format(file) == "workbook"
    return False


def _build_untyped_table(raw_table: RawTable | None, source: str) -> Table:
    if raw_table is None:
        return Table(pd.DataFrame(), source)
    body = extract_body(raw_table, source)
    return Table(
        body.cells,
        source,
        is_typed=False,
        separator=raw_table.separator,
        header=body.header_cells,
        repeated_headers=body.repeated_headers,
    )
