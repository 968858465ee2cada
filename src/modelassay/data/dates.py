"""Detecting a column's date format and parsing its dates. A column has one format throughout."""

import re
from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any

import pandas as pd

from modelassay.core.errors import InputError, format_values
from modelassay.data.numbers import is_missing

_ISO_FORMAT = "ISO8601"
_DAY_FORMATS = (
    *("%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
    *(f"{order}{year}" for order in ("%d/%m/", "%m/%d/", "%d-%m-", "%m-%d-", "%d.%m.") for year in ("%Y", "%y")),
)
_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_LOCAL_FORMATS = tuple(day + time for day in _DAY_FORMATS for time in _TIME_FORMATS)
_DATE_PATTERN = re.compile(r"\d{1,4}([-/. ])\w{1,9}\1\d{1,4}\b|[A-Za-z]{3,9} \d\d?, \d{4}")


def detect_date_formats(cells: Iterable[Any]) -> list[str]:
    """Return the formats that parse all `cells`. Of formats that give the same dates, only the first is listed."""
    texts = []
    for cell in cells:
        text = str(cell).strip()
        if not _DATE_PATTERN.match(text):
            return []
        texts.append(text)
    if not texts:
        return []
    formats_by_dates: dict[tuple[Any, ...], str] = {}
    for date_format in [_ISO_FORMAT] if re.match(r"\d{4}-", texts[0]) else _LOCAL_FORMATS:
        if _try_parse_dates(texts[:1], date_format) is None:  # rejects most formats cheaply
            continue
        if (dates := _try_parse_dates(texts, date_format)) is not None:
            formats_by_dates.setdefault(tuple(dates), date_format)
    return list(formats_by_dates.values())


def match_dates(cells: Sequence[Any], categories: Sequence[Any]) -> list[Any]:
    """Return, for each cell, the category that is the same date, or None. All are None if the format is ambiguous."""
    date_categories = [value for value in categories if isinstance(value, date) or _DATE_PATTERN.match(str(value))]
    category_formats = detect_date_formats(date_categories)
    candidates = []
    if len(category_formats) == 1:
        category_by_date = dict(zip(_parse_dates(date_categories, category_formats[0]), date_categories, strict=True))
        candidates = [
            [category_by_date.get(timestamp) for timestamp in _parse_dates(cells, date_format)]
            for date_format in detect_date_formats(cells)
        ]
    if len(candidates) > 1:
        candidates = [matches for matches in candidates if None not in matches]
    return candidates[0] if len(candidates) == 1 else [None] * len(cells)


def parse_date_column(cells: pd.Series[Any], preferred_format: str, *, as_iso_text: bool) -> pd.Series[Any]:
    """Parse `cells` with `preferred_format` if it fits, and otherwise with the only format that does.

    Returns:
        ISO 8601 strings if `as_iso_text`, otherwise timestamps.

    Raises:
        InputError: No format fits, or several do.
    """
    distinct = [cell for cell in cells.unique() if not is_missing(cell)]
    dates = _try_parse_dates(distinct, preferred_format)
    if dates is None:
        date_formats = detect_date_formats(distinct)
        if len(date_formats) != 1:
            raise InputError(
                f"Column {cells.name!r} has {format_values(distinct, 3)}, which are not all dates in one unambiguous "
                "format. Write them as 2024-01-31."
            )
        dates = _parse_dates(distinct, date_formats[0])
    values = pd.Series(dates.astype(str) if as_iso_text else dates, pd.Index(distinct, dtype=object))
    return values.reindex(cells.astype(object)).set_axis(cells.index)


def _parse_dates(cells: Sequence[Any], date_format: str) -> pd.DatetimeIndex:
    return pd.to_datetime([str(cell).strip() for cell in cells], format=date_format)


def _try_parse_dates(cells: Sequence[Any], date_format: str) -> pd.DatetimeIndex | None:
    try:
        return _parse_dates(cells, date_format)
    except ValueError:
        return None
