"""The registry of readers, and the lookup from magic bytes to the readers to try."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from modelassay.scanner.blob import Blob
from modelassay.scanner.containers import (
    asar,
    compression,
    pyinstaller,
    sqlite,
    string_literals,
    tar_archive,
    unsupported,
    wasm,
    zip_archive,
)
from modelassay.scanner.formats import (
    boosters,
    coreml,
    crfsuite,
    dlib,
    fasttext,
    ggml,
    hdf5,
    mobile,
    ncnn,
    onnx,
    paddle,
    pickles,
    safetensors,
    tensorflow,
    tfjs,
    xml_models,
    zip_models,
)
from modelassay.scanner.heuristics import RUNTIME_SYMBOLS
from modelassay.scanner.readers import Reader, Signature
from modelassay.scanner.search import PatternSet

# The order matters: the first reader that accepts an offset wins.
_CONTAINER_MODULES = (
    tar_archive,
    zip_archive,
    compression,
    pyinstaller,
    wasm,
    asar,
    sqlite,
    string_literals,
    unsupported,
)
_FORMAT_MODULES = (
    onnx,
    coreml,
    tensorflow,
    paddle,
    mobile,
    safetensors,
    ggml,
    fasttext,
    hdf5,
    tfjs,
    boosters,
    ncnn,
    pickles,
    zip_models,
    crfsuite,
    dlib,
    xml_models,
)
_LOOKBEHIND_SIZE = 160

SIGNATURES: list[Signature] = [
    signature for module in (*_CONTAINER_MODULES, *_FORMAT_MODULES) for signature in module.SIGNATURES
]
FILE_READERS = [signature.reader for signature in SIGNATURES if not signature.magics]
"""The readers that are tried at the start of each file."""


class Candidate(NamedTuple):
    """An offset at which a reader's format may start."""

    offset: int
    reader: Reader


def _group_signatures_by_magic() -> dict[bytes, list[Signature]]:
    groups = defaultdict(list)
    for signature in SIGNATURES:
        for magic in signature.magics:
            groups[magic].append(signature)
    return groups


_SIGNATURES_BY_MAGIC = _group_signatures_by_magic()
MAGIC_PATTERNS = PatternSet([*_SIGNATURES_BY_MAGIC, *RUNTIME_SYMBOLS])


def iter_candidates(blob: Blob, offset: int, magic: bytes) -> Iterator[Candidate]:
    """Yield the candidates implied by an occurrence of `magic` at `offset`."""
    for signature in _SIGNATURES_BY_MAGIC.get(magic, ()):
        magic_offsets = signature.magic_offsets
        if callable(magic_offsets):
            lookbehind_size = min(offset, _LOOKBEHIND_SIZE)
            magic_offsets = magic_offsets(blob.read_up_to(offset - lookbehind_size, lookbehind_size))
        for magic_offset in magic_offsets:
            if magic_offset <= offset:
                yield Candidate(offset - magic_offset, signature.reader)
