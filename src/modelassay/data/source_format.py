"""The types in which the user gave the records, so that a training function can receive the same types."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, cast

type Container = Literal["numpy", "list", "pandas", "polars", "pyarrow", "datasets"]
"""The library of a table or a column. Other arrays and matrices count as `numpy`."""

_TABLE_LIBRARIES = ("pandas", "polars", "pyarrow", "datasets")


@dataclass(frozen=True, kw_only=True)
class SourceFormat:
    """The form of the members' source.

    Attributes:
        is_table: True for one table that includes the label, and False for a pair (X, y).
        container: The type of the table or of X; None for a file, whose features have the model's layout.
        label_container: The type of y, or of the table.
        column_types: The library's type for each column of the table or of X, in the source's order.
        index_names: The columns that were a pandas index.
        label_names: The names of the label columns; empty for a y without names.
        label_dtype: The dtype of y, or of the label columns; None for cells that were parsed from text.
        original_labels: The source's value for each class, if `label_values` recodes them.
        one_hot_classes: For one-hot labels, the class of each column.
        weight_name: The sample weight column.
    """

    is_table: bool = False
    container: Container | None = None
    label_container: Container = "numpy"
    column_types: Mapping[str, Any] = field(default_factory=dict)
    index_names: tuple[str, ...] = ()
    label_names: tuple[str, ...] = ()
    label_dtype: Any = None
    original_labels: tuple[Any, ...] = ()
    one_hot_classes: tuple[Any, ...] = ()
    weight_name: str | None = None


def detect_container(value: Any) -> Container:
    """Return the library of `value`, or of a base of its class, without importing any."""
    if isinstance(value, list | tuple):
        return "list"
    libraries = (base.__module__.partition(".")[0] for base in type(value).__mro__)
    return cast("Container", next((name for name in libraries if name in _TABLE_LIBRARIES), "numpy"))
