"""CRFsuite models."""

from modelassay.scanner.blob import Blob, require_format
from modelassay.scanner.readers import ParsedModel, Signature

_HEADER_SIZE = 48
_SECTION_MAGICS = (b"FEAT", b"CQDB", b"CQDB", b"LFRF", b"AFRF")


def read_crfsuite(blob: Blob) -> ParsedModel:
    """Parse the header, which gives the file's size and the offsets of its five sections."""
    size, model_type, *offsets = blob.read_struct("<4xI4s16x5I", 0)
    require_format(model_type == b"FOMC" and all(_HEADER_SIZE <= offset < size for offset in offsets))
    if size > blob.size:
        require_format(blob.is_whole_file)
        return ParsedModel("crfsuite", size)
    require_format(all(blob.has_prefix(magic, offset) for magic, offset in zip(_SECTION_MAGICS, offsets, strict=True)))
    return ParsedModel("crfsuite", size, parameter_count=blob.read_integer("<I", offsets[0] + 8))


SIGNATURES = [Signature(read_crfsuite, magics=(b"lCRF",))]
