"""WebAssembly modules.

Optimizers remove runs of zeros from the data section, so a model is contiguous only in the initialized memory.
"""

from collections.abc import Iterator
from typing import NamedTuple

from modelassay.scanner.blob import CHUNK_SIZE, Blob, Cursor, FormatError, require_format
from modelassay.scanner.formats.protobuf import decode_varint
from modelassay.scanner.readers import Member, ReaderItem, Signature, SkippedEntry, Span

_MAGIC = b"\0asm\1\0\0\0"
_DATA_SECTION_ID = 11
_PASSIVE_MODE, _EXPLICIT_MEMORY_MODE = 1, 2
_CONST_OPCODES = (0x41, 0x42)
_END_OPCODE = b"\x0b"
_MAX_GAP_SIZE = 16 * CHUNK_SIZE
_TRAILING_ZERO_COUNT = 64


class _DataSegment(NamedTuple):
    address: int
    span: Span


def read_wasm(blob: Blob) -> Iterator[ReaderItem]:
    """Yield the initialized memory of a module that has several data segments."""
    require_format(blob.has_prefix(_MAGIC))
    cursor, segments = Cursor(blob, len(_MAGIC)), []
    try:
        while cursor.offset < blob.size:
            section_id, section_size = cursor.read_integer("B"), _read_leb128(cursor)
            require_format(cursor.offset + section_size <= blob.size)
            if section_id == _DATA_SECTION_ID:
                segments = sorted(_iter_fixed_segments(Cursor(blob, cursor.offset)))
            cursor.skip_bytes(section_size)
    except FormatError:
        yield SkippedEntry("The WebAssembly module is corrupt or truncated. Download or build it again.")
    if len(segments) > 1:
        yield Member("memory", _iter_memory_chunks(blob, segments))
        yield from (segment.span for segment in segments)


def _read_leb128(cursor: Cursor) -> int:
    value, size = decode_varint(cursor.blob.read_up_to(cursor.offset, 10), 0)
    cursor.skip_bytes(size)
    return value


def _iter_fixed_segments(cursor: Cursor) -> Iterator[_DataSegment]:
    """Yield the segments with a constant address. The search for magic bytes covers the others."""
    for _ in range(_read_leb128(cursor)):
        mode, address = _read_leb128(cursor), None
        if mode == _EXPLICIT_MEMORY_MODE:
            _read_leb128(cursor)  # the memory index
        if mode != _PASSIVE_MODE:
            opcode, operand = cursor.read_integer("B"), _read_leb128(cursor)
            if cursor.read_bytes(1) != _END_OPCODE:
                return
            address = operand if opcode in _CONST_OPCODES else None
        size = _read_leb128(cursor)
        require_format(cursor.offset + size <= cursor.blob.size)
        if address is not None:
            yield _DataSegment(address, Span(cursor.offset, cursor.offset + size))
        cursor.skip_bytes(size)


def _iter_memory_chunks(blob: Blob, segments: list[_DataSegment]) -> Iterator[bytes]:
    previous_end = 0
    for address, span in segments:
        yield bytes(min(max(0, address - previous_end), _MAX_GAP_SIZE))
        yield from blob.get_slice(span.start, span.size).iter_chunks()
        previous_end = address + span.size
    yield bytes(_TRAILING_ZERO_COUNT)


SIGNATURES = [Signature(read_wasm)]
