"""A lazy parser of the Protocol Buffers wire format, which does not read the values that it skips."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from modelassay.scanner.blob import Blob, FormatError, TruncatedError, require_format

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_SIZES_BY_WIRE_TYPE = {1: 8, 5: 4}
_MAX_VARINT_SIZE = 10
_MAX_STRING_READ_SIZE = 1024


class Field(NamedTuple):
    """One field of the message in `blob`."""

    blob: Blob
    number: int
    wire_type: int
    value: int
    """A varint's value, or else the offset of the field's content."""
    end: int

    def get_content(self) -> Blob:
        """Return the bytes of a length-delimited field."""
        require_format(self.wire_type == _LENGTH_DELIMITED)
        return self.blob.get_slice(self.value, self.end - self.value)

    def read_string(self) -> bytes:
        """Return the first 1,024 bytes of the content."""
        return self.get_content().read_up_to(0, _MAX_STRING_READ_SIZE)

    def iter_children(self) -> Iterator[Field]:
        """Yield the fields of the nested message."""
        return iter_fields(self.get_content())

    def find_children(self, number: int) -> Iterator[Field]:
        """Yield the fields of the nested message that have the field number `number`."""
        return (child for child in self.iter_children() if child.number == number)

    def get_child(self, *numbers: int) -> Field:
        """Return the first field at a path of field numbers. Raise `FormatError` if there is none."""
        child = next(self.find_children(numbers[0]), None)
        if child is None:
            raise FormatError
        return child.get_child(*numbers[1:]) if numbers[1:] else child

    def iter_integers(self) -> Iterator[int]:
        """Yield the values of a repeated varint field, packed or not."""
        if self.wire_type == _VARINT:
            yield self.value
            return
        packed_values, offset = self.read_string(), 0
        while offset < len(packed_values):
            value, offset = decode_varint(packed_values, offset)
            yield value


def decode_varint(content: bytes, offset: int) -> tuple[int, int]:
    """Return the value and the end offset of the unsigned LEB128 integer at `offset`."""
    value = size = 0
    for byte in content[offset : offset + _MAX_VARINT_SIZE]:
        value |= (byte & 0x7F) << (7 * size)
        size += 1
        if byte < 0x80:
            return value, offset + size
    raise FormatError if size == _MAX_VARINT_SIZE else TruncatedError


def iter_fields(blob: Blob) -> Iterator[Field]:
    """Yield a message's fields. The last may extend past `blob`, so that a truncated model is still recognized."""
    offset = 0
    while offset < blob.size:
        header = blob.read_up_to(offset, 16)
        key, header_size = decode_varint(header, 0)
        number, wire_type = key >> 3, key & 7
        require_format(number)
        if wire_type == _VARINT:
            value, header_size = decode_varint(header, header_size)
            end = offset + header_size
        elif wire_type == _LENGTH_DELIMITED:
            content_size, header_size = decode_varint(header, header_size)
            value = offset + header_size
            end = value + content_size
        else:
            require_format(wire_type in _FIXED_SIZES_BY_WIRE_TYPE)
            value = offset + header_size
            end = value + _FIXED_SIZES_BY_WIRE_TYPE[wire_type]
        yield Field(blob, number, wire_type, value, end)
        offset = end
    if offset > blob.size:
        raise TruncatedError


def iter_message_fields(
    blob: Blob,
    *,
    varint_fields: Collection[int] = (),
    string_fields: Collection[int] = (),
    message_fields: Collection[int] = (),
) -> Iterator[Field]:
    """Yield the fields of a message that other data may follow.

    A message has no end marker, so it ends at the first field that is unknown, out of order or malformed.

    Args:
        blob: Starts with the message.
        varint_fields: The numbers of the schema's varint fields.
        string_fields: The numbers of its string fields.
        message_fields: The numbers of its message fields, which may repeat.
    """
    previous_number = 0
    with suppress(FormatError):
        for field in iter_fields(blob):
            number = field.number
            if field.wire_type == _VARINT:
                require_format(number in varint_fields and number > previous_number)
            elif number in string_fields:
                require_format(number > previous_number and field.end <= blob.size and b"\0" not in field.read_string())
            else:
                require_format(number in message_fields and number >= previous_number and _is_valid_message(field))
            yield field
            previous_number = number


def _is_valid_message(field: Field) -> bool:
    """Return whether the content parses as a message. Truncation is accepted only at the end of a whole file."""
    is_truncated = field.end > field.blob.size
    try:
        for _ in field.iter_children():
            pass
    except TruncatedError:
        return is_truncated and field.blob.is_whole_file
    return not is_truncated or field.blob.is_whole_file


def iter_header_sizes(preceding_bytes: bytes) -> Iterator[int]:
    """Yield the possible sizes of the key and length of a length-delimited field 1 that end `preceding_bytes`."""
    return (size for size in range(2, 7) if len(preceding_bytes) >= size and preceding_bytes[-size] == 0x0A)
