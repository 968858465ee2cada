"""TensorFlow GraphDefs, SavedModels and checkpoints."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from modelassay.scanner.blob import Blob, FormatError, TruncatedError, require_format
from modelassay.scanner.formats.protobuf import Field, iter_header_sizes, iter_message_fields
from modelassay.scanner.readers import ParsedModel, ShardSpec, Signature, count_elements

# Field numbers in TensorFlow's .proto files.
_META_GRAPH_GRAPH_DEF = 2
_GRAPH_NODE = 1
_NODE_NAME, _NODE_OP, _NODE_ATTRIBUTE = 1, 2, 5
_ENTRY_KEY, _ENTRY_VALUE = 1, 2
_ATTRIBUTE_TENSOR, _TENSOR_SHAPE, _SHAPE_DIMENSION, _DIMENSION_SIZE = 8, 2, 2, 1

_OPERATOR_NAME = re.compile(rb"[A-Za-z_][\w>]*")
_VARIABLE_OPERATORS = {b"VarHandleOp", b"VariableV2", b"Variable"}
_SOURCE_OPERATORS = {b"Placeholder", b"Const", *_VARIABLE_OPERATORS}
_TABLE_FOOTER = bytes.fromhex("57fb808b247547db")
_BUNDLE_HEADER = re.compile(rb"\0\0.\x08.{1,4}\x1a\x02\x08", re.DOTALL)


@dataclass
class _GraphSummary:
    operators: set[bytes] = field(default_factory=set)
    tensor_count: int = 0
    parameter_count: int = 0
    end: int = 0

    @property
    def has_variables(self) -> bool:
        """Whether some weights are stored outside the graph."""
        return bool(self.operators & _VARIABLE_OPERATORS)

    def add_node(self, node: Field) -> None:
        """Record the node's operator, and its tensor if it is a constant."""
        operator = node.get_child(_NODE_OP).read_string()
        require_format(node.get_child(_NODE_NAME).read_string() and _OPERATOR_NAME.fullmatch(operator))
        self.operators.add(operator)
        if operator != b"Const":
            return
        for attribute in node.find_children(_NODE_ATTRIBUTE):
            if attribute.get_child(_ENTRY_KEY).read_string() == b"value":
                self.parameter_count += count_elements(
                    _iter_dimensions(attribute.get_child(_ENTRY_VALUE, _ATTRIBUTE_TENSOR))
                )
                self.tensor_count += 1


def _iter_dimensions(tensor: Field) -> Iterator[int]:
    for shape in tensor.find_children(_TENSOR_SHAPE):
        for dimension in shape.find_children(_SHAPE_DIMENSION):
            yield next((size.value for size in dimension.find_children(_DIMENSION_SIZE)), 0)


def _summarize_graph(graph_fields: Iterable[Field]) -> _GraphSummary:
    """Summarize the fields up to the first malformed one. The graph must have an input, a constant or a variable."""
    summary = _GraphSummary()
    with suppress(FormatError):
        for graph_field in graph_fields:
            if graph_field.number == _GRAPH_NODE:
                with suppress(TruncatedError):
                    summary.add_node(graph_field)
            summary.end = graph_field.end
    require_format(summary.operators & _SOURCE_OPERATORS)
    return summary


def read_graph_def(blob: Blob) -> ParsedModel:
    """Parse a GraphDef that has a computation, and constants or variables."""
    graph = _summarize_graph(iter_message_fields(blob, varint_fields=(3,), message_fields=(1, 2, 4, 5)))
    require_format(graph.operators - _SOURCE_OPERATORS and (graph.tensor_count or graph.has_variables))
    shards = ShardSpec(("{stem}.index", "{stem}.data-")) if graph.has_variables else None
    return ParsedModel(
        "graphdef", graph.end, tensor_count=graph.tensor_count, parameter_count=graph.parameter_count, shards=shards
    )


def read_saved_model(blob: Blob) -> ParsedModel:
    """Parse a saved_model.pb file: a schema version and at least one MetaGraph."""
    fields = list(iter_message_fields(blob, varint_fields=(1,), message_fields=(2,)))
    require_format(len(fields) > 1)
    graph = _summarize_graph(fields[1].get_child(_META_GRAPH_GRAPH_DEF).iter_children())
    shards = ShardSpec(("variables/variables.",), is_required=graph.has_variables)
    return ParsedModel("savedmodel", fields[-1].end, shards=shards)


def read_checkpoint_index(blob: Blob) -> ParsedModel:
    """Recognize a checkpoint's .index file. Other LevelDB tables have the same footer, but not its first entry."""
    require_format(_BUNDLE_HEADER.match(blob.read_up_to(0, 16)) and blob.has_prefix(_TABLE_FOOTER, blob.size - 8))
    return ParsedModel("tf-checkpoint", blob.size, shards=ShardSpec(("{stem}.data-",)))


def _iter_operator_offsets(preceding_bytes: bytes) -> Iterator[int]:
    """Yield the possible offsets of an operator field in its node: after the node's header and its name field."""
    for name_size in range(1, min(128, len(preceding_bytes) - 2)):
        name_field_size = 2 + name_size  # with its key and length
        if preceding_bytes[1 - name_field_size] == name_size and preceding_bytes[-name_field_size] == 0x0A:
            yield from (name_field_size + size for size in iter_header_sizes(preceding_bytes[:-name_field_size]))


SIGNATURES = [
    Signature(read_checkpoint_index),
    Signature(read_graph_def),
    Signature(read_graph_def, magics=(b"\x12\x0bPlaceholder", b"\x12\x05Const"), magic_offsets=_iter_operator_offsets),
    Signature(read_saved_model, magics=(b"\x08\x01\x12",)),
]
