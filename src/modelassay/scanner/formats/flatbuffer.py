"""A minimal FlatBuffers parser."""

import struct
from collections.abc import Iterator

from modelassay.scanner.blob import Blob, FormatError, TruncatedError, require_format, round_up

_MAX_STRING_READ_SIZE = 256
_MAX_INTEGER_COUNT = 1024


class FlatBuffer:
    """A buffer at the start of a blob.

    The format declares no size, so the size is the largest end offset that was read. Readers therefore read some
    fields only to extend it.
    """

    def __init__(self, blob: Blob) -> None:
        self.blob, self._end = blob, 0

    def read_root(self) -> Table:
        """Return the root table."""
        offset = self.blob.read_integer("<I", 0)
        require_format(8 <= offset < 4096)
        return Table(self, offset)

    def extend_to(self, end: int) -> None:
        """Include the bytes up to offset `end`. Raise `TruncatedError` if the blob is shorter."""
        if end > self.blob.size:
            raise TruncatedError
        self._end = max(self._end, end)

    def compute_size(self, *, alignment: int = 4) -> int:
        """Return the size so far, with the trailing padding that aligns the object that was written first."""
        if self.blob.is_whole_file and self.blob.size - self._end < 64:
            return self.blob.size
        padded_end = round_up(self._end, alignment)
        is_padded = padded_end <= self.blob.size and not any(self.blob.read_up_to(self._end, padded_end - self._end))
        return padded_end if is_padded else self._end


class Table:
    """A table. A `slot` is the index of a field in the schema."""

    def __init__(self, buffer: FlatBuffer, offset: int) -> None:
        self._buffer, self._blob, self._offset = buffer, buffer.blob, offset
        vtable_offset = offset - self._blob.read_integer("<i", offset)
        vtable_size, table_size = self._blob.read_struct("<2H", vtable_offset)
        require_format(offset % 4 == 0 and 4 <= vtable_size <= 512 and vtable_size % 2 == 0 and table_size >= 4)
        self._field_offsets: tuple[int, ...] = self._blob.read_struct(f"<{vtable_size // 2 - 2}H", vtable_offset + 4)
        require_format(max(self._field_offsets, default=0) < table_size)
        buffer.extend_to(max(offset + table_size, vtable_offset + vtable_size))

    def has_field(self, slot: int) -> bool:
        """Return whether the field is present."""
        return slot < len(self._field_offsets) and self._field_offsets[slot] != 0

    def read_integer(self, slot: int, layout: str) -> int:
        """Return a scalar field with the `struct` format `layout`, or 0 if it is absent."""
        if not self.has_field(slot):
            return 0
        return self._blob.read_integer(layout, self._offset + self._field_offsets[slot])

    def read_vector(self, slot: int, *, item_size: int = 1) -> range:
        """Return the offsets of a vector's items, or an empty range if it is absent."""
        if not self.has_field(slot):
            return range(0)
        offset = self._resolve_reference(self._offset + self._field_offsets[slot])
        end = offset + 4 + item_size * self._blob.read_integer("<I", offset)
        self._buffer.extend_to(end)
        return range(offset + 4, end, item_size)

    def read_integers(self, slot: int, layout: str) -> list[int]:
        """Return the first 1,024 items of a vector with the `struct` format `layout`."""
        offsets = self.read_vector(slot, item_size=struct.calcsize(layout))
        return [self._blob.read_integer(layout, offset) for offset in offsets[:_MAX_INTEGER_COUNT]]

    def read_string(self, slot: int) -> bytes:
        """Return the first 256 bytes of a string, which is empty if it is absent."""
        if offsets := self.read_vector(slot):
            require_format(self._blob.read_exactly(offsets.stop, 1) == b"\0")
            self._buffer.extend_to(offsets.stop + 1)
        return self._blob.read_up_to(offsets.start, min(len(offsets), _MAX_STRING_READ_SIZE))

    def read_table(self, slot: int) -> Table:
        """Return a nested table. Raise `FormatError` if it is absent."""
        if not self.has_field(slot):
            raise FormatError
        return Table(self._buffer, self._resolve_reference(self._offset + self._field_offsets[slot]))

    def iter_tables(self, slot: int) -> Iterator[Table]:
        """Yield the items of a vector of tables."""
        offsets = self.read_vector(slot, item_size=4)
        return (Table(self._buffer, self._resolve_reference(offset)) for offset in offsets)

    def _resolve_reference(self, offset: int) -> int:
        return offset + self._blob.read_integer("<I", offset)
