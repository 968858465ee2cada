"""Applying a `DataLoader`'s `collate_fn` to each record separately, so that no record depends on its batch."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from modelassay.core.errors import InputError, format_exception
from modelassay.data.item_structure import KeyPath, Padding
from modelassay.data.readers.torch_items import DETERMINISM_CHECK_SIZE, FlatItem, are_items_equal, flatten_item


class LongestItem(NamedTuple):
    """The dataset item whose array is the longest along one axis, and that length."""

    length: int
    item: Any


type LongestItems = dict[tuple[KeyPath, int], LongestItem]
"""By the array's path and the axis."""


class Collator:
    """Converts a dataset's `items` into records with `collate_fn`. `role` and `label` are as in `flatten_item`."""

    def __init__(self, items: Sequence[Any], collate_fn: Callable[[Any], Any], role: str, label: str | None) -> None:
        self._items, self._collate_fn, self.role, self._label = items, collate_fn, role, label

    @cached_property
    def batch_axes(self) -> dict[KeyPath, int]:
        """The axis along which a batch stacks the records of each array; it is 1 for `pad_sequence` by default."""
        pair, triple = (self._collate_items([self._items[0]] * count) for count in (2, 3))
        axes = {}
        for path, array in pair.items():
            sizes = list(zip(array.shape, triple[path].shape, strict=True))
            if (2, 3) not in sizes:
                raise InputError(
                    f"In a batch of the {self.role}, the value at {list(path)} has no axis with one entry per record, "
                    "as with offsets or packed sequences. Return padded tensors from collate_fn, and convert them "
                    "inside the module."
                )
            axes[path] = sizes.index((2, 3))
        return axes

    @cached_property
    def unpadded_records(self) -> list[FlatItem]:
        """Each record as it is in a batch of its own copies."""
        return [self.collate_record(item) for item in self._items]

    def update_longest_items(self, longest_items: LongestItems) -> None:
        """Add the items that are longer than those in `longest_items`."""
        for item, record in zip(self._items, self.unpadded_records, strict=True):
            for path, array in record.items():
                for axis, length in enumerate(array.shape):
                    if (path, axis) not in longest_items or length > longest_items[path, axis].length:
                        longest_items[path, axis] = LongestItem(length, item)

    def list_padded_records(self, longest_items: LongestItems) -> list[FlatItem]:
        """Return each record as it is in a batch with `longest_items`; raise InputError if other items affect it."""
        records = []
        for index, (item, record) in enumerate(zip(self._items, self.unpadded_records, strict=True)):
            longer_items = [
                longest.item
                for path, array in record.items()
                for axis, length in enumerate(array.shape)
                if (longest := longest_items[path, axis]).length > length
            ]
            records.append(self.collate_record(item, longer_items) if longer_items else record)
            if index < DETERMINISM_CHECK_SIZE:
                self._validate_independence(item, records[-1], [self._items[index - 1], *longer_items])
        return records

    def find_padding(self, padded_records: Sequence[FlatItem], batch_size: int) -> Padding | None:
        """Return the padding if the only input is a sequence that is padded with a constant at one end."""
        if len(self.batch_axes) != 2:
            return None
        path = next(iter(self.batch_axes))
        sequences = [np.atleast_1d(record[path]) for record in self.unpadded_records]
        lengths = [len(sequence) for sequence in sequences]
        index = int(np.argmin([length or np.inf for length in lengths]))
        shortest, padded = sequences[index], np.atleast_1d(padded_records[index][path])
        is_left = not np.array_equal(padded[: len(shortest)], shortest)
        values = np.unique(padded[: len(padded) - len(shortest)] if is_left else padded[len(shortest) :])
        if len(values) != 1:
            return None
        return Padding(values.item(), is_left, int(np.quantile(lengths, 0.5 ** (1 / batch_size), method="higher")))

    def collate_record(self, item: Any, other_items: Sequence[Any] = ()) -> FlatItem:
        """Return the record for `item` in a batch with `other_items`."""
        # Its copies are the majority, so one is in the middle even if the batch is sorted. There are at least two,
        # since `squeeze` would remove the axis of a batch of one.
        copy_count = max(2, len(other_items) + 1)
        batch = self._collate_items([*[item] * copy_count, *other_items])
        return {path: np.asarray(batch[path].take(len(other_items), axis)) for path, axis in self.batch_axes.items()}

    def _validate_independence(self, item: Any, record: FlatItem, other_items: Sequence[Any]) -> None:
        # A sort by length may put any item of the same length in the middle, so every index is accepted.
        batch = self._collate_items([item, *other_items])
        candidates = (
            {path: np.asarray(batch[path].take(index, axis)) for path, axis in self.batch_axes.items()}
            for index in range(len(other_items) + 1)
        )
        if not any(are_items_equal(record, candidate) for candidate in candidates):
            raise InputError(
                f"The collate_fn of the {self.role} makes a record depend on the others in its batch, as mixup and "
                "batch statistics do. Pass a DataLoader that converts the records as they are for prediction."
            )

    def _collate_items(self, items: list[Any]) -> FlatItem:
        try:
            # Some collators modify the dicts that they receive.
            batch = self._collate_fn([dict(item) if isinstance(item, dict) else item for item in items])
        except Exception as error:  # the user's function may raise anything
            raise InputError(
                f"The collate_fn of the {self.role} failed on a batch of {len(items)} ({format_exception(error)}). "
                "Pass a Dataset whose items are the module's inputs and the label."
            ) from error
        return flatten_item(batch, self.role, self._label)
