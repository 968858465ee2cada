"""Reading the categories and the classes that an ONNX graph lists."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx

from modelassay.models.outputs import Classes

_CATEGORY_ATTRIBUTES = ("cats_strings", "keys_strings")
_VALUE_PRESERVING_OPERATORS = {
    *("ArrayFeatureExtractor", "Concat", "Flatten", "Gather", "Identity"),
    *("Reshape", "Slice", "Split", "Squeeze", "Unsqueeze", "Where"),
}


def load_graph(model: Any) -> Any | None:
    """Return the graph of a file or a `ModelProto`; None for a session or an .ort file, which do not expose it."""
    if not isinstance(model, Path):
        return getattr(model, "graph", None)
    if model.suffix.lower() == ".ort":
        return None
    return onnx.load(model, "protobuf", load_external_data=False).graph


def find_input_categories(graph: Any) -> dict[str, tuple[str, ...]]:
    """Return, by input name, the categories of each input that only encoders consume.

    Inputs that are concatenated before their encoders get the categories of all of them.
    """
    consumers = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            consumers[name].append(node)
    return {
        graph_input.name: categories
        for graph_input in graph.input
        if (categories := _collect_categories(graph_input.name, consumers))
    }


def find_class_labels(graph: Any) -> Classes:
    """Return the labels of the last classifier or ZipMap node, or None."""
    for node in reversed(graph.node):
        for attribute in node.attribute:
            if attribute.name.startswith("classlabels_"):
                return (*(label.decode(errors="replace") for label in attribute.strings), *attribute.ints)
    return None


def _collect_categories(input_name: str, consumers: Mapping[str, list[Any]]) -> tuple[str, ...]:
    """Search breadth-first from the input. The result is empty if any other operator consumes its values."""
    tensor_names, categories = [input_name], list[str]()
    for tensor_name in tensor_names:
        for node in consumers.get(tensor_name, ()):
            attributes = [attribute for attribute in node.attribute if attribute.name in _CATEGORY_ATTRIBUTES]
            if node.op_type in _VALUE_PRESERVING_OPERATORS:
                tensor_names += [output for output in node.output if output not in tensor_names]
            elif values := [value for attribute in attributes for value in attribute.strings]:
                categories += [value.decode(errors="replace") for value in values]
            elif node.op_type != "Shape":
                return ()
    return tuple(dict.fromkeys(categories))
