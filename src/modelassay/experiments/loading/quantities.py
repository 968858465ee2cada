"""Parsing the latency and cost columns of a results table, whose unit may be in the header or in each cell."""

import re
import unicodedata
from datetime import time, timedelta
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modelassay.core.arrays import Bools, Floats
from modelassay.core.column_names import normalize_column_name
from modelassay.core.errors import InputError, format_values
from modelassay.data.numbers import DecimalSeparator, NumberParser, is_missing
from modelassay.data.readers.tables import Table
from modelassay.experiments.confounders import Confounder, build_column_warning
from modelassay.experiments.loading.outcomes import mask_error_words

_SECONDS_PER_UNIT = {
    unit: seconds
    for units, seconds in {
        "ns nanosecond nanoseconds": 1e-9,
        "us μs microsecond microseconds": 1e-6,
        "ms msec msecs millis millisecond milliseconds": 1e-3,
        "s sec secs second seconds": 1.0,
        "m min mins minute minutes": 60.0,
        "h hr hrs hour hours": 3600.0,
    }.items()
    for unit in units.split()
}
_CURRENCY_CODES = ("usd", "eur", "gbp", "chf", "jpy", "cny", "cad", "aud", "inr")
_NUMBER_WITH_UNIT = re.compile(r"([^\d\s.,+-]*)\s*([+-]?[.,]?\d(?:[\d\s.,'\u2019]*\d)?(?:e[+-]?\d+)?)\s*([^\d\s]*)")
_CLOCK_DURATION = re.compile(r"(?:(\d+) days?,? )?(\d+):(\d\d):(\d\d(?:[.,]\d+)?)")

_HEADER_UNITS = {
    key: {f"{key}{infix}{unit}": unit for unit in ("", *units) for infix in ("", "in")}
    for key, units in (("latency", tuple(_SECONDS_PER_UNIT)), ("cost", _CURRENCY_CODES))
}
"""By metric key, the unit that each normalized header states."""


class Quantities(NamedTuple):
    """The latency and cost columns of a table."""

    values: dict[str, Floats]
    """By metric key: "latency" in seconds, and "cost". A column that is absent or invalid has no entry."""
    warnings: list[Confounder]
    """One for each invalid column, with the cause."""


class _Quantity(NamedTuple):
    number: Any
    unit: str | None
    """The empty string for a bare number, and None for an empty cell."""


def list_quantity_columns(table: Table) -> list[str]:
    """Return the names of the latency and cost columns of `table`."""
    return [name for key in _HEADER_UNITS for name in _find_columns(table, key)]


def read_quantities(table: Table, row_mask: Bools, decimal: DecimalSeparator | None) -> Quantities:
    """Parse the latency and the cost of the rows in `row_mask`. An invalid column gives a warning, not an error."""
    quantities = Quantities(values={}, warnings=[])
    for key in _HEADER_UNITS:
        try:
            if (values := _read_quantity(table, key, row_mask, decimal)) is not None:
                quantities.values[key] = values
        except InputError as error:
            quantities.warnings.append(build_column_warning(f"The {key} is not reported. {error}"))
    return quantities


def _find_columns(table: Table, key: str) -> list[str]:
    return [name for name in table.cells.columns if _normalize_header(name) in _HEADER_UNITS[key]]


def _normalize_header(name: str) -> str:
    return re.sub(r"\W", "", normalize_column_name(name))


def _read_quantity(table: Table, key: str, row_mask: Bools, decimal: DecimalSeparator | None) -> Floats | None:
    if not (names := _find_columns(table, key)):
        return None
    if len(names) > 1:
        raise InputError(f"{table.source} has more than one {key} column: {format_values(names)}. Keep one.")
    name = names[0]
    cells = table.get_column(name)[row_mask]
    parts = _split_column(cells)
    values = NumberParser(table, decimal).parse_cells(parts["number"].rename(str(cells.name)))
    if (is_invalid := (values < 0) | np.isinf(values)).any():
        raise InputError(
            f"Row {cells.index[is_invalid][0]} of {table.source} has {values[is_invalid][0]:g} in {name!r}. "
            "Correct or clear it."
        )
    if key == "latency":
        return np.asarray(values * _get_seconds_per_unit(table, name, parts["unit"]))
    if len(currencies := sorted(set(parts["unit"].dropna().unique()) - {""})) > 1:
        raise InputError(f"Column {name!r} of {table.source} mixes the units {format_values(currencies)}. Use one.")
    return values


def _get_seconds_per_unit(table: Table, name: str, units: pd.Series[Any]) -> Floats:
    header_unit = _HEADER_UNITS["latency"][_normalize_header(name)]
    scales = {**_SECONDS_PER_UNIT, "": _SECONDS_PER_UNIT[header_unit or "s"]}
    unique_units = set(units.dropna().unique())
    if unknown_units := sorted(unique_units - set(scales)):
        raise InputError(
            f"Column {name!r} of {table.source} has the unit {format_values(unknown_units)}. Use s, ms or min."
        )
    if "" in unique_units and not header_unit and any(scales[unit] != 1 for unit in unique_units):
        row = units.index[units == ""][0]
        raise InputError(f"Row {row} of {table.source} has no unit in {name!r}, but other rows have one. Add it.")
    return np.asarray(units.map(scales), dtype=np.float64)


def _split_column(cells: pd.Series[Any]) -> pd.DataFrame:
    """Return a frame with the index of `cells`, and a column for each field of _Quantity."""
    if pd.api.types.is_numeric_dtype(cells) or cells.astype(str).str.fullmatch(r"[\d.,]*").all():
        empty_units = pd.Categorical.from_codes(np.zeros(len(cells), np.int8), pd.Index([""]))
        return cells.to_frame("number").assign(unit=empty_units)
    codes, unique_cells = pd.factorize(cells, use_na_sentinel=False)
    quantities = [_split_cell(cell) for cell in mask_error_words(pd.Series(unique_cells, dtype=object))]
    return pd.DataFrame(quantities, columns=list(_Quantity._fields), dtype=object).take(codes).set_axis(cells.index)


def _split_cell(cell: Any) -> _Quantity:
    if is_missing(cell):
        return _Quantity(None, None)
    if isinstance(cell, timedelta):
        return _Quantity(cell.total_seconds(), "s")
    if not isinstance(cell, str | time):
        return _Quantity(cell, "")
    text = unicodedata.normalize("NFKC", str(cell)).strip().casefold()
    if match := _CLOCK_DURATION.fullmatch(text):
        days, hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups("0"))
        return _Quantity(((days * 24 + hours) * 60 + minutes) * 60 + seconds, "s")
    if match := _NUMBER_WITH_UNIT.fullmatch(text):
        prefix, number, suffix = match.groups()
        return _Quantity(number, prefix + suffix.removesuffix("."))
    return _Quantity(cell, "")
