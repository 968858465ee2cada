"""GGUF models, and the older GGML formats."""

import re
import struct
from contextlib import suppress
from typing import NamedTuple

from modelassay.scanner.blob import Blob, Cursor, FormatError, require_format, round_up
from modelassay.scanner.limits import MIB
from modelassay.scanner.readers import ParsedModel, Signature, count_elements

# Maps a tensor type to the element count and the byte size of one quantization block.
_BLOCK_LAYOUTS = {
    **{0: (1, 4), 1: (1, 2), 2: (32, 18), 3: (32, 20), 6: (32, 22), 7: (32, 24), 8: (32, 34), 9: (32, 36)},
    **{10: (256, 84), 11: (256, 110), 12: (256, 144), 13: (256, 176), 14: (256, 210), 15: (256, 292)},
    **{16: (256, 66), 17: (256, 74), 18: (256, 98), 19: (256, 50), 20: (32, 18), 21: (256, 110), 22: (256, 82)},
    **{23: (256, 136), 24: (1, 1), 25: (1, 2), 26: (1, 4), 27: (1, 8), 28: (1, 8), 29: (256, 56), 30: (1, 2)},
}
_SCALAR_LAYOUTS = dict(enumerate("BbHhIif?")) | {10: "Q", 11: "q", 12: "d"}
_STRING_TYPE, _ARRAY_TYPE = 8, 9
_TENSOR_HEADER = re.compile(rb"[\1-\4]\0\0\0[\1-\x7f]\0\0\0[\0-\x1e]\0\0\0")
_TENSOR_NAME = re.compile(rb"[A-Za-z_][\w./:-]*")
_GGJT_MAGIC = b"tjgg"  # the only old format that aligns its tensors
_DEFAULT_ALIGNMENT = 32


class _TensorInfo(NamedTuple):
    offset: int
    tensor_type: int
    element_count: int


def read_gguf(blob: Blob) -> ParsedModel:
    """Parse a GGUF file's metadata and tensor table. The last tensor gives its size."""
    cursor = Cursor(blob, 4)
    version = cursor.read_integer("<I")
    require_format(1 <= version <= 3)
    length_layout = "<I" if version == 1 else "<Q"
    tensor_count, metadata_count = cursor.read_integer(length_layout), cursor.read_integer(length_layout)
    require_format(0 < tensor_count < 2**20 and metadata_count < 2**20)  # a vocabulary file has no tensors
    alignment = _DEFAULT_ALIGNMENT
    for _ in range(metadata_count):
        key, value_type = cursor.read_bytes(cursor.read_integer(length_layout)), cursor.read_integer("<I")
        if key == b"general.alignment":
            alignment = max(1, blob.read_integer("<I", cursor.offset))
        _skip_values(cursor, value_type, length_layout)
    parameter_count, last_tensor = 0, _TensorInfo(0, 0, 0)
    for _ in range(tensor_count):
        tensor = _read_tensor_info(cursor, length_layout)
        parameter_count += tensor.element_count
        last_tensor = max(last_tensor, tensor)
    size = blob.size
    if last_tensor.tensor_type in _BLOCK_LAYOUTS:
        data_size = last_tensor.offset + _compute_tensor_size(last_tensor.tensor_type, last_tensor.element_count)
        end = round_up(cursor.offset, alignment) + data_size
        padded_end = round_up(end, alignment)
        size = padded_end if padded_end <= blob.size else end
    return ParsedModel("gguf", size, tensor_count=tensor_count, parameter_count=parameter_count)


def _read_tensor_info(cursor: Cursor, length_layout: str) -> _TensorInfo:
    cursor.skip_bytes(cursor.read_integer(length_layout))  # the name
    rank = cursor.read_integer("<I")
    require_format(rank <= 8)
    element_count = count_elements([cursor.read_integer(length_layout) for _ in range(rank)])
    tensor_type, offset = cursor.read_struct("<IQ")
    return _TensorInfo(offset, tensor_type, element_count)


def _skip_values(cursor: Cursor, value_type: int, length_layout: str, *, count: int = 1, depth: int = 0) -> None:
    if value_type in _SCALAR_LAYOUTS:
        cursor.skip_bytes(count * struct.calcsize(_SCALAR_LAYOUTS[value_type]))
        return
    require_format(value_type in (_STRING_TYPE, _ARRAY_TYPE) and depth < 8)
    for _ in range(count):
        if value_type == _STRING_TYPE:
            cursor.skip_bytes(cursor.read_integer(length_layout))
        else:
            item_type, item_count = cursor.read_integer("<I"), cursor.read_integer(length_layout)
            _skip_values(cursor, item_type, length_layout, count=item_count, depth=depth + 1)


def _compute_tensor_size(tensor_type: int, element_count: int) -> int:
    elements_per_block, block_size = _BLOCK_LAYOUTS[tensor_type]
    return element_count // elements_per_block * block_size


def read_ggml(blob: Blob) -> ParsedModel:
    """Parse an old GGML file by searching for its tensors, because each architecture has a different header."""
    require_format(0 < blob.read_integer("<I", 4) < 2**24)  # a version, or the size of a vocabulary or a name
    header, offset = blob.read_up_to(0, 8 * MIB), 0
    while match := _TENSOR_HEADER.search(header, offset + 1):
        offset = match.start()
        if model := _parse_tensor_sequence(blob, offset):
            return model
    require_format(blob.is_whole_file)
    return ParsedModel("ggml", blob.size, warning="The file has a GGML header, but no tensor was found after it.")


def _parse_tensor_sequence(blob: Blob, offset: int) -> ParsedModel | None:
    """Return the model if several tensors start at `offset`, or a single one that ends with the blob."""
    cursor, element_counts, end = Cursor(blob, offset), [], 0
    with suppress(FormatError):
        while True:
            rank, name_size, tensor_type = cursor.read_struct("<3I")
            require_format(rank <= 4 and name_size < 256 and tensor_type in _BLOCK_LAYOUTS)
            element_count = count_elements(cursor.read_struct(f"<{rank}i"))
            require_format(_TENSOR_NAME.fullmatch(cursor.read_bytes(name_size)))
            alignment = _DEFAULT_ALIGNMENT if blob.has_prefix(_GGJT_MAGIC) else 1
            cursor.offset = end = round_up(cursor.offset, alignment) + _compute_tensor_size(tensor_type, element_count)
            element_counts.append(element_count)
    if len(element_counts) > 1 or (element_counts and end == blob.size):
        return ParsedModel.from_tensors("ggml", end, element_counts)
    return None


SIGNATURES = [Signature(read_gguf, magics=(b"GGUF",)), Signature(read_ggml, magics=(b"lmgg", b"fmgg", _GGJT_MAGIC))]
