"""XGBoost, LightGBM and CatBoost models."""

import re
import struct

from modelassay.scanner.blob import Blob, Cursor, FormatError, TruncatedError, require_format
from modelassay.scanner.findings import ModelFormat
from modelassay.scanner.formats.flatbuffer import FlatBuffer
from modelassay.scanner.formats.literals import measure_json_document
from modelassay.scanner.readers import CORRUPT_MODEL_WARNING, ParsedModel, Signature

_FORMATS_BY_JSON_KEYS: dict[tuple[bytes, ...], ModelFormat] = {
    (b'"gradient_booster"', b'"split_conditions"'): "xgboost",
    (b'"gradient_booster"', b'"boosted_rounds"', b'"weights"'): "xgboost",
    (b'"nodeid"', b'"split_condition"', b'"leaf"'): "xgboost",
    (b'"tree_info"', b'"tree_structure"', b'"leaf_value"'): "lightgbm",
    (b'"features_info"', b'"oblivious_trees"', b'"leaf_values"'): "catboost",
}
_JSON_START = re.compile(
    rb'[\s[]*\{\s*"(?:learner|nodeid|version|name|Config|Model|ctr_data|features_info|model_info)"\s*:'
)
_TRAILING_BRACE = re.compile(rb"\{\s*\Z")
_UBJSON_LAYOUTS = {b"i": "b", b"U": "B", b"I": ">h", b"l": ">i", b"L": ">q", b"d": ">f", b"D": ">d", b"C": "c"}
_MAX_UBJSON_DEPTH = 32
_LIGHTGBM_HEADER = re.compile(rb"tree\r?\nversion=v\d+\r?\nnum_class=\d+")
_LIGHTGBM_TRAILING_SECTIONS = (
    re.compile(rb"\s*feature_importances:\r?\n(?:[^\n=]+=[\d.e+-]+\r?\n)*+"),
    re.compile(rb"\s*parameters:\r?\n(?:\[[^\n]*\n|\r?\n)*+end of parameters\r?\n"),
    re.compile(rb"\s*pandas_categorical:[^\n]*\n"),
)
_CATBOOST_HEADER_SIZE = 8


def read_booster_json(blob: Blob) -> ParsedModel:
    """Parse a JSON model. It must have trees or weights, because a saved configuration has the same top-level keys."""
    require_format(_JSON_START.match(blob.read_up_to(0, 64)))
    candidate_keys = [keys for keys in _FORMATS_BY_JSON_KEYS if not blob.is_whole_file or keys[0] in blob]
    require_format(candidate_keys)
    size = measure_json_document(blob)
    content = blob.get_slice(0, size)
    for keys in candidate_keys:
        if all(key in content for key in keys):
            return ParsedModel(_FORMATS_BY_JSON_KEYS[keys], size)
    raise FormatError


def _find_opening_brace(preceding_bytes: bytes) -> list[int]:
    return [len(match[0])] if (match := _TRAILING_BRACE.search(preceding_bytes)) else []


def read_xgboost_ubjson(blob: Blob) -> ParsedModel:
    """Parse an XGBoost model in Universal Binary JSON."""
    cursor = Cursor(blob)
    require_format(cursor.read_bytes(1) == b"{")
    require_format(cursor.read_bytes(_read_ubjson_length(cursor, cursor.read_bytes(1))) == b"learner")
    cursor = Cursor(blob, 1)
    try:
        _skip_ubjson_value(cursor, b"{", depth=0)
        size = cursor.offset
    except TruncatedError:
        require_format(blob.is_whole_file)
        size = blob.size + 1
    except FormatError:
        require_format(blob.is_whole_file and b"base_weights" in blob)
        return ParsedModel("xgboost", blob.size, warning=CORRUPT_MODEL_WARNING)
    content = blob.get_slice(0, size)
    require_format(b"gradient_booster" in content and (b"base_weights" in content or b"boosted_rounds" in content))
    return ParsedModel("xgboost", size)


def _read_ubjson_length(cursor: Cursor, marker: bytes) -> int:
    require_format(marker in b"iUIlL")
    length = cursor.read_integer(_UBJSON_LAYOUTS[marker])
    require_format(length >= 0)
    return length


def _skip_ubjson_value(cursor: Cursor, marker: bytes, depth: int) -> None:
    require_format(depth < _MAX_UBJSON_DEPTH)
    if marker in _UBJSON_LAYOUTS:
        cursor.skip_bytes(struct.calcsize(_UBJSON_LAYOUTS[marker]))
    elif marker == b"S":
        cursor.skip_bytes(_read_ubjson_length(cursor, cursor.read_bytes(1)))
    elif marker == b"{":
        while (key_marker := cursor.read_bytes(1)) != b"}":
            cursor.skip_bytes(_read_ubjson_length(cursor, key_marker))
            _skip_ubjson_value(cursor, cursor.read_bytes(1), depth + 1)
    elif marker == b"[":
        _skip_ubjson_array(cursor, depth + 1)
    else:
        require_format(marker in b"TFZ")


def _skip_ubjson_array(cursor: Cursor, depth: int) -> None:
    marker = cursor.read_bytes(1)
    if marker == b"$":
        item_marker, _, length_marker = cursor.read_struct("3c")
        require_format(item_marker in _UBJSON_LAYOUTS)
        cursor.skip_bytes(_read_ubjson_length(cursor, length_marker) * struct.calcsize(_UBJSON_LAYOUTS[item_marker]))
    elif marker == b"#":
        for _ in range(_read_ubjson_length(cursor, cursor.read_bytes(1))):
            _skip_ubjson_value(cursor, cursor.read_bytes(1), depth)
    else:
        while marker != b"]":
            _skip_ubjson_value(cursor, marker, depth)
            marker = cursor.read_bytes(1)


def read_lightgbm_text(blob: Blob) -> ParsedModel:
    """Parse a LightGBM text model, including the optional sections after its trees."""
    require_format(_LIGHTGBM_HEADER.match(blob.read_up_to(0, 64)))
    first_leaf_offset = blob.find_end(b"\nleaf_value=", blob.find_end(b"\nTree=0"))
    if (end := blob.find_start(b"\nend of trees", first_leaf_offset)) < 0:
        return ParsedModel.from_truncated_blob("lightgbm", blob)
    end += len(b"\nend of trees\n")
    for pattern in _LIGHTGBM_TRAILING_SECTIONS:
        if section := pattern.match(blob.read_up_to(end, 2**20)):
            end += section.end()
    return ParsedModel("lightgbm", min(end, blob.size))


def read_catboost_binary(blob: Blob) -> ParsedModel:
    """Parse a CatBoost CBM file: magic bytes, a size and a FlatBuffer."""
    core_size = blob.read_integer("<I", 4)
    size = _CATBOOST_HEADER_SIZE + core_size
    try:
        core = FlatBuffer(blob.get_slice(_CATBOOST_HEADER_SIZE, core_size)).read_root()
        require_format(core.read_string(0).startswith(b"FlabuffersModel"))  # the typo is part of the format
    except TruncatedError:
        require_format(blob.is_whole_file and size > blob.size)
        return ParsedModel("catboost", size)
    # The tables for categorical and text features follow the FlatBuffer, and have no declared size.
    has_feature_tables = bool(core.read_vector(3, item_size=4))
    return ParsedModel("catboost", blob.size if has_feature_tables else size)


SIGNATURES = [
    Signature(read_booster_json),
    Signature(read_booster_json, magics=(b'"learner":',), magic_offsets=_find_opening_brace),
    Signature(read_xgboost_ubjson, magics=(b"learner{",), magic_offsets=(10, 3)),
    Signature(read_lightgbm_text, magics=(b"\nversion=v",), magic_offsets=(4, 5)),
    Signature(read_catboost_binary, magics=(b"CBM1",)),
]
