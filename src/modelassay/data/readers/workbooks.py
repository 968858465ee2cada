"""Reading a sheet of an Excel or OpenDocument workbook, after validating its size."""

import io
import re
import zipfile
from collections.abc import Collection
from datetime import date, datetime
from pathlib import Path
from typing import IO

import pandas as pd
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum

from modelassay.core.errors import InputError, format_values, suggest_name
from modelassay.core.limits import MIB, validate_decompressed_size, validate_table_size
from modelassay.data.readers.headers import MAX_HEADER_ROW, RawTable, find_header

_CELL_REFERENCE = re.compile(rb"""\sr=["']([A-Z]{1,7})(\d{1,10})["']""")
_CHUNK_OVERLAP = 32  # at least the longest match of _CELL_REFERENCE
# The form in which openpyxl writes a formula. Only a formula of type "str" can have an empty result.
_UNCALCULATED_FORMULA = re.compile(
    rb'(<c r="\w+")(?![^<>]*t="str")[^<>]*><f[^<>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)
_UNCALCULATED = "#UNCALCULATED!"


class ErrorCell(str):
    """The text of a spreadsheet error, such as #DIV/0!."""

    @property
    def hint(self) -> str:
        """The suggested fix."""
        if self == _UNCALCULATED:
            return "The cell is a formula with no saved value: open the workbook in a spreadsheet program and save it."
        return "Correct the formula or empty the cell."


def read_workbook(file: Path, expected_names: Collection[str], *, sheet_name: str | None) -> RawTable | None:
    """Read `sheet_name` or, if it is None, the sheet with the most `expected_names`; None if the sheets are empty.

    Raises:
        InputError: `sheet_name` does not exist, or several sheets match equally well.
    """
    sheets = _read_sheets(file, sheet_name)
    headers = {
        name: header
        for name, cells in sheets.items()
        if (header := find_header(cells.head(MAX_HEADER_ROW).to_numpy().tolist(), expected_names))
    }
    if not headers:
        return None
    max_name_count = max(header.matched_name_count for header in headers.values())
    candidates = [name for name, header in headers.items() if header.matched_name_count == max_name_count]
    name = candidates[0]
    if len(candidates) > 1:
        raise InputError(
            f"{file.name} has several sheets that could hold the records: {format_values(candidates)}. "
            f"Name one, as in {file.name}#{name}."
        )
    return RawTable(sheets[name].iloc[headers[name].row_index :], headers[name])


def _read_sheets(file: Path, sheet_name: str | None) -> dict[str, pd.DataFrame]:
    if zipfile.is_zipfile(file):
        _validate_workbook_size(file)
        content = _mark_uncalculated_formulas(file)
    else:
        content = file.read_bytes()
    with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
        names = [metadata.name for metadata in workbook.sheets_metadata if metadata.typ == SheetTypeEnum.WorkSheet]
        if sheet_name is not None:
            matches = [name for name in names if name.casefold() == sheet_name.casefold()]
            if not matches:
                raise InputError(f"{file.name} has no sheet {sheet_name!r}. {suggest_name(sheet_name, names)}")
            names = matches
        return {name: _read_sheet(workbook, name) for name in names}


def _read_sheet(workbook: CalamineWorkbook, name: str) -> pd.DataFrame:
    """Read a sheet with its error cells, which `pandas.read_excel` would return as empty cells."""
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    return pd.DataFrame([list(map(_convert_cell, row)) for row in rows], dtype=object)


def _convert_cell(cell: object) -> object:
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    if type(cell) is date:
        return datetime(cell.year, cell.month, cell.day)
    if isinstance(cell, CellError):
        return "" if cell.value == "#N/A" else ErrorCell(cell.value)
    return cell


def _mark_uncalculated_formulas(file: Path) -> bytes:
    """Return the workbook with an error value for each formula that has no saved value, which would read as empty."""
    error_cell = rb'\1 t="e"><v>%b</v></c>' % _UNCALCULATED.encode()
    with zipfile.ZipFile(file) as archive:
        sheet_paths = (name for name in archive.namelist() if name.startswith("xl/worksheets/"))
        if not any(_UNCALCULATED_FORMULA.search(archive.read(name)) for name in sheet_paths):
            return file.read_bytes()
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as copy:
            for name in archive.namelist():
                copy.writestr(name, _UNCALCULATED_FORMULA.sub(error_cell, archive.read(name)))
    return content.getvalue()


def _validate_workbook_size(file: Path) -> None:
    """A sheet is loaded as a dense rectangle, so one distant cell can exhaust the memory."""
    with zipfile.ZipFile(file) as archive:
        size = sum(member.file_size for member in archive.infolist())
        validate_decompressed_size(file, size, "If this is the intended file, save it as CSV.")
        for member in archive.infolist():
            with archive.open(member) as stream:  # reading fails if the declared size is false
                validate_table_size(file, *_measure_sheet_shape(stream))


def _measure_sheet_shape(stream: IO[bytes]) -> tuple[int, int]:
    """Return the largest row number and the largest column number among the cell references in a sheet's XML."""
    row_count, column_names, window = 0, {b""}, b""
    while chunk := stream.read(MIB):
        window = window[-_CHUNK_OVERLAP:] + chunk
        if references := _CELL_REFERENCE.findall(window):
            names, row_numbers = zip(*references, strict=True)
            row_count = max(row_count, *map(int, set(row_numbers)))
            column_names.update(names)
    column_count = 0
    for letter in max(column_names, key=lambda name: (len(name), name)):
        column_count = 26 * column_count + letter - ord("A") + 1
    return row_count, column_count
