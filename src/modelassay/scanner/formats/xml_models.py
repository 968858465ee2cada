"""Models in XML: PMML, and OpenVINO's intermediate representation. No XML parser runs, so no entity is expanded."""

import re

from modelassay.scanner.blob import MAX_READ_SIZE, Blob, FormatError, require_format
from modelassay.scanner.readers import ParsedModel, ShardSpec, Signature

_MAX_PROLOG_SIZE = 8192
_PROLOG = rb"(?:\xef\xbb\xbf)?(?>\s*(?:<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^>]*>))*+\s*"
_DECLARATION_AT_END = re.compile(rb"<\?xml[^>]*\?>\s*\Z")
_PMML_ROOT = re.compile(_PROLOG + rb"<((?:\w+:)?PMML)\s[^>]*\bversion\s*=", re.DOTALL)
_OPENVINO_ROOT = re.compile(_PROLOG + rb"<(net)\s[^>]*\bversion\s*=[^>]*>\s*<layers>\s*<layer\s", re.DOTALL)
_OPENVINO_CONSTANT = re.compile(rb'\soffset="(\d{1,15})"\s+size="(\d{1,15})"')
_LINE_END = re.compile(rb"(?:\r?\n)?")


def read_pmml(blob: Blob) -> ParsedModel:
    """Recognize a PMML model by its mining schema, which a document with only a data dictionary lacks."""
    size = _measure_document(blob, _PMML_ROOT)
    require_format(b"MiningSchema" in blob.get_slice(0, size))
    return ParsedModel("pmml", size)


def read_openvino(blob: Blob) -> ParsedModel:
    """Parse an OpenVINO network. Each constant gives its byte range in the weights file."""
    size = _measure_document(blob, _OPENVINO_ROOT)
    ranges = set(_OPENVINO_CONSTANT.findall(blob.read_up_to(0, min(size, MAX_READ_SIZE))))
    require_format(ranges)
    weights_size = max(int(offset) + int(length) for offset, length in ranges)
    return ParsedModel(
        "openvino", size, tensor_count=len(ranges), shards=ShardSpec(("{stem}.bin",), total_size=weights_size)
    )


def _measure_document(blob: Blob, root_pattern: re.Pattern[bytes]) -> int:
    """Return the size through the root's end tag and newline, or more than `blob.size` for a truncated file."""
    if not (root := root_pattern.match(blob.read_up_to(0, _MAX_PROLOG_SIZE))):
        raise FormatError
    end_tag = b"</%s>" % root[1]
    if (offset := blob.find_start(end_tag, root.end())) < 0:
        require_format(blob.is_whole_file)
        return blob.size + 1
    end = offset + len(end_tag)
    return end + (line_end.end() if (line_end := _LINE_END.match(blob.read_up_to(end, 2))) else 0)


def _find_declaration(preceding_bytes: bytes) -> list[int]:
    return [len(declaration[0]) if (declaration := _DECLARATION_AT_END.search(preceding_bytes)) else 0]


SIGNATURES = [
    Signature(read_pmml),
    Signature(read_pmml, magics=(b"<PMML ",), magic_offsets=_find_declaration),
    Signature(read_openvino),
    Signature(read_openvino, magics=(b"<net name=",), magic_offsets=_find_declaration),
]
