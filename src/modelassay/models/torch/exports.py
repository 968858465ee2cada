"""Adapting the module of an exported program, whose graph fixes its mode and may limit its batch size."""

import sys
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.fx import GraphModule, Node

from modelassay.core.errors import InputError

_MODE_ARGUMENTS = ("train", "training", "use_input_stats", "dropout_p")


class BatchLimits(NamedTuple):
    """The minimum and the maximum number of records in one call of a module."""

    min_size: int = 1
    max_size: int = sys.maxsize


def get_batch_limits(module: nn.Module) -> BatchLimits:
    """Return the batch sizes that `module` accepts. It must not be a clone, which lacks the constraints."""
    if not (isinstance(module, GraphModule) and hasattr(module, "range_constraints")):
        return BatchLimits()
    examples = (node.meta.get("val") for node in module.graph.find_nodes(op="placeholder"))
    size: int | torch.SymInt = next(example for example in examples if isinstance(example, Tensor)).shape[0]
    if isinstance(size, int):
        return BatchLimits(size, size)
    bounds = vars(module)["range_constraints"][size.node.expr]
    return BatchLimits(max(1, int(bounds.lower)), int(min(bounds.upper, sys.maxsize)))


def set_evaluation_mode(module: nn.Module) -> None:
    """Put `module` in evaluation mode, also if it was exported, in which case `eval` raises an error.

    Raises:
        InputError: It was exported in training mode, with a random operation that has no evaluation mode.
    """
    for layer in module.modules():
        layer.training = False
    graph_modules = [layer for layer in module.modules() if isinstance(layer, GraphModule)]
    nodes = [node for layer in graph_modules for node in layer.graph.nodes if hasattr(node.target, "_schema")]
    changed_nodes = list(filter(_disable_training, nodes))
    if changed_nodes and (random_node := next(filter(_is_always_random, nodes), None)):
        raise InputError(
            f"The module was exported in training mode, and its operation {random_node.target} stays random. "
            "Call module.eval() before torch.export.export."
        )
    for layer in graph_modules:
        layer.recompile()


def _get_argument_indices(node: Node) -> dict[str, int]:
    return {argument.name: index for index, argument in enumerate(vars(node.target)["_schema"].arguments)}


def _disable_training(node: Node) -> bool:
    """Disable the node's dropout or batch statistics, and return whether they were enabled."""
    indices = _get_argument_indices(node)
    values = dict(zip(indices, node.args, strict=False)) | dict(node.kwargs)
    if "running_mean" in indices and values.get("running_mean") is None:
        return False  # without running statistics, it uses those of the batch in evaluation too
    enabled_names = [name for name in _MODE_ARGUMENTS if values.get(name)]
    for name in enabled_names:
        disabled = 0.0 if name == "dropout_p" else False
        if name in node.kwargs:
            node.update_kwarg(name, disabled)
        else:
            node.update_arg(indices[name], disabled)
    return bool(enabled_names)


def _is_always_random(node: Node) -> bool:
    is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
    return is_random and _get_argument_indices(node).keys().isdisjoint(_MODE_ARGUMENTS)
