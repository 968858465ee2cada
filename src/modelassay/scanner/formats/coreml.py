"""Core ML models, as a protobuf specification or compiled."""

import re

from modelassay.scanner.blob import Blob, FormatError, require_format
from modelassay.scanner.formats.protobuf import iter_message_fields
from modelassay.scanner.readers import ParsedModel, ShardSpec, Signature

_DESCRIPTION_FIELD = 2
_MODEL_TYPE_FIELDS = range(200, 3001)
_MESSAGE_FIELDS = frozenset({_DESCRIPTION_FIELD, *_MODEL_TYPE_FIELDS})
_FEATURE_OR_FUNCTION_FIELDS = (1, 10, 20)
_COMPILED_NETWORK_START = re.compile(rb'\{\s*"storage"\s*:\s*"([\w.]+\.weights)"')
_COMPILED_PROGRAM_START = re.compile(rb"program\(\d+\.\d+\)\s*\[buildInfo")


def read_coreml_specification(blob: Blob) -> ParsedModel:
    """Parse an .mlmodel file: a version, a description of the inputs and outputs, and a model of some type."""
    fields = list(iter_message_fields(blob, varint_fields=(1, 10), message_fields=_MESSAGE_FIELDS))
    model = next((field for field in fields if field.number in _MODEL_TYPE_FIELDS), None)
    if model is None or fields[1].number != _DESCRIPTION_FIELD:
        raise FormatError
    features = [field for field in fields[1].iter_children() if field.number in _FEATURE_OR_FUNCTION_FIELDS]
    require_format(features and all(feature.get_child(1).read_string() for feature in features))  # name
    return ParsedModel("coreml", model.end, shards=_find_external_weights(blob.get_slice(0, model.end)))


def read_compiled_coreml(blob: Blob) -> ParsedModel:
    """Parse the network or program that Xcode writes to an app's .mlmodelc directory."""
    header = blob.read_up_to(0, 128)
    if network := _COMPILED_NETWORK_START.match(header):
        return ParsedModel("coreml", blob.size, shards=ShardSpec((network[1].decode(),)))
    require_format(_COMPILED_PROGRAM_START.match(header))
    return ParsedModel("coreml", blob.size, shards=_find_external_weights(blob))


def _find_external_weights(program: Blob) -> ShardSpec | None:
    return ShardSpec(("weights/",)) if b"@model_path/weights/" in program else None


SIGNATURES = [
    Signature(read_compiled_coreml),
    Signature(read_coreml_specification, magics=tuple(bytes([8, version, 0x12]) for version in range(1, 21))),
]
