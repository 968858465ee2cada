"""Calibrating from a file of benign queries, parsed so that the profile does not depend on the file's format."""

import re
from collections.abc import Collection, Sequence
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from modelassay.core.errors import InputError, format_values
from modelassay.core.files import DEFAULT_ENCODING, write_files_atomically
from modelassay.core.limits import validate_size
from modelassay.data.categories import get_canonical_values
from modelassay.data.numbers import DecimalSeparator, NotANumberError, NumberParser, is_missing, try_parse_number
from modelassay.data.readers.tables import Table, read_table
from modelassay.guard.calibration import MAX_LEVEL_COUNT, calibrate_profile
from modelassay.guard.profile import MAX_PROFILE_BYTES, Profile

_INDEX_COLUMN_NAME = re.compile(r"|Unnamed: \d+")
_NUMBER_WITH_UNIT = re.compile(r"[-+(]?\W?\s?[-+]?\d[\d.,' \u00a0\u202f]*(\W|[^\W\d]{1,4})?\)?")
_MIN_NUMERIC_FRACTION = 0.99
_AMBIGUOUS_MARKERS = {"na", "none", "?", "-"}


def calibrate_file(
    traffic_path: Path,
    ignored_columns: Sequence[str],
    account_column: str | None,
    false_alarm_rate: float,
    output_path: Path,
    *,
    decimal_separator: DecimalSeparator | None = None,
    encoding: str = DEFAULT_ENCODING,
) -> Profile:
    """Fit a profile to a table of benign queries, write it as JSON and return it.

    Args:
        traffic_path: A table with one row per query.
        ignored_columns: Columns that callers do not send, such as labels, timestamps and IDs.
        account_column: The column that identifies each query's sender.
        false_alarm_rate: The upper bound on the probability of a false positive for each benign account.
        output_path: The profile file to write.
        decimal_separator: The decimal separator, if it is ambiguous in the file.
        encoding: The text encoding of the file.
    """
    excluded_columns = [*ignored_columns, account_column] if account_column else list(ignored_columns)
    table = read_table(traffic_path, excluded_columns, encoding=encoding)
    traffic = parse_traffic(table, excluded_columns, decimal_separator)
    accounts = _parse_categories(table.get_column(account_column)).loc[traffic.index] if account_column else None
    profile = calibrate_profile(traffic, accounts, false_alarm_rate=false_alarm_rate)
    content = profile.model_dump_json().encode()
    validate_size("The guard profile", len(content), MAX_PROFILE_BYTES, "Exclude columns with --ignore.")
    write_files_atomically(output_path.parent, {output_path.name: content})
    return profile


def parse_traffic(
    table: Table, excluded_columns: Collection[str], decimal_separator: DecimalSeparator | None
) -> pd.DataFrame:
    """Return the columns that callers send, each as numbers or as text, with NaN for a missing value."""
    if not any(map(table.find_column, excluded_columns)):
        _validate_header(table)
    excluded_names = {table.get_column(name).name for name in excluded_columns}
    names = [
        name for name in table.cells.columns if name not in excluded_names and not _INDEX_COLUMN_NAME.fullmatch(name)
    ]
    if not names:
        raise InputError(f"{table.source} has no column left to calibrate on. Give fewer --ignore options.")
    number_parser = NumberParser(table, decimal_separator)
    columns = {name: _parse_column(table.get_column(name), number_parser, is_typed=table.is_typed) for name in names}
    return pd.DataFrame(columns).dropna(how="all")


def _parse_categories(cells: pd.Series[Any]) -> pd.Series[Any]:
    """Return each cell in its most frequent format, and NaN for a missing-value marker.

    An exporter writes one marker, so in a column with several, those that can be categories (NA, None) are kept.
    """
    texts = cells.astype(object).map(_format_cell)
    canonical_values = get_canonical_values(texts)
    markers = {canonical for canonical in canonical_values.values() if is_missing(canonical)}
    missing_markers = {marker for marker in markers if len(markers) == 1 or marker.casefold() not in _AMBIGUOUS_MARKERS}
    return texts.map(
        {text: canonical for text, canonical in canonical_values.items() if canonical not in missing_markers}
    )


def _parse_column(cells: pd.Series[Any], number_parser: NumberParser, *, is_typed: bool) -> pd.Series[Any]:
    try:
        return pd.Series(
            number_parser.parse_cells(cells if cells.dtype.kind in "biuf" else cells.astype(object)), cells.index
        )
    except NotANumberError as error:
        is_declared_text = is_typed and pd.api.types.infer_dtype(cells) in ("string", "categorical")
        if not is_declared_text and _is_nearly_numeric(cells):
            raise InputError(f"{error} If the column is categorical, save it as text in Parquet or JSON.") from error
    return _parse_categories(cells)


def _is_nearly_numeric(cells: pd.Series[Any]) -> bool:
    """Return whether a column is numeric except for a few cells or for units. As categories, it defeats the monitor."""
    counts = cells[~cells.astype(object).map(is_missing)].astype(object).map(_format_cell).value_counts()
    allow_units = len(counts) > MAX_LEVEL_COUNT
    is_numeric = [
        try_parse_number(text) is not None or (allow_units and _NUMBER_WITH_UNIT.fullmatch(text) is not None)
        for text in counts.index
    ]
    return bool(counts[is_numeric].sum() >= _MIN_NUMERIC_FRACTION * counts.sum())


def _format_cell(cell: Any) -> str:
    if pd.isna(cell):
        return ""
    return cell.isoformat().removesuffix("T00:00:00") if isinstance(cell, date) else str(cell).strip()


def _validate_header(table: Table) -> None:
    """Raise if most header cells are numbers or values of their own column. Monotonic numbers are column names."""
    parsed_header = [None if is_missing(cell) else try_parse_number(cell) for cell in table.header]
    numbers = [number for number in parsed_header if number is not None]
    is_monotonic = len(numbers) > 1 and sorted(set(numbers)) in (numbers, numbers[::-1])
    record_cells = [
        cell
        for cell, number, (_, cells) in zip(table.header, parsed_header, table.cells.items(), strict=False)
        if (cells.isin([cell]).any() if number is None else not is_monotonic)
    ]
    if 2 * len(record_cells) > len(table.header):
        raise InputError(
            f"The first row of {table.source} looks like a record ({format_values(record_cells, 3)}). "
            "Add a header row with the column names that callers send."
        )
