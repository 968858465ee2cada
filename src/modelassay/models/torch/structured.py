"""Calling a module with the arguments that its dataset's items hold, rebuilt from flat rows."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any, override

import numpy as np
import torch
from torch import Tensor, nn

from modelassay.core.errors import InputError, format_exception, format_values
from modelassay.data.item_structure import ItemStructure, KeyPath, Padding, build_tree
from modelassay.data.records import Records
from modelassay.models.torch.tensors import RecordEncoder, get_float_dtype, select_record_outputs

type _Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class StructuredModule(nn.Module):
    """A `RecordEncoder` that takes one row per record, and calls `module` with the inputs in `structure`."""

    def __init__(self, module: nn.Module, structure: ItemStructure) -> None:
        super().__init__()
        self.network, self.structure = module, structure
        self.training = module.training

    @override
    def extra_repr(self) -> str:
        return f"{self.structure.inputs}, {self.structure.padding}"

    def encode_records(self, records: Records) -> Tensor:
        """Return the rows in one dtype that holds all inputs exactly."""
        rows = np.asarray(records.to_model_input()).reshape(len(records), -1)
        has_only_indices = all(field.is_categorical for field in self.structure.inputs)
        dtype = np.int64 if has_only_indices else np.result_type(rows.dtype, np.float32)
        return torch.from_numpy(np.ascontiguousarray(rows, dtype))

    def forward(self, rows: Tensor) -> list[Tensor]:
        """Return the module's outputs. A padded sequence without a mask is padded as it was in training.

        That is to the longest of the batch. In evaluation it is to the typical length of such a batch, so that a
        prediction does not depend on the other records.
        """
        tensors, padding = split_rows(rows, self.structure, get_float_dtype(self.network)), self.structure.padding
        if padding is None or self.training:
            return self._compute_outputs(format_batch(tensors, self.structure), len(rows))
        [(path, sequences)] = tensors.items()
        lengths = _compute_lengths(sequences, padding).clamp_min(padding.typical_length)
        groups = [
            self._compute_outputs(format_batch({path: group}, self.structure, padding.typical_length), len(group))
            for group in (sequences[lengths == length] for length in lengths.unique())
        ]
        order = lengths.argsort(stable=True).argsort()
        return [_concatenate_outputs(parts)[order] for parts in zip(*groups, strict=True)]

    def _compute_outputs(self, batch: dict[KeyPath, Tensor], record_count: int) -> list[Tensor]:
        errors = []
        for arguments, keywords in _iter_arguments(inspect.signature(self.network.forward), build_input_tree(batch)):
            try:
                return select_record_outputs(self.network(*arguments, **keywords), record_count)
            except Exception as error:  # the user's module may raise anything
                errors.append(error)
        names = [".".join(map(str, field.path)) for field in self.structure.inputs]
        cause = format_exception(errors[0]) if errors else f"it takes {inspect.signature(self.network.forward)}"
        raise InputError(
            f"The module cannot predict on the items' inputs at {format_values(names)}, with the label at "
            f"{self.structure.label.path[0]!r} ({cause}). Pass items that match the parameters of its forward method. "
            "If the label is another value, set label to its key or its index."
        )


def bind_item_structure(module: nn.Module, structure: ItemStructure | None) -> nn.Module:
    """Return the module that takes the rows of records with `structure`. It shares its weights with `module`."""
    if structure is None or structure.is_plain or isinstance(module, RecordEncoder):
        return module
    return StructuredModule(module, structure)


def split_rows(rows: Tensor, structure: ItemStructure, float_dtype: torch.dtype) -> dict[KeyPath, Tensor]:
    """Return each input by its path, with the records along its first axis, in `float_dtype` unless categorical."""
    tensors = {}
    for field, columns in structure.get_column_slices().items():
        values = rows[:, columns].reshape(len(rows), *field.shape)
        if field.is_categorical and values.is_floating_point():
            values = values.round()  # an attack may have perturbed it
        tensors[field.path] = values.to(getattr(torch, field.dtype.name) if field.is_categorical else float_dtype)
    return tensors


def format_batch(
    tensors: dict[KeyPath, Tensor], structure: ItemStructure, min_length: int = 1
) -> dict[KeyPath, Tensor]:
    """Return `tensors` as `collate_fn` does: with their batch axes, and padded to `min_length` or the longest."""
    batch = dict(tensors)
    for field in structure.inputs:
        values = tensors[field.path]
        if padding := structure.padding:
            length = max(min_length, int(_compute_lengths(values, padding).max()))
            values = values[:, -length:] if padding.is_left else values[:, :length]
        batch[field.path] = values.movedim(0, field.batch_axis).contiguous()
    return batch


def build_input_tree(tensors: dict[KeyPath, Tensor]) -> Any:
    """Return the batch without its label: one tensor, or a tuple or a dict of them."""
    tree = build_tree(tensors)
    return tree[0] if isinstance(tree, tuple) and len(tree) == 1 else tree


def _concatenate_outputs(parts: Sequence[Tensor]) -> Tensor:
    """An output with values for each position, such as attention weights, is padded with zeros."""
    matrices = [part.reshape(len(part), -1) for part in parts]
    width = max(matrix.shape[1] for matrix in matrices)
    return torch.cat([nn.functional.pad(matrix, (0, width - matrix.shape[1])) for matrix in matrices])


def _compute_lengths(sequences: Tensor, padding: Padding) -> Tensor:
    is_content = (sequences != padding.value).reshape(*sequences.shape[:2], -1).any(dim=2)
    counts = torch.arange(1, is_content.shape[1] + 1, device=sequences.device)
    return (is_content * (counts.flip(0) if padding.is_left else counts)).amax(dim=1)


def _iter_arguments(signature: inspect.Signature, inputs: Any) -> Iterator[_Arguments]:
    """Yield the ways of passing `inputs` that `signature` accepts: unpacked, whole, or as a dict's only value."""
    candidates: list[_Arguments] = [((inputs,), {})]
    if isinstance(inputs, tuple):
        candidates.insert(0, (inputs, {}))
    elif isinstance(inputs, dict):
        takes_any_keyword = any(item.kind is item.VAR_KEYWORD for item in signature.parameters.values())
        keywords = {name: value for name, value in inputs.items() if takes_any_keyword or name in signature.parameters}
        candidates.insert(0, ((), keywords))
        if len(inputs) == 1:
            candidates.insert(1, (tuple(inputs.values()), {}))
    for arguments, keywords in candidates:
        try:
            signature.bind(*arguments, **keywords)
        except TypeError:
            continue
        yield arguments, keywords
