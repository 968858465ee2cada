"""fastText models."""

from modelassay.scanner.blob import Blob, Cursor, TruncatedError, require_format
from modelassay.scanner.readers import ParsedModel, Signature, count_elements

_CENTROID_COUNT = 256


def read_fasttext(blob: Blob) -> ParsedModel:
    """Parse the hyperparameters, the dictionary, and the input and output matrices, dense or quantized."""
    cursor = Cursor(blob, 4)
    version, dimension, loss_type, model_type = cursor.read_struct("<2i20x2i24x")
    entry_count, word_count, label_count, _, pruned_count = cursor.read_struct("<3i2q")
    require_format(version in (11, 12) and dimension > 0 and 1 <= loss_type <= 4 and 1 <= model_type <= 3)
    require_format(entry_count == word_count + label_count)
    try:
        for _ in range(entry_count):
            cursor.offset = blob.find_end(b"\0", cursor.offset) + 9  # a word, its count and its type
        cursor.skip_bytes(8 * max(0, pruned_count))
        is_input_quantized = _read_flag(cursor)
        input_count = _skip_matrix(cursor, is_quantized=is_input_quantized)
        output_count = _skip_matrix(cursor, is_quantized=_read_flag(cursor) and is_input_quantized)
    except TruncatedError:
        return ParsedModel.from_truncated_blob("fasttext", blob)
    return ParsedModel.from_tensors("fasttext", cursor.offset, [input_count, output_count])


def _read_flag(cursor: Cursor) -> bool:
    return bool(cursor.read_integer("?"))


def _skip_matrix(cursor: Cursor, *, is_quantized: bool) -> int:
    """Skip a matrix, and return its element count."""
    has_norms = is_quantized and _read_flag(cursor)
    row_count, column_count = cursor.read_struct("<2q")
    element_count = count_elements((row_count, column_count))
    if is_quantized:
        cursor.skip_bytes(cursor.read_integer("<i"))
        _skip_quantizer(cursor)
    else:
        cursor.skip_bytes(4 * element_count)
    if has_norms:
        cursor.skip_bytes(row_count)
        _skip_quantizer(cursor)
    return element_count


def _skip_quantizer(cursor: Cursor) -> None:
    cursor.skip_bytes(4 * _CENTROID_COUNT * cursor.read_integer("<i12x"))


SIGNATURES = [Signature(read_fasttext, magics=(b"\xba\x16\x4f\x2f",))]
