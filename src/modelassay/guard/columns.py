"""Matching the columns of request rows to the features of a profile."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from modelassay.core.column_names import normalize_column_name
from modelassay.core.errors import InputError, format_values
from modelassay.guard.profile import FeatureValue, Profile
from modelassay.guard.rows import Row


class ColumnMismatchError(InputError):
    """The monitor cannot read a request's rows. The message names columns of the profile, and never a value."""


def match_columns(expected_names: Sequence[str], actual_names: Iterable[Any]) -> dict[str, Any]:
    """Map each expected name to the actual name that equals it, exactly or after normalization.

    Raises:
        ColumnMismatchError: Two actual names match, so the model might read the column that the monitor does not.
    """
    distinct_names = set(actual_names)
    inexact_names = defaultdict(list)
    for name in distinct_names.difference(expected_names):
        inexact_names[normalize_column_name(name)].append(name)
    matches = {}
    for name in expected_names:
        candidates = inexact_names.get(normalize_column_name(name), [])
        if name in distinct_names:
            candidates = [name, *candidates]
        if len(candidates) > 1:
            raise ColumnMismatchError(f"More than one column matches {name!r}. Send it once.")
        if candidates:
            matches[name] = candidates[0]
    return matches


class ColumnMatcher:
    """Reads rows in the order of the profile's features.

    Args:
        profile: The profile whose features are read.
        positional_names: The column of each cell in a row that is a list. Default: the profile's features.
    """

    def __init__(self, profile: Profile, positional_names: Sequence[str] | None = None) -> None:
        self._profile = profile
        self._positional_names = tuple(positional_names or profile.feature_names)
        self._required_features = [feature for feature in profile.features if feature.is_required]
        self._match_names = lru_cache(maxsize=8)(lambda names: match_columns(profile.feature_names, names))

    def get_values(self, row: Row) -> list[FeatureValue]:
        """Return one normalized value per feature; None where the row has no such column."""
        cells = self._get_cells(row)
        return [feature.normalize_value(cells.get(feature.name)) for feature in self._profile.features]

    def validate_rows(self, rows: Sequence[Row]) -> None:
        """Raise ColumnMismatchError unless some row matches: the others may be metadata that was counted as rows."""
        mismatches = (self._find_mismatch(row) for row in rows if not (isinstance(row, Mapping) and not row))
        if (first_mismatch := next(mismatches, None)) and all(mismatches):
            raise ColumnMismatchError(f"The rows do not match the columns of the guard's profile: {first_mismatch}")

    def _get_cells(self, row: Any) -> dict[str, Any]:
        if not isinstance(row, Mapping):
            row = dict(zip(self._positional_names, _convert_to_list(row), strict=False))
        return {name: row[key] for name, key in self._match_names(tuple(row)).items()}

    def _find_mismatch(self, row: Row) -> str | None:
        """Return why `row` does not match the profile, or None if it does."""
        cells, required_features = self._get_cells(row), self._required_features
        if isinstance(row, Mapping):
            missing_names = [feature.name for feature in required_features if feature.name not in cells]
            may_be_renamed = bool(missing_names) and len(row) > len(cells)
            if not cells or may_be_renamed or 2 * len(missing_names) > len(required_features):
                missing_names = missing_names or self._profile.feature_names
                return f"they lack {format_values(missing_names)}. Send null for a missing value."
        elif (cell_count := len(_convert_to_list(row))) != len(self._positional_names):
            names = self._positional_names
            return f"they have {cell_count} values, not {len(names)}. Send {format_values(names)}, in that order."
        numeric_names = [feature.name for feature in required_features if feature.levels is None]
        invalid_names = [name for name in numeric_names if not _is_number_or_missing(cells.get(name))]
        if 2 * len(invalid_names) > len(numeric_names):
            return f"{format_values(invalid_names)} must be numbers. Check the order of the columns."
        return None


def _convert_to_list(row: Any) -> Sequence[Any]:
    cells = row.tolist() if hasattr(row, "tolist") else row
    return cells if isinstance(cells, list | tuple) else [cells]


def _is_number_or_missing(cell: Any) -> bool:
    if not isinstance(cell, str):
        return not isinstance(cell, list | dict)
    try:
        float(cell or "nan")
    except ValueError:
        return False
    return True
