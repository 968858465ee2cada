"""safetensors files."""

import json

from modelassay.scanner.blob import Blob, FormatError, require_format
from modelassay.scanner.readers import ParsedModel, Signature, count_elements

_HEADER_OFFSET = 8


def read_safetensors(blob: Blob) -> ParsedModel:
    """Parse the JSON header, which gives each tensor's type, shape and byte range."""
    header_size = blob.read_integer("<Q", 0)
    data_offset = _HEADER_OFFSET + header_size
    require_format(blob.read_exactly(data_offset - 1, 1) in b"} \n")
    try:
        header = json.loads(blob.read_exactly(_HEADER_OFFSET, header_size))
        tensors = [entry for name, entry in header.items() if name != "__metadata__"]
        require_format(tensors and all(isinstance(tensor["dtype"], str) for tensor in tensors))
        element_counts = [count_elements(map(int, tensor["shape"])) for tensor in tensors]
        data_size = max(int(tensor["data_offsets"][1]) for tensor in tensors)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError) as error:
        raise FormatError from error
    require_format(data_size >= 0)
    return ParsedModel.from_tensors("safetensors", data_offset + data_size, element_counts)


SIGNATURES = [Signature(read_safetensors, magics=(b'\0{"', b"\0{\n", b"\0{ "), magic_offsets=(_HEADER_OFFSET - 1,))]
