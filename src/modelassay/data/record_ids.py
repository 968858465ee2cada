"""Reading the user's record identifiers as they were written."""

from typing import Any

import pandas as pd

from modelassay.core.errors import InputError
from modelassay.data.readers.tables import Table
from modelassay.data.records import ID_COLUMN

_MAX_EXACT_INTEGER = 2**53


def read_record_ids(table: Table, name: str | None) -> dict[str, pd.Series[Any]]:
    """Return the metadata for the column `name`; empty if `table` lacks it, as any split but the members may.

    The values are Python objects, which concatenation with missing values cannot convert to floats.

    Raises:
        InputError: The column's integers were stored as floats and have lost digits.
    """

    def convert_cell(cell: Any) -> Any:
        if not (isinstance(cell, float) and cell.is_integer()):
            return cell
        if abs(cell) >= _MAX_EXACT_INTEGER:
            raise InputError(
                f"The id column {name!r} of {table.source} holds floating-point numbers such as {cell:g}, which have "
                "lost digits. Store the identifiers as text."
            )
        return int(cell)  # workbooks, and integer columns with missing values, hold floats

    if name is None or table.find_column(name) is None:
        return {}
    cells = table.get_column(name, "id column").tolist()
    return {ID_COLUMN: pd.Series([convert_cell(cell) for cell in cells], table.cells.index, dtype=object)}
