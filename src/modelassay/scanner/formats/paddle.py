"""PaddlePaddle models: a program in protobuf or JSON, and a separate file of parameters."""

from contextlib import suppress

from modelassay.scanner.blob import Blob, Cursor, FormatError, require_format
from modelassay.scanner.formats.literals import find_literal_end
from modelassay.scanner.formats.protobuf import iter_fields, iter_header_sizes, iter_message_fields
from modelassay.scanner.readers import ParsedModel, ShardSpec, Signature, count_elements

_FIRST_BLOCK_PREFIX = b"\x08\x00\x10" + b"\xff" * 9 + b"\x01"  # index 0, parent -1
_JSON_PROGRAM_PREFIX = b'{"base_code":{"magic":"pir"'
_PARAMETER_FILES = ShardSpec(("{stem}.pdiparams", "__params__", "params"))
_ITEM_SIZES_BY_DATA_TYPE = {0: 1, 1: 2, 2: 4, 3: 8, 4: 2, 5: 4, 6: 8, 20: 1, 21: 1, 22: 2}


def read_paddle_program(blob: Blob) -> ParsedModel:
    """Parse a protobuf program whose first block has a variable and an operator."""
    fields = list(iter_message_fields(blob, message_fields=(1, 4, 5)))
    require_format(fields and fields[0].get_child(3, 1).read_string())  # vars.name
    require_format(fields[0].get_child(4, 3).read_string())  # ops.type
    return ParsedModel("paddle", fields[-1].end, shards=_PARAMETER_FILES)


def read_paddle_json_program(blob: Blob) -> ParsedModel:
    """Measure a JSON program, which its magic bytes identify."""
    return ParsedModel("paddle", find_literal_end(blob), shards=_PARAMETER_FILES)


def read_paddle_parameters(blob: Blob) -> ParsedModel:
    """Parse a sequence of tensors, each with a protobuf description."""
    cursor, element_counts, end = Cursor(blob), [], 0
    with suppress(FormatError):
        while True:
            version_fields, description_size = cursor.read_struct("<16sI")
            require_format(not any(version_fields) and 4 <= description_size < 128)
            data_type, *dimensions = iter_fields(Blob.from_bytes(cursor.read_bytes(description_size)))
            require_format(data_type.number == 1 and data_type.value in _ITEM_SIZES_BY_DATA_TYPE)
            require_format(all(dimension.number == 2 for dimension in dimensions))
            element_count = count_elements(dimension.value for dimension in dimensions)
            cursor.skip_bytes(element_count * _ITEM_SIZES_BY_DATA_TYPE[data_type.value])
            element_counts.append(element_count)
            end = cursor.offset
    require_format(element_counts and (end == blob.size or len(element_counts) > 1))
    return ParsedModel.from_tensors("paddle", end, element_counts)


SIGNATURES = [
    Signature(read_paddle_parameters),
    Signature(read_paddle_program, magics=(_FIRST_BLOCK_PREFIX,), magic_offsets=iter_header_sizes),
    Signature(read_paddle_json_program, magics=(_JSON_PROGRAM_PREFIX,)),
]
