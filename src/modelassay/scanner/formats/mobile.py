"""The FlatBuffer formats of mobile runtimes. Comments give the schema's name for each slot number."""

import re

from modelassay.scanner.blob import Blob, TruncatedError, require_format
from modelassay.scanner.containers.zip_archive import END_RECORD_MAGIC, END_RECORD_SIZE, measure_zip
from modelassay.scanner.formats.flatbuffer import FlatBuffer, Table
from modelassay.scanner.readers import ParsedModel, ShardSpec, Signature, count_elements

_ZIP_START = re.compile(rb"PK(?:\x03\x04|\x05\x06)")
_ORT_VERSION = re.compile(rb"\d[\d.]*")


def read_tflite(blob: Blob) -> ParsedModel:
    """Parse a TensorFlow Lite model, including its appended metadata."""
    buffer = FlatBuffer(blob)
    model = buffer.read_root()
    require_format(1 <= model.read_integer(0, "<I") <= 3)  # version
    try:
        data_ranges = [_locate_tflite_data(table) for table in model.iter_tables(4)]  # buffers
        subgraphs = list(model.iter_tables(2))
        element_counts = [count for subgraph in subgraphs for count in _count_tflite_constants(subgraph, data_ranges)]
        for operator_code in model.iter_tables(1):
            operator_code.read_string(1)  # custom_code
        for metadata in model.iter_tables(6):
            metadata.read_string(0)  # name
        model.read_string(3)  # description
        buffer.extend_to(max((data_range.stop for data_range in data_ranges), default=0))
    except TruncatedError:
        require_format(blob.is_whole_file)
        return ParsedModel.from_truncated_blob("tflite", blob)
    require_format(subgraphs)
    data_offsets = [data_range.start for data_range in data_ranges if data_range]
    alignment = 16 if data_offsets and all(offset % 16 == 0 for offset in data_offsets) else 4
    size = _include_tflite_metadata(blob, buffer.compute_size(alignment=alignment))
    return ParsedModel.from_tensors("tflite", size, element_counts)


def _locate_tflite_data(buffer_table: Table) -> range:
    """Return a buffer's byte range. Large models store their weights after the FlatBuffer."""
    offset = buffer_table.read_integer(1, "<Q")
    if offset > 1:
        return range(offset, offset + buffer_table.read_integer(2, "<Q"))  # size
    return buffer_table.read_vector(0)  # data


def _count_tflite_constants(subgraph: Table, data_ranges: list[range]) -> list[int]:
    """Return the element count of each tensor that has data."""
    element_counts = []
    subgraph.read_vector(1, item_size=4)  # inputs
    subgraph.read_vector(2, item_size=4)  # outputs
    for tensor in subgraph.iter_tables(0):
        tensor.read_string(3)  # name
        buffer_index, shape = tensor.read_integer(2, "<I"), tensor.read_integers(0, "<i")
        if buffer_index < len(data_ranges) and data_ranges[buffer_index]:
            element_counts.append(count_elements(shape))
    for operator in subgraph.iter_tables(3):
        operator.read_vector(1, item_size=4)  # inputs
        operator.read_vector(2, item_size=4)  # outputs
        if operator.has_field(4):  # builtin_options
            operator.read_table(4)
        operator.read_vector(5)  # custom_options
    return element_counts


def _include_tflite_metadata(blob: Blob, size: int) -> int:
    """Extend `size` over the zip of labels and vocabularies that may follow the model and some padding."""
    match = _ZIP_START.search(blob.read_up_to(size, 20))
    if match is None or b"TFLITE_METADATA" not in blob.get_slice(0, size):
        return size
    zip_offset = size + match.start()
    zip_size = END_RECORD_SIZE if match[0] == END_RECORD_MAGIC else measure_zip(blob.get_slice(zip_offset))
    return min(zip_offset + zip_size, blob.size) if zip_size else size


def read_ort(blob: Blob) -> ParsedModel:
    """Parse a model in ONNX Runtime's ORT format."""
    buffer = FlatBuffer(blob)
    session = buffer.read_root()
    try:
        require_format(_ORT_VERSION.fullmatch(session.read_string(0)))
    except TruncatedError:
        require_format(blob.is_whole_file)
        return ParsedModel.from_truncated_blob("ort", blob)
    model = session.read_table(1)
    graph = model.read_table(7)
    require_format(graph.read_vector(2, item_size=4))  # nodes
    element_counts = []
    for initializer in graph.iter_tables(0):
        initializer.read_string(0)  # name
        initializer.read_vector(4)  # raw_data
        element_counts.append(count_elements(initializer.read_integers(2, "<q")))  # dims
    for slot in (2, 3, 4):  # producer_name, producer_version, domain
        model.read_string(slot)
    return ParsedModel.from_tensors("ort", buffer.compute_size(), element_counts)


def read_executorch(blob: Blob) -> ParsedModel:
    """Parse an ExecuTorch program, including the data segments that follow its FlatBuffer."""
    buffer = FlatBuffer(blob)
    program = buffer.read_root()
    plan_names = [execution_plan.read_string(0) for execution_plan in program.iter_tables(1)]
    require_format(plan_names)
    for table in (*program.iter_tables(2), *program.iter_tables(3)):  # constant_buffer, backend_delegate_data
        table.read_vector(0)
    if not blob.has_prefix(b"eh00", 8):  # the extended header
        return ParsedModel("executorch", buffer.compute_size())
    program_size, segment_base = blob.read_struct("<2Q", 16)
    segment_ends = [
        segment_base + segment.read_integer(0, "<Q") + segment.read_integer(1, "<Q")  # offset, size
        for segment in program.iter_tables(4)
    ]
    return ParsedModel("executorch", max([program_size, *segment_ends]))


def read_mnn(blob: Blob) -> ParsedModel:
    """Parse an MNN model. The format has no magic bytes, so every operator must refer to listed tensors."""
    network = FlatBuffer(blob).read_root()
    tensor_count = len(network.read_vector(7, item_size=4))  # tensorName
    require_format(tensor_count)
    output_count = 0
    for operator in network.iter_tables(3):
        output_indices, input_indices = operator.read_integers(4, "<i"), operator.read_integers(0, "<i")
        require_format(all(-1 <= index < tensor_count for index in (*output_indices, *input_indices)))
        require_format(operator.read_integer(5, "<I") < 1024)  # type
        operator.read_string(3)  # name
        output_count += len(output_indices)
    require_format(output_count > 1)
    return ParsedModel("mnn", blob.size, shards=ShardSpec(("{stem}.mnn.weight",), is_required=False))


SIGNATURES = [
    Signature(read_mnn),
    Signature(read_tflite, magics=(b"TFL3",), magic_offsets=(4,)),
    Signature(read_ort, magics=(b"ORTM",), magic_offsets=(4,)),
    Signature(read_executorch, magics=(b"ET12",), magic_offsets=(4,)),
]
