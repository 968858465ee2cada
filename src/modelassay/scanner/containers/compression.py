"""Compressed streams, decompressed one chunk at a time."""

import bz2
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from typing import Any

from modelassay.scanner.blob import CHUNK_SIZE, Blob, FormatError, TruncatedError, require_format
from modelassay.scanner.limits import MIB
from modelassay.scanner.readers import Member, ReaderItem, Signature, Span

_LZMA_MEMORY_LIMIT = 192 * MIB
_MIN_VALID_FILE_SIZE = 256
_MIN_VALID_EMBEDDED_SIZE = 4096
_SKIPPABLE_FRAME = re.compile(rb"[\x50-\x5f]\x2a\x4d\x18")  # Zstandard

_DECOMPRESSOR_FACTORIES: dict[str, Callable[[], Any]] = {
    "deflate": lambda: zlib.decompressobj(-zlib.MAX_WBITS),
    "zlib": zlib.decompressobj,
    "gzip": lambda: zlib.decompressobj(16 + zlib.MAX_WBITS),
    "bzip2": bz2.BZ2Decompressor,
    "xz": lambda: lzma.LZMADecompressor(memlimit=_LZMA_MEMORY_LIMIT),
    "zstd": zstd.ZstdDecompressor,
}
_MAGICS = {
    "gzip": (b"\x1f\x8b\x08",),
    "bzip2": tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)),
    "xz": (b"\xfd7zXZ\0",),
    "zstd": (b"\x28\xb5\x2f\xfd",),
}
_WEAK_MAGICS = {"zlib": (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda"), "xz": (b"\x5d\0\0",)}
"""These often occur by chance, so they count only at the start of a file."""


class DecompressionStream:
    """Iterates over the decompressed chunks of one stream at the start of a blob.

    Args:
        blob: The compressed bytes, which other data may follow.
        method: "deflate", "zlib", "gzip", "bzip2", "xz" or "zstd".
        header: Bytes to pass to the decompressor before those of `blob`.

    Attributes:
        end: The number of bytes of `blob` consumed so far; after the iteration, the size of the stream.
    """

    def __init__(self, blob: Blob, method: str, *, header: bytes = b"") -> None:
        self._blob, self._method, self._header = blob, method, header
        self.end = 0

    def __iter__(self) -> Iterator[bytes]:
        decompressor, pending_input, read_size = _DECOMPRESSOR_FACTORIES[self._method](), self._header, 512
        while not decompressor.eof:
            try:
                output = decompressor.decompress(pending_input, CHUNK_SIZE)
            except (zlib.error, lzma.LZMAError, zstd.ZstdError, OSError) as error:
                raise FormatError from error
            pending_input = getattr(decompressor, "unconsumed_tail", b"")  # only zlib returns unconsumed input
            if output:
                yield output
            if not (pending_input or decompressor.eof or len(output) == CHUNK_SIZE):
                if not (pending_input := self._blob.read_up_to(self.end, read_size)):
                    raise TruncatedError
                self.end += len(pending_input)
                read_size = min(8 * read_size, CHUNK_SIZE // 4)
        self.end -= len(decompressor.unused_data)


def read_compressed_stream(blob: Blob) -> Iterator[ReaderItem]:
    """Yield the decompressed content as one unnamed member."""
    start = _skip_skippable_frames(blob, 0)
    method = _detect_method(blob, _MAGICS, start)
    is_certain = method is not None and blob.is_whole_file
    method = method or _detect_method(blob, _WEAK_MAGICS, 0)
    if method is None:
        raise FormatError
    require_format(is_certain or _is_valid_stream(blob.get_slice(start), method))
    end = 0

    def iter_chunks(offset: int) -> Iterator[bytes]:
        """Join consecutive streams, which parallel compressors write for one file."""
        nonlocal end
        while True:
            stream = DecompressionStream(blob.get_slice(offset), method)
            yield from stream
            offset = end = _skip_skippable_frames(blob, offset + stream.end)
            if not blob.has_prefix(_MAGICS.get(method, ()), offset):
                return

    yield Member("", iter_chunks(start))
    if not end:  # no stream was read to its end
        end = blob.size if is_certain else 1
    yield Span(0, end)


def _detect_method(blob: Blob, magics_by_method: dict[str, tuple[bytes, ...]], offset: int) -> str | None:
    return next((method for method, magics in magics_by_method.items() if blob.has_prefix(magics, offset)), None)


def _skip_skippable_frames(blob: Blob, offset: int) -> int:
    while _SKIPPABLE_FRAME.match(header := blob.read_up_to(offset, 8)):
        offset += 8 + int.from_bytes(header[4:], "little")
    return offset


def _is_valid_stream(blob: Blob, method: str) -> bool:
    """Decompress the start. Magic bytes occur by chance, but a long or properly terminated stream does not."""
    stream, decompressed_size = DecompressionStream(blob, method), 0
    min_size = _MIN_VALID_FILE_SIZE if blob.is_whole_file else _MIN_VALID_EMBEDDED_SIZE
    for chunk in stream:
        decompressed_size += len(chunk)
        if decompressed_size >= CHUNK_SIZE or min(decompressed_size, stream.end) >= min_size:
            break
    return decompressed_size > 0


SIGNATURES = [
    Signature(read_compressed_stream),
    Signature(read_compressed_stream, magics=tuple(magic for magics in _MAGICS.values() for magic in magics)),
]
