"""Converting torch datasets, and pairs (X, y) with several inputs, to arrays, without importing torch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from modelassay.core.errors import InputError
from modelassay.data.item_structure import ItemField, ItemStructure, KeyPath, LoaderSettings, Padding
from modelassay.data.readers.collation import Collator, LongestItems
from modelassay.data.readers.torch_items import (
    DETERMINISM_CHECK_SIZE,
    FlatItem,
    are_items_equal,
    flatten_item,
    to_numpy,
)

__all__ = ["DatasetArrays", "is_dataset", "read_collated_loaders", "read_dataset", "to_numpy"]

_FULL_DATASET_SAMPLERS = ("SequentialSampler", "RandomSampler", "_InfiniteConstantSampler")
_MAX_FLOAT32_INTEGER = 2**24


@dataclass(frozen=True)
class DatasetArrays:
    """The inputs and the labels of a dataset, each stacked along the first axis.

    Several inputs are the columns of a table or, if `item_structure.is_mixed_matrix`, of a matrix.
    """

    features: NDArray[Any] | pd.DataFrame
    labels: NDArray[Any]
    item_structure: ItemStructure


def is_dataset(source: Any) -> bool:
    """Return whether `read_dataset` accepts `source`."""
    class_names = {base.__name__ for base in type(source).__mro__}
    return bool(class_names & {"Dataset", "DataLoader", DatasetArrays.__name__}) or _is_multi_input_pair(source)


def read_dataset(source: Any, role: str, label: str | None = None) -> DatasetArrays:
    """Read all records in their order, whether or not a loader shuffles them or drops its last batch.

    Args:
        source: A `Dataset`, a `DataLoader`, a pair (X, y) whose X is a tuple or a dict of arrays, or a result.
        role: The split's name in error messages, such as "members".
        label: The label's key in a dict item, or its index in a tuple.

    Raises:
        InputError: The loader selects a subset, or the items are not deterministic, labelled and of one shape.
    """
    source = read_collated_loaders({role: source}, label)[role]
    if isinstance(source, DatasetArrays):
        return source
    if _is_multi_input_pair(source):
        return _build_arrays(flatten_item(source, role, None), role)
    dataset, loader_settings = _unwrap_loader(source, role)
    records = [flatten_item(item, role, label) for item in _list_items(dataset, role)]
    arrays = _build_arrays(_stack_records(records, role), role, loader=loader_settings)
    _validate_dataset_determinism(dataset, records, lambda item: flatten_item(item, role, label), role)
    return arrays


def read_collated_loaders(sources: Mapping[str, Any], label: str | None) -> dict[str, Any]:
    """Return `sources`, by role, with each `DataLoader` that has a custom `collate_fn` replaced by its arrays.

    They are read together, since the sequences of all splits must be padded to one length.
    """
    collators: dict[str, tuple[Collator, LoaderSettings]] = {}
    longest_items: LongestItems = {}
    for key, source in sources.items():
        if _has_custom_collate_fn(source):
            role = key.replace("_", "-")
            dataset, settings = _unwrap_loader(source, role)
            assert settings
            collator = Collator(_list_items(dataset, role), source.collate_fn, role, label)
            _validate_dataset_determinism(dataset, collator.unpadded_records, collator.collate_record, role)
            collator.update_longest_items(longest_items)
            collators[key] = collator, settings
    results = dict(sources)
    for key, (collator, settings) in collators.items():
        records = collator.list_padded_records(longest_items)
        results[key] = _build_arrays(
            _stack_records(records, collator.role),
            collator.role,
            batch_axes=collator.batch_axes,
            padding=collator.find_padding(records, settings.batch_size),
            loader=settings,
        )
    return results


def _is_multi_input_pair(source: Any) -> bool:
    if not (isinstance(source, tuple | list) and len(source) == 2 and hasattr(source[1], "__len__")):
        return False
    inputs, record_count = source[0], len(source[1])
    if isinstance(inputs, tuple | list):  # a list with one array for each record is a single input
        return 0 < len(inputs) != record_count and all(
            getattr(array, "shape", ())[:1] == (record_count,) for array in inputs
        )
    return isinstance(inputs, Mapping) and bool(inputs)


def _has_custom_collate_fn(source: Any) -> bool:
    if getattr(source, "batch_sampler", None) is None:
        return False
    return getattr(source.collate_fn, "__module__", None) != "torch.utils.data._utils.collate"


def _unwrap_loader(source: Any, role: str) -> tuple[Any, LoaderSettings | None]:
    if not hasattr(source, "batch_sampler"):
        return source, None
    sampler_name = type(getattr(source.batch_sampler, "sampler", source.sampler)).__name__
    if sampler_name not in _FULL_DATASET_SAMPLERS:
        raise InputError(f"The DataLoader of the {role} has a sampler. Pass a Subset of exactly those records.")
    if source.batch_sampler is None:
        return source.dataset, None
    batch_size = source.batch_size or ceil(len(source.dataset) / len(source))
    is_shuffled = sampler_name == "RandomSampler" or source.batch_size is None
    return source.dataset, LoaderSettings(batch_size, is_shuffled, source.drop_last)


def _is_map_style(dataset: Any) -> bool:
    return not hasattr(dataset, "__iter__")


def _list_items(dataset: Any, role: str) -> list[Any]:
    items = [dataset[index] for index in range(len(dataset))] if _is_map_style(dataset) else list(dataset)
    if not items:
        raise InputError(f"The dataset of the {role} is empty.")
    return items


def _validate_dataset_determinism(
    dataset: Any, records: Sequence[FlatItem], convert_item: Callable[[Any], FlatItem], role: str
) -> None:
    if _is_map_style(dataset) and not all(
        are_items_equal(record, convert_item(dataset[index]))
        for index, record in enumerate(records[:DETERMINISM_CHECK_SIZE])
    ):
        raise InputError(
            f"The {role} change each time they are read. Pass them without random augmentation, "
            "and apply it in the training function or declare it, as in "
            "recipe={'epochs': 10, 'augmentation': ['flip', 'crop']}. For a fine-tuned model, add its base as 'start'."
        )


def _stack_records(records: Sequence[FlatItem], role: str) -> FlatItem:
    if len({tuple((path, array.shape) for path, array in record.items()) for record in records}) > 1:
        raise InputError(
            f"The items of the {role} differ in shape. Resize or pad them to one shape, "
            "or pass a DataLoader whose collate_fn pads them."
        )
    return {path: np.stack([record[path] for record in records]) for path in records[0]}


def _build_arrays(
    batch: FlatItem,
    role: str,
    *,
    batch_axes: Mapping[KeyPath, int] | None = None,
    padding: Padding | None = None,
    loader: LoaderSettings | None = None,
) -> DatasetArrays:
    """`batch` has all records along the first axis of each array."""
    *inputs, label = (
        ItemField(path, array.shape[1:], array.dtype, (batch_axes or {}).get(path, 0)) for path, array in batch.items()
    )
    structure, labels = (
        ItemStructure(inputs=tuple(inputs), label=label, padding=padding, loader=loader),
        batch[label.path],
    )
    if any(array.shape[:1] != labels.shape[:1] for array in batch.values()):
        raise InputError(f"The inputs and the labels of the {role} differ in length. Pass one row per record in each.")
    if len(inputs) == 1:
        return DatasetArrays(batch[inputs[0].path], labels, structure)
    blocks = {field: batch[field.path].reshape(len(labels), -1) for field in inputs}
    if structure.is_mixed_matrix:
        needs_float64 = any(
            block.dtype == np.float64 or (field.is_categorical and block.max() > _MAX_FLOAT32_INTEGER)
            for field, block in blocks.items()
        )
        matrix = np.concatenate(list(blocks.values()), axis=1, dtype=np.float64 if needs_float64 else np.float32)
        return DatasetArrays(matrix, labels, structure)
    frames = [
        pd.DataFrame(block.astype(np.int64) if field.is_categorical else block, columns=field.list_column_names())
        for field, block in blocks.items()
    ]
    return DatasetArrays(pd.concat(frames, axis=1), labels, structure)
