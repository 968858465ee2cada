"""A model's declared inputs, and converting records into them."""

from collections.abc import Mapping
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from modelassay.core.errors import InputError
from modelassay.data.records import Records
from modelassay.data.schema import Column, Schema
from modelassay.models.keras.backend import keras

_DEFAULT_INPUT_NAME = "input_layer"


def list_inputs(model: Any) -> list[Any]:
    """Return the model's symbolic input tensors; none for a subclassed model."""
    return list(getattr(model, "inputs", None) or ())


def infer_schema(model: Any) -> Schema:
    """Return one column for each input value. Several inputs take the columns with their names, or consecutive ones.

    Raises:
        InputError: The model has several inputs, and not all of them are rows of a fixed width.
    """
    inputs = list_inputs(model)
    widths = list(map(_get_row_width, inputs))
    if len(inputs) == 1 and inputs[0].dtype == "string" and widths == [1]:
        return Schema(layout="text")
    if len(inputs) < 2 and not (inputs and widths[0]):
        return Schema()
    if len(inputs) > 1 and (0 in widths or any(len(tensor.shape) > 2 for tensor in inputs)):
        raise InputError(
            "The Keras model has several inputs that are not all table columns. Pass a prediction function that "
            "splits one array into them, with a training function in --train (in Python, recipe=)."
        )
    columns = tuple(
        column
        for tensor, width in zip(inputs, widths, strict=True)
        for column in [Column(parse_mode="literal") if tensor.dtype == "string" else Column("number")] * width
    )
    if len(inputs) == 1 or len(columns) > len(inputs):
        return Schema(columns=columns, layout="array")
    names = sorted(model.input) if isinstance(model.input, Mapping) else [tensor.name for tensor in inputs]
    has_names = not any(name.startswith(_DEFAULT_INPUT_NAME) for name in names)
    return Schema(tuple(names) if has_names else None, columns, layout="frame" if has_names else "array")


def build_input_arrays(model: Any, records: Records) -> list[NDArray[Any]]:
    """Return one array for each of the model's inputs, in its shape and dtype."""
    features, inputs = records.to_model_input(), list_inputs(model)
    array = features.toarray() if records.spec.layout == "sparse" else np.asarray(features)
    if records.spec.layout == "image":
        array = array.reshape(len(array), *records.spec.shape)
    if not inputs:
        return [array if array.dtype.kind in "iu" else array.astype(keras.config.floatx())]
    if len(inputs) == 1:
        return [_convert_input(array, inputs[0])]
    offsets = list(accumulate(map(_get_row_width, inputs[:-1])))
    return list(map(_convert_input, np.split(array.reshape(len(array), -1), offsets, axis=1), inputs, strict=True))


def pack_inputs(model: Any, arrays: list[NDArray[Any]]) -> Any:
    """Return `arrays` in the structure that the model takes: one array, a list or a dict."""
    is_structured = len(arrays) > 1 or isinstance(getattr(model, "input", None), Mapping)
    return keras.tree.pack_sequence_as(model.input, arrays) if is_structured else arrays[0]


def _get_row_width(tensor: Any) -> int:
    """Return the number of values per record; 0 if it is dynamic."""
    return int(prod(size or 0 for size in tensor.shape[1:]))


def _convert_input(array: NDArray[Any], tensor: Any) -> NDArray[Any]:
    if tensor.dtype == "string":
        array = np.where(pd.isna(array), "", array).astype(str).astype(object)
    else:
        array = array.astype(tensor.dtype, copy=False)
    expected_shape = tuple(tensor.shape[1:])
    if not _get_row_width(tensor):
        return array
    actual_sizes, expected_sizes = (
        [size for size in shape if size != 1] for shape in (array.shape[1:], expected_shape)
    )
    if len(actual_sizes) > 1 and len(expected_sizes) > 1 and actual_sizes != expected_sizes:
        raise ValueError(f"it takes records of shape {expected_shape}, and these are {array.shape[1:]}")
    return array.reshape(len(array), *expected_shape)
