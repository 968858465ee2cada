"""TensorFlow.js models: a weights manifest, in a JSON file or as a minified literal in a script."""

import re
from typing import NamedTuple

from modelassay.scanner.blob import Blob, FormatError, require_format
from modelassay.scanner.formats.literals import find_literal_end, measure_json_document
from modelassay.scanner.readers import ParsedModel, ShardSpec, Signature, Span, count_elements

_KEY_TEMPLATE = rb"""\b%s\\?["']?\s*:\s*"""
_MANIFEST_KEY = re.compile(_KEY_TEMPLATE % rb"(?:weightsManifest|weightSpecs)" + rb"(?=\[\s*\{)")
_BARE_MANIFEST_START = re.compile(rb'\s*\[\s*\{\s*"(?:weights|paths)"\s*:\s*\[')
_SHAPE = _KEY_TEMPLATE % b"shape" + rb"\[(?P<shape>(?:\s*\d{1,12}(?:e\d)?\s*,?)*+)\s*\]"
_DTYPE = _KEY_TEMPLATE % b"dtype" + rb"""\\?["'`](?P<dtype>\w+)"""
_MANIFEST_TOKEN = re.compile(rb"[{}]|" + _SHAPE + b"|" + _DTYPE)
_DIMENSION = re.compile(rb"\d+(?:e\d)?")
_PATHS = re.compile(_KEY_TEMPLATE % b"paths" + rb"\[([^\]]*)\]")
_QUOTED_STRING = re.compile(rb"""["'`]([^"'`\\,]+)\\?["'`]""")
_ITEM_SIZES = {b"uint8": 1, b"bool": 1, b"uint16": 2, b"float16": 2, b"complex64": 8}
_MIN_EMBEDDED_WEIGHTS_SIZE = 4096
"""A manifest in a script that declares fewer bytes, and has no shards, is a test fixture."""


class _WeightSpec(NamedTuple):
    element_count: int
    item_size: int


def read_tfjs_json(blob: Blob) -> ParsedModel:
    """Parse a model.json file, or a file that is only a manifest."""
    header = blob.read_up_to(0, 256)
    if _BARE_MANIFEST_START.match(header):
        return _parse_manifest(blob, model_size=measure_json_document(blob))
    require_format(header.lstrip().startswith(b"{"))
    key_offset = blob.find_start(b'"weightsManifest"')
    require_format(key_offset >= 0 and measure_json_document(blob) == blob.size)
    entry = blob.get_slice(key_offset + 1)
    span = _locate_manifest(entry)
    return _parse_manifest(entry.get_slice(span.start, span.size), model_size=blob.size)


def read_embedded_manifest(blob: Blob) -> ParsedModel:
    """Parse a manifest inside another file, from its key."""
    span = _locate_manifest(blob)
    manifest = blob.get_slice(span.start, span.size)
    return _parse_manifest(manifest, model_size=span.end, min_weights_size=_MIN_EMBEDDED_WEIGHTS_SIZE)


def _locate_manifest(blob: Blob) -> Span:
    """Return the span of the array that follows the manifest's key at the start of `blob`."""
    if not (key := _MANIFEST_KEY.match(blob.read_up_to(0, 128))):
        raise FormatError
    return Span(key.end(), key.end() + find_literal_end(blob.get_slice(key.end())))


def _parse_manifest(manifest: Blob, *, model_size: int, min_weights_size: int = 0) -> ParsedModel:
    text = manifest.read_exactly(0, manifest.size)
    weights = _parse_weight_specs(text)
    require_format(weights)
    paths = [path.decode(errors="replace") for group in _PATHS.findall(text) for path in _QUOTED_STRING.findall(group)]
    total_size = sum(weight.element_count * weight.item_size for weight in weights)
    prefixes = tuple(path.removesuffix(".bin") for path in paths)
    return ParsedModel(
        "tfjs",
        model_size,
        tensor_count=len(weights),
        parameter_count=sum(weight.element_count for weight in weights),
        shards=ShardSpec(prefixes, total_size=total_size, report_if_missing=total_size >= min_weights_size),
    )


def _parse_weight_specs(text: bytes) -> list[_WeightSpec]:
    """Return each object that has a shape and a dtype. A quantized weight has a second, narrower dtype."""
    weights = []
    depth, shape_depth, element_count = 0, 0, None
    item_sizes: list[int] = []
    for token in _MANIFEST_TOKEN.finditer(text):
        if token["shape"] is not None:
            element_count = count_elements(int(float(dimension)) for dimension in _DIMENSION.findall(token["shape"]))
            shape_depth = depth
        elif token["dtype"]:
            item_sizes.append(_ITEM_SIZES.get(token["dtype"], 4))
        else:
            depth += 1 if token[0] == b"{" else -1
            if depth < shape_depth and element_count is not None:
                if item_sizes:
                    weights.append(_WeightSpec(element_count, min(item_sizes)))
                element_count, item_sizes = None, []
    return weights


SIGNATURES = [
    Signature(read_tfjs_json),
    Signature(read_embedded_manifest, magics=(b"weightsManifest", b"weightSpecs")),
]
