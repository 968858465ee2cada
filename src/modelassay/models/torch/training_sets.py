"""The arguments of a user's training function, in the form in which the records were given."""

import inspect
from collections.abc import Callable
from functools import partial, reduce
from operator import getitem
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, StackDataset, TensorDataset, default_collate

from modelassay.data.item_structure import ItemStructure, KeyPath, build_tree
from modelassay.data.records import Records
from modelassay.models.torch.structured import (
    StructuredModule,
    bind_item_structure,
    build_input_tree,
    format_batch,
    split_rows,
)
from modelassay.models.torch.tensors import build_input_tensor, build_label_tensor, get_float_dtype


def build_training_arguments(
    module: nn.Module, train: Callable[..., Any], records: Records, *, restores_format: bool = True
) -> tuple[Any, ...]:
    """Return a `Dataset` or a `DataLoader` if `train` has one required parameter, else the inputs and the labels.

    Args:
        module: The audited module, whose weights determine the dtype.
        train: The user's function.
        records: The training set.
        restores_format: If false, the labels are those of `build_label_tensor`, and no `DataLoader` is returned.
    """
    parameters = inspect.signature(train).parameters
    names = [name for name, item in parameters.items() if item.default is item.empty and name != "sample_weight"]
    structure, labels = records.spec.item_structure, build_label_tensor(records)
    if restores_format and (one_hot_classes := records.spec.source_format.one_hot_classes):
        labels = nn.functional.one_hot(labels, len(one_hot_classes)).to(get_float_dtype(module))
    module = bind_item_structure(module, structure)
    rows = build_input_tensor(records, module)
    if len(names) != 1:
        if not isinstance(module, StructuredModule):
            return rows, labels
        inputs = build_input_tree(_split_records(module, rows))
        return (*inputs, labels) if len(names) > 2 and isinstance(inputs, tuple) else (inputs, labels)
    if structure is None:
        return (TensorDataset(rows, labels),)

    if restores_format:
        labels = _restore_label_format(labels, structure)
    if isinstance(module, StructuredModule):
        tensors, collate_fn = _split_records(module, rows), partial(_collate_items, structure)
    else:
        tensors, collate_fn = {structure.inputs[0].path: rows}, None
    dataset = _build_dataset(build_tree(tensors | {structure.label.path: labels}))
    if structure.loader is None or not restores_format:
        return (dataset,)
    return (DataLoader(dataset, collate_fn=collate_fn, **structure.loader._asdict()),)


def _split_records(module: StructuredModule, rows: Tensor) -> dict[KeyPath, Tensor]:
    return split_rows(rows, module.structure, get_float_dtype(module))


def _restore_label_format(labels: Tensor, structure: ItemStructure) -> Tensor:
    """Return `labels` in the shape and the dtype of the items' labels."""
    field = structure.label
    if field.dtype.kind not in "fi":
        return labels
    return labels.reshape(len(labels), *field.shape).to(getattr(torch, field.dtype.name))


def _build_dataset(tree: Any) -> Any:
    """Return the dataset whose items have the structure of `tree`, with one row of each of its tensors."""
    if isinstance(tree, Tensor):
        return tree  # a tensor is a sequence of its rows
    if isinstance(tree, dict):
        return StackDataset(**{name: _build_dataset(child) for name, child in tree.items()})
    if all(isinstance(child, Tensor) for child in tree):
        return TensorDataset(*tree)
    return StackDataset(*map(_build_dataset, tree))


def _collate_items(structure: ItemStructure, items: list[Any]) -> Any:
    """Return the batch as the user's `collate_fn` did."""
    batch = default_collate(items)
    tensors = {field.path: reduce(getitem, field.path, batch) for field in (*structure.inputs, structure.label)}
    return build_tree(format_batch(tensors, structure))
