"""SQLite databases (sqlite.org/fileformat2.html).

A long value is split over a chain of overflow pages, so it is reassembled here. A short value is contiguous in the
file, where the search for magic bytes finds it.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from modelassay.scanner.blob import Blob, FormatError, require_format
from modelassay.scanner.readers import Member, ReaderItem, Signature, Span

_TABLE_LEAF_PAGE, _INDEX_LEAF_PAGE, _INDEX_INTERIOR_PAGE = 13, 10, 2
_PAGE_NUMBER_SIZE = 4
_MIN_VALUE_SIZE = 128
_SIZES_BY_SERIAL_TYPE = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0)
"""Serial types from 12 are blobs and strings, and encode their size."""


class _OverflowCell(NamedTuple):
    local_span: Span
    """The start of the record, as offsets in its page."""
    overflow_size: int
    """The number of bytes in overflow pages."""


def read_sqlite(blob: Blob) -> Iterator[ReaderItem]:
    """Yield the long values of the records that have overflow pages."""
    magic, page_size, reserved_size = blob.read_struct(">16sH2xB", 0)
    page_size = 2**16 if page_size == 1 else page_size
    require_format(magic == b"SQLite format 3\0" and page_size >= 512)
    usable_size = page_size - reserved_size
    for page_offset in range(page_size, blob.size, page_size):  # the first page contains only the schema
        if blob.read_integer("B", page_offset) not in (_TABLE_LEAF_PAGE, _INDEX_LEAF_PAGE, _INDEX_INTERIOR_PAGE):
            continue
        page = blob.read_up_to(page_offset, usable_size)
        with suppress(FormatError, struct.error):  # a freed page keeps stale cells
            for (start, end), overflow_size in _iter_overflow_cells(page):
                first_fragment = Span(page_offset + start, page_offset + end)
                fragments = _list_fragments(
                    blob, first_fragment, overflow_size, page_size=page_size, usable_size=usable_size
                )
                yield from _iter_long_values(blob, fragments, page[start:end])


def _iter_overflow_cells(page: bytes) -> Iterator[_OverflowCell]:
    page_type, cell_count = struct.unpack_from(">B2xH", page)
    usable_size, is_interior = len(page), page_type == _INDEX_INTERIOR_PAGE
    max_local_size = usable_size - 35 if page_type == _TABLE_LEAF_PAGE else (usable_size - 12) * 64 // 255 - 23
    min_local_size = (usable_size - 12) * 32 // 255 - 23
    for cell_offset in struct.unpack_from(f">{cell_count}H", page, 12 if is_interior else 8):
        record_size, offset = _decode_varint(page, cell_offset + _PAGE_NUMBER_SIZE if is_interior else cell_offset)
        if record_size <= max_local_size:
            continue
        if page_type == _TABLE_LEAF_PAGE:
            _, offset = _decode_varint(page, offset)  # the rowid
        local_size = min_local_size + (record_size - min_local_size) % (usable_size - _PAGE_NUMBER_SIZE)
        if local_size > max_local_size:
            local_size = min_local_size
        yield _OverflowCell(Span(offset, offset + local_size), record_size - local_size)


def _list_fragments(
    blob: Blob, first_fragment: Span, overflow_size: int, *, page_size: int, usable_size: int
) -> list[Span]:
    """Follow the chain of overflow pages, and return the file ranges of the whole record."""
    require_format(overflow_size <= blob.size)
    fragments, pointer_offset = [first_fragment], first_fragment.end
    while overflow_size:
        page_offset = (blob.read_integer(">I", pointer_offset) - 1) * page_size
        start, size = page_offset + _PAGE_NUMBER_SIZE, min(overflow_size, usable_size - _PAGE_NUMBER_SIZE)
        require_format(page_offset >= 0 and start + size <= blob.size)
        fragments.append(Span(start, start + size))
        pointer_offset = page_offset  # each overflow page starts with the number of the next
        overflow_size -= size
    return fragments


def _iter_long_values(blob: Blob, fragments: list[Span], record_start: bytes) -> Iterator[ReaderItem]:
    """Yield a record's long values. Its header lists their serial types, which give their sizes."""
    value_offset, header_offset = _decode_varint(record_start, 0)
    header_end = min(value_offset, len(record_start))
    while header_offset < header_end:
        serial_type, header_offset = _decode_varint(record_start, header_offset)
        size = _SIZES_BY_SERIAL_TYPE[serial_type] if serial_type < 12 else (serial_type - 12) // 2
        if size >= _MIN_VALUE_SIZE:
            blob.consume_budget(len(fragments))
            if spans := list(_map_to_file_spans(fragments, value_offset, value_offset + size)):
                chunks = (blob.read_exactly(span.start, span.size) for span in spans)
                yield Member(f"value@{spans[0].start}", chunks, declared_size=size)
                yield from spans
        value_offset += size


def _map_to_file_spans(fragments: list[Span], start: int, end: int) -> Iterator[Span]:
    """Yield the file ranges of bytes `start` to `end` of the concatenated fragments."""
    for fragment in fragments:
        size = fragment.size
        if start < size and end > 0:
            yield Span(fragment.start + max(start, 0), fragment.start + min(end, size))
        start, end = start - size, end - size


def _decode_varint(content: bytes, offset: int) -> tuple[int, int]:
    """Return the value and its end offset. SQLite's varints are big-endian, and use all bits of a ninth byte."""
    value = 0
    for size, byte in enumerate(content[offset : offset + 9], 1):
        value = value << 8 | byte if size == 9 else value << 7 | byte & 0x7F
        if byte < 0x80 or size == 9:
            return value, offset + size
    raise FormatError


SIGNATURES = [Signature(read_sqlite)]
