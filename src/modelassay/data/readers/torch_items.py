"""Converting a torch dataset's item, or a batch, to arrays, without importing torch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelassay.core.errors import InputError, format_values
from modelassay.data.item_structure import KeyPath

type FlatItem = dict[KeyPath, NDArray[Any]]
"""The arrays of an item: its inputs sorted by path, and then its label."""

DETERMINISM_CHECK_SIZE = 16
_LABEL_KEYS = ("label", "labels", "target", "targets", "y")


def to_numpy(value: Any) -> Any:
    """Convert a tensor to an array, with half precision widened to float32. Return any other value unchanged."""
    if not hasattr(value, "detach"):
        return value
    tensor = value.detach().cpu()
    return (tensor.float() if "float16" in str(tensor.dtype) else tensor).numpy()


def flatten_item(item: Any, role: str, label: str | None) -> FlatItem:
    """Return the arrays of `item`. Inputs that are not numeric, such as file names, are omitted unless all are.

    Args:
        item: A tuple or a dict, which may be nested.
        role: The split's name in error messages, such as "members".
        label: The label's key in a dict, or its index in a tuple. By default it is a usual key, or the last index.
    """
    children = _get_children(item)
    if len(children) < 2:
        raise InputError(f"Each item of the {role} must be a pair (input, label), or a longer tuple or a dict of them.")
    label_key = _find_label_key(list(children), role, label)
    label_value = children.pop(label_key)
    try:
        inputs = dict(sorted(_flatten_children(children, ()).items()))
        labels = np.asarray([to_numpy(part) for part in _get_children(label_value).values()] or to_numpy(label_value))
    except ValueError as error:
        raise InputError(f"An item of the {role} has lists of unequal length. Pad them to one shape.") from error
    numeric_inputs = {path: array for path, array in inputs.items() if array.dtype.kind in "fiub"}
    return (numeric_inputs or inputs) | {(label_key,): labels}


def are_items_equal(first: FlatItem, second: FlatItem) -> bool:
    """Return whether the items have the same arrays, up to the rounding errors of batched arithmetic."""
    return first.keys() == second.keys() and all(
        array.shape == other.shape
        and (
            np.allclose(array, other, atol=1e-6, equal_nan=True) if array.dtype.kind == "f" else (array == other).all()
        )
        for array, other in zip(first.values(), second.values(), strict=True)
    )


def _get_children(value: Any) -> dict[str | int, Any]:
    if isinstance(value, Mapping):
        return {str(key): child for key, child in value.items()}
    return dict(enumerate(value)) if isinstance(value, tuple | list) else {}


def _flatten_children(children: Mapping[str | int, Any], parent_path: KeyPath) -> FlatItem:
    arrays: FlatItem = {}
    for key, value in children.items():
        if _is_container(value):
            arrays |= _flatten_children(_get_children(value), (*parent_path, key))
        else:
            arrays[*parent_path, key] = np.asarray(to_numpy(value))
    return arrays


def _is_container(value: Any) -> bool:
    """A list or a tuple of plain numbers is one array."""
    if isinstance(value, tuple | list):
        return any(hasattr(child, "detach") or isinstance(child, np.ndarray) or _is_container(child) for child in value)
    return isinstance(value, Mapping)


def _find_label_key(keys: list[str | int], role: str, label: str | None) -> str | int:
    if isinstance(keys[0], int):
        return next((key for key in keys if str(key) == label), keys[-1])
    for key in (label,) if label else _LABEL_KEYS:
        if key in keys:
            return key
    raise InputError(f"The items of the {role} have the keys {format_values(keys)}. Set label to the label's key.")
