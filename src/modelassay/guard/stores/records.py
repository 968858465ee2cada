"""Dataclasses that are persisted as JSON objects, under keys that are independent of their field names."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, Self


@dataclass
class StoredRecord:
    """The base of persisted dataclasses. Each field declares its JSON key as `metadata={"key": ...}`.

    Deployed stores contain these keys, so a field may be renamed but its key must not change.
    """

    @classmethod
    def from_stored(cls, values: Mapping[str, Any]) -> Self:
        """Build a record from values by storage key. A field whose key is missing gets its default."""
        field_names = cls._map_keys_to_fields()
        return cls(**{field_names[key]: value for key, value in values.items()})

    def to_stored(self) -> dict[str, Any]:
        """Return the values by storage key, in field order."""
        return {key: getattr(self, name) for key, name in self._map_keys_to_fields().items()}

    @classmethod
    @cache
    def _map_keys_to_fields(cls) -> dict[str, str]:
        return {field.metadata["key"]: field.name for field in fields(cls)}
