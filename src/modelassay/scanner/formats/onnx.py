"""ONNX models. The field numbers are those of onnx.proto."""

import re
from dataclasses import dataclass, field
from itertools import islice

from modelassay.scanner.blob import Blob, FormatError, TruncatedError, require_format
from modelassay.scanner.formats.protobuf import Field, iter_fields, iter_message_fields
from modelassay.scanner.readers import CORRUPT_MODEL_WARNING, ParsedModel, ShardSpec, Signature, count_elements

_MODEL_IR_VERSION, _MODEL_GRAPH = 1, 7
_GRAPH_NODE, _GRAPH_INITIALIZER = 1, 5
_NODE_OUTPUT, _NODE_OP_TYPE, _NODE_ATTRIBUTE = 2, 4, 5
_ATTRIBUTE_TENSOR, _ATTRIBUTE_GRAPH = 5, 6
_TENSOR_DIMS, _TENSOR_EXTERNAL_DATA = 1, 13
_ENTRY_KEY, _ENTRY_VALUE = 1, 2

_OPERATOR_NAME = re.compile(rb"[A-Za-z_][\w.:<>-]*")
_MAX_GRAPH_DEPTH = 32
_MAGICS = tuple(bytes([8, version, next_key]) for version in range(1, 21) for next_key in b"\x12\x1a\x22\x28\x3a")


@dataclass
class _GraphSummary:
    node_count: int = 0
    tensor_count: int = 0
    parameter_count: int = 0
    external_paths: dict[str, None] = field(default_factory=dict)  # an ordered set

    def count_graph_contents(self, graph: Field, depth: int = 0) -> None:
        """Count the nodes and tensors of `graph` and its subgraphs."""
        require_format(depth < _MAX_GRAPH_DEPTH)
        for child in graph.iter_children():
            if child.number == _GRAPH_NODE:
                self._add_node(child, depth)
            elif child.number == _GRAPH_INITIALIZER:
                self._add_tensor(child)

    def _add_node(self, node: Field, depth: int) -> None:
        require_format(_OPERATOR_NAME.fullmatch(node.get_child(_NODE_OP_TYPE).read_string()))
        self.node_count += 1
        for attribute in node.find_children(_NODE_ATTRIBUTE):
            for value in attribute.iter_children():
                if value.number == _ATTRIBUTE_TENSOR:
                    self._add_tensor(value)
                elif value.number == _ATTRIBUTE_GRAPH:
                    self.count_graph_contents(value, depth + 1)

    def _add_tensor(self, tensor: Field) -> None:
        self.tensor_count += 1
        shape = (dimension for dims in tensor.find_children(_TENSOR_DIMS) for dimension in dims.iter_integers())
        self.parameter_count += count_elements(shape)
        for entry in tensor.find_children(_TENSOR_EXTERNAL_DATA):
            if entry.get_child(_ENTRY_KEY).read_string() == b"location":
                self.external_paths[entry.get_child(_ENTRY_VALUE).read_string().decode(errors="replace")] = None


def read_onnx(blob: Blob) -> ParsedModel:
    """Parse a version and a graph whose nodes name operators.

    An invalid file is reported as a corrupt model if its graph fills over half of it and starts with an operator.
    """
    try:
        return _parse_model(blob)
    except FormatError:
        require_format(blob.is_whole_file)
    graph = next((field for field in islice(iter_fields(blob), 7) if field.number == _MODEL_GRAPH), None)
    if graph is None or not blob.size / 2 < graph.end <= blob.size:
        raise FormatError
    first_node = graph.get_child(_GRAPH_NODE)
    require_format(_OPERATOR_NAME.fullmatch(first_node.get_child(_NODE_OP_TYPE).read_string()))
    require_format(first_node.get_child(_NODE_OUTPUT).read_string())
    return ParsedModel("onnx", blob.size, warning=CORRUPT_MODEL_WARNING)


def _parse_model(blob: Blob) -> ParsedModel:
    fields = list(
        iter_message_fields(
            blob, varint_fields=(1, 5), string_fields=(2, 3, 4, 6), message_fields=(_MODEL_GRAPH, 8, 14, 20, 25, 26)
        )
    )
    graphs = [field for field in fields if field.number == _MODEL_GRAPH]
    require_format(len(graphs) == 1 and fields[0].number == _MODEL_IR_VERSION)
    summary, size = _GraphSummary(), fields[-1].end
    try:
        summary.count_graph_contents(graphs[0])
    except TruncatedError:
        require_format(size > blob.size)
    require_format(summary.node_count)
    return ParsedModel(
        "onnx",
        size,
        tensor_count=summary.tensor_count or None,  # tree ensembles have no tensors
        parameter_count=summary.parameter_count or None,
        shards=ShardSpec(tuple(summary.external_paths)) if summary.external_paths else None,
    )


SIGNATURES = [Signature(read_onnx, magics=_MAGICS)]
