"""Writing CSV that is safe from formula injection when a spreadsheet opens it."""

from typing import Any

import pandas as pd

_FORMULA_PREFIXES = ("=", "+", "-", "@")


def render_csv(table: pd.DataFrame) -> bytes:
    """Return `table` as UTF-8 CSV without its index. Text that would be read as a formula gets a leading apostrophe."""
    text_columns = table.select_dtypes(exclude="number").columns
    escaped_table = table.astype(dict.fromkeys(text_columns, object))
    escaped_table[text_columns] = escaped_table[text_columns].map(_escape_formula)
    return escaped_table.rename(columns=_escape_formula).to_csv(index=False, lineterminator="\n").encode()


def _escape_formula(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_PREFIXES)
    return f"'{cell}" if is_formula else cell
