"""Encoding rows as the input tensors of the Open Inference Protocol (KServe v2)."""

from contextlib import suppress
from dataclasses import dataclass, field
from math import prod
from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from modelassay.core.errors import InputError, format_values


class TensorMetadata(BaseModel):
    """The declaration of a model's input or output."""

    name: str
    datatype: str = ""
    shape: list[int] = [-1]
    """-1 is a dimension of any size."""
    parameters: dict[str, Any] | None = None

    @property
    def is_float(self) -> bool:
        """Whether the datatype is floating-point or undeclared."""
        return not self.datatype.startswith(("INT", "UINT", "BOOL", "BYTES"))


@dataclass(frozen=True)
class InputLayout:
    """How rows map to a model's inputs.

    Args:
        inputs: The tensors of a request.
        columns: The key or index in a row of each input's value; None if the only input takes whole rows.
        is_batched: Whether the first dimension of each input counts rows.
    """

    inputs: list[TensorMetadata]
    columns: list[Any] | None = None
    is_batched: bool = True
    _numeric_inputs: set[str] = field(default_factory=set)
    """The inputs that have held a number. A batch of only missing values does not show an input's type."""

    @classmethod
    def resolve_inputs(cls, inputs: list[TensorMetadata], row: Any, *, is_strict: bool) -> Self:
        """Match a model's declared inputs to the columns of a record.

        Args:
            inputs: The declared inputs; empty if the server has no metadata.
            row: A sample record.
            is_strict: Whether the server validates requests against its declared shapes.

        Raises:
            InputError: The record lacks an input's column, or has the wrong number of values.
        """
        if not inputs:
            names = list(row) if isinstance(row, dict) else None
            return cls([TensorMetadata(name=str(name)) for name in names or ["input-0"]], names)
        if isinstance(row, dict):
            names_by_key = {str(name).casefold(): name for name in row} | {str(name): name for name in row}
            columns = [names_by_key.get(tensor.name, names_by_key.get(tensor.name.casefold())) for tensor in inputs]
        else:
            is_split = len(inputs) > 1 and isinstance(row, list) and len(row) == len(inputs)
            columns = list(range(len(inputs))) if is_split else [None] * len(inputs)
        takes_whole_rows = len(inputs) == 1 and prod(inputs[0].shape[1:]) != 1  # even if a column has the input's name
        if None not in columns and not takes_whole_rows:
            return cls(inputs, columns)
        if len(inputs) > 1:
            missing_names = [tensor.name for tensor, column in zip(inputs, columns, strict=True) if column is None]
            raise InputError(
                f"The records have no column for the model's input {format_values(missing_names)}. Add or rename it."
            )
        (tensor,) = inputs
        width = _stack_rows([row]).size
        if width > 1 and tensor.shape == [width] and not is_strict:
            return cls([tensor.model_copy(update={"shape": [-1, width]})])
        if len(tensor.shape) < 2 or -1 in tensor.shape[1:] or prod(tensor.shape[1:]) == width:
            return cls(inputs, is_batched=width == 1 or tensor.shape != [width])
        if prod(tensor.shape) == width:
            return cls(inputs, is_batched=False)
        if not is_strict:
            return cls([tensor.model_copy(update={"shape": [-1]})])
        raise InputError(
            f"The model's input {tensor.name!r} has the shape {tensor.shape}, but a record has {width} values. "
            "List the model's columns, in its order, under `features`."
        )

    @property
    def fixed_batch_size(self) -> int | None:
        """The number of rows that every request must have; None for any number."""
        size = next(iter(self.inputs[0].shape), 1) if self.is_batched else 1
        return size if size > 0 else None

    def build_request(self, rows: list[Any]) -> dict[str, Any]:
        """Build the body of an inference request for `rows`."""
        if self.columns is None:
            return {"inputs": [self._build_tensor(self.inputs[0], _stack_rows(rows))]}
        tensors = [
            self._build_tensor(tensor, np.array([row[column] for row in rows], dtype=object))
            for tensor, column in zip(self.inputs, self.columns, strict=True)
        ]
        return {"parameters": {"content_type": "pd"}, "inputs": tensors}  # MLServer then builds a DataFrame

    def _build_tensor(self, tensor: TensorMetadata, values: np.ndarray) -> dict[str, Any]:
        shape = list(values.shape)
        if not self.is_batched:
            shape = tensor.shape
        elif len(tensor.shape) > 1 and tensor.shape[1:].count(-1) < 2:
            with suppress(ValueError):
                shape = list(values.reshape(len(values), *tensor.shape[1:]).shape)
        data = values.ravel().tolist()
        if any(isinstance(value, int | float) for value in data):
            self._numeric_inputs.add(tensor.name)
        datatype, data = _convert_values(data, tensor.datatype, is_numeric=tensor.name in self._numeric_inputs)
        is_text = datatype == "BYTES" and not (tensor.parameters or {}).get("content_type")
        parameters = {"parameters": {"content_type": "str"}} if is_text else {}
        return {"name": tensor.name, "shape": shape, "datatype": datatype, "data": data, **parameters}


def _stack_rows(rows: list[Any]) -> np.ndarray:
    return np.array([list(row.values()) if isinstance(row, dict) else row for row in rows], dtype=object)


def _convert_values(values: list[Any], datatype: str, *, is_numeric: bool) -> tuple[str, list[Any]]:
    """Use the declared `datatype` unless it would change a value; the server then accepts or rejects the true type."""
    with suppress(TypeError, ValueError, OverflowError):
        if datatype == "BYTES":
            return datatype, [value if value is None else str(value) for value in values]
        if datatype.startswith(("FP", "BF")):
            return datatype, [value if value is None else float(value) for value in values]
        if datatype.startswith(("INT", "UINT", "BOOL")):
            integers = np.array([int(value) for value in values], dtype=datatype.lower()).tolist()
            if all(float(new) == float(old) for new, old in zip(integers, values, strict=True)):
                return datatype, integers
    types = {type(value) for value in values}
    if str in types or not (is_numeric or datatype):
        return "BYTES", values
    return "BOOL" if types == {bool} else "INT64" if types == {int} else "FP64", values
