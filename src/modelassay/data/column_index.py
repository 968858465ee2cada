"""Looking up a column by name, ignoring differences that `normalize_column_name` removes."""

from collections import defaultdict
from collections.abc import Iterable

from modelassay.core.column_names import normalize_column_name
from modelassay.core.errors import InputError, format_values


class ColumnIndex:
    """The column names of a source, indexed by their normalized form."""

    def __init__(self, names: Iterable[str], source: str) -> None:
        self._source = source
        self._names_by_key: defaultdict[str, list[str]] = defaultdict(list)
        for name in names:
            self._names_by_key[normalize_column_name(name)].append(name)

    def find_column(self, name: str) -> str | None:
        """Return the column that matches `name`, preferring an exact match, or None.

        Raises:
            InputError: Several columns match equally well.
        """
        candidates = self._names_by_key.get(normalize_column_name(name), [])
        matches = [candidate for candidate in candidates if candidate == name] or candidates
        if len(matches) > 1:
            raise InputError(f"{self._source} has more than one column {name!r}: {format_values(matches)}. Keep one.")
        return matches[0] if matches else None


def find_column_name(name: str, available_names: Iterable[str], source: str) -> str | None:
    """Return the entry of `available_names` that matches `name`, or None. `source` names them in an error."""
    return ColumnIndex(available_names, source).find_column(name)
