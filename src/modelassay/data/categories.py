"""Matching cells to the categories or classes that a model was trained on."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from modelassay.core.arrays import Ints
from modelassay.data.dates import match_dates
from modelassay.data.numbers import factorize_cells, is_missing, try_parse_number

UNSEEN = -1
"""The code of a cell that matches no category."""
MISSING = -2
"""The code of a missing value that matches no category."""


def match_categories(cells: pd.Series[Any], categories: Sequence[Any]) -> Ints:
    """Return each cell's index in `categories`, or `MISSING`, or `UNSEEN`.

    An exact match takes precedence, so `None`, `NA`, `?` and `007` keep their meaning for the model. A variant
    (letter case, spacing, `7` for `007`, another date format) matches only if it fits exactly one category.
    """
    lookups = {
        get_key: _build_lookup(categories, get_key) for get_key in (_format_value, normalize_text, _get_numeric_key)
    }

    def find_code(cell: Any) -> int:
        if not isinstance(cell, str) and pd.isna(cell):
            return MISSING
        for get_key, lookup in lookups.items():
            if (index := lookup.get(get_key(cell))) is not None:
                return index
        return MISSING if is_missing(cell) else UNSEEN

    cell_indices, distinct = factorize_cells(cells)
    codes = np.array([find_code(cell) for cell in distinct], dtype=np.int64)
    is_unseen, is_present = codes == UNSEEN, codes != MISSING
    if is_unseen.any():
        date_matches = np.array(match_dates(distinct[is_present].tolist(), categories), dtype=object)
        codes[is_unseen] = [
            UNSEEN if match is None else find_code(match) for match in date_matches[is_unseen[is_present]]
        ]
    return codes[cell_indices]


def get_canonical_values(cells: pd.Series[Any]) -> dict[str, str]:
    """Map each string in `cells` to the most frequent string that is equal to it after `normalize_text`."""
    canonical_by_key: dict[str, str] = {}
    texts = [cell for cell in cells.value_counts().index if isinstance(cell, str)]
    return {text: canonical_by_key.setdefault(normalize_text(text), text) for text in texts}


def normalize_text(value: Any) -> str:
    """Return `value` as case-folded NFKC text without extra whitespace, enclosing quotes or a final period."""
    words = unicodedata.normalize("NFKC", _format_value(value)).casefold().split()
    return " ".join(words).strip('"').removesuffix(".")


def _build_lookup(categories: Sequence[Any], get_key: Callable[[Any], Hashable]) -> dict[Hashable, int]:
    """Map each key that belongs to exactly one category to that category's index."""
    keys = [get_key(category) for category in categories]
    counts = Counter(keys)
    return {key: index for index, key in enumerate(keys) if key is not None and counts[key] == 1}


def _format_value(value: Any) -> str:
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else str(value)


def _get_numeric_key(value: Any) -> float | None:
    return None if is_missing(value) else try_parse_number(value)
