"""The structure of a torch dataset's items, whose inputs are stored flattened and concatenated in one row."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import prod
from typing import Any, NamedTuple

import numpy as np

from modelassay.core.arrays import Bools

type KeyPath = tuple[str | int, ...]
"""The dict keys and tuple indices that lead from an item to one of its values."""


class Padding(NamedTuple):
    """How a `collate_fn` pads a sequence to the longest of its batch."""

    value: float
    is_left: bool
    typical_length: int
    """The median length of a padded batch."""


class LoaderSettings(NamedTuple):
    """The batching of a `DataLoader`."""

    batch_size: int
    shuffle: bool
    drop_last: bool


@dataclass(frozen=True)
class ItemField:
    """One array of an item. `shape` is that of one record, and `batch_axis` is where a batch stacks the records."""

    path: KeyPath
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    batch_axis: int = 0

    @property
    def is_categorical(self) -> bool:
        """Whether it holds indices, lengths or a mask, which cannot be interpolated. Unsigned integers are pixels."""
        return self.dtype.kind in "ib"

    def list_column_names(self) -> list[str]:
        """Return one name for each value, such as `age` for a scalar, or `input0[3]` for a tuple's first vector."""
        name = ".".join(key if isinstance(key, str) else f"input{key}" for key in self.path)
        return [f"{name}[{index}]" for index in range(prod(self.shape))] if self.shape else [name]


@dataclass(frozen=True, kw_only=True)
class ItemStructure:
    """What is needed to rebuild a module's arguments, or a dataset's items, from rows.

    Attributes:
        inputs: The fields in the order of their columns.
        label: The label's field.
        padding: Set if the only input is a padded sequence, so that the module has no mask to ignore the padding.
        loader: Set if the records were given as a `DataLoader`.
    """

    inputs: tuple[ItemField, ...]
    label: ItemField
    padding: Padding | None = None
    loader: LoaderSettings | None = None

    @property
    def is_plain(self) -> bool:
        """Whether the items are pairs of one array and a label, which batches only stack."""
        first = self.inputs[0]
        return len(self.inputs) == 1 and first.path in ((0,), (1,)) and not (first.batch_axis or self.padding)

    @property
    def is_mixed_matrix(self) -> bool:
        """Whether there are several inputs, of which one is multidimensional, and so too wide for a table."""
        return len(self.inputs) > 1 and any(len(field.shape) > 1 for field in self.inputs)

    def get_column_slices(self) -> dict[ItemField, slice]:
        """Return the columns that each input occupies in a row."""
        offsets = accumulate((prod(field.shape) for field in self.inputs), initial=0)
        return {field: slice(*bounds) for field, bounds in zip(self.inputs, pairwise(offsets), strict=True)}

    def build_categorical_mask(self) -> Bools:
        """Return, for each column of a row, whether its input is categorical."""
        return np.repeat([field.is_categorical for field in self.inputs], [prod(field.shape) for field in self.inputs])

    def list_categorical_columns(self) -> list[str]:
        """Return the names of the columns of the categorical inputs. Only a table of several inputs has these names."""
        return [name for field in self.inputs if field.is_categorical for name in field.list_column_names()]


def build_tree(values: Mapping[KeyPath, Any]) -> Any:
    """Return the nested tuples and dicts that have each of `values` at its path."""
    if () in values:
        return values[()]
    children = {
        key: build_tree({path[1:]: value for path, value in values.items() if path[0] == key})
        for key in sorted({path[0] for path in values})
    }
    return children if isinstance(next(iter(children)), str) else tuple(children.values())
