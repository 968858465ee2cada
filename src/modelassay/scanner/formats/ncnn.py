"""ncnn models: a text or binary list of layers, and a separate weights file that has no header."""

import re

from modelassay.scanner.blob import Blob, Cursor, FormatError, require_format
from modelassay.scanner.readers import ParsedModel, ShardSpec, Signature

_MAGIC = 7767517
_TEXT_HEADER = re.compile(rb"%d\s+(\d{1,6}) +\d{1,6} *\r?\n" % _MAGIC)
_TEXT_LAYER = re.compile(rb"\s*[A-Za-z][\w.]* +\S+ +\d+ +\d+[ -~]*\r?\n?")
_END_OF_PARAMETERS_ID = -233
_ARRAY_PARAMETER_BASE_ID = -23300
_WEIGHTS_FILE = ShardSpec(("{stem}.bin",))


def read_ncnn_text(blob: Blob) -> ParsedModel:
    """Parse a .param file."""
    if not (header := _TEXT_HEADER.match(blob.read_up_to(0, 64))):
        raise FormatError
    end, layer_count = header.end(), int(header[1])
    require_format(layer_count)
    for _ in range(layer_count):
        if not (layer := _TEXT_LAYER.match(blob.read_up_to(end, 4096))):
            raise FormatError
        end += layer.end()
    return ParsedModel("ncnn", end, shards=_WEIGHTS_FILE)


def read_ncnn_binary(blob: Blob) -> ParsedModel:
    """Parse a .param.bin file."""
    cursor = Cursor(blob, 4)
    layer_count, tensor_count = cursor.read_struct("<2i")
    require_format(0 < layer_count < 2**16 and 0 < tensor_count < 2**16)
    for _ in range(layer_count):
        _, input_count, output_count = cursor.read_struct("<3I")
        require_format(input_count + output_count <= tensor_count)
        require_format(all(index < tensor_count for index in cursor.read_struct(f"<{input_count + output_count}I")))
        while (parameter_id := cursor.read_integer("<i")) != _END_OF_PARAMETERS_ID:
            require_format(0 <= parameter_id < 32 or 0 <= _ARRAY_PARAMETER_BASE_ID - parameter_id < 32)
            value_count = cursor.read_integer("<i") if parameter_id < 0 else 1
            cursor.skip_bytes(4 * value_count)
    return ParsedModel("ncnn", cursor.offset, shards=_WEIGHTS_FILE)


SIGNATURES = [
    Signature(read_ncnn_text, magics=(b"%d" % _MAGIC,)),
    Signature(read_ncnn_binary, magics=(_MAGIC.to_bytes(4, "little"),)),
]
