"""Bounded random access to bytes in memory or on disk."""

import hashlib
import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any, BinaryIO

from modelassay.scanner.limits import MIB

CHUNK_SIZE = MIB
MAX_READ_SIZE = 32 * MIB

_COST_PER_OPERATION = 64
_READ_BUDGET_PER_BYTE = 100
_MAX_PREFIX_SIZE = 64


class FormatError(Exception):
    """The bytes are not in the format that a reader expects."""


class TruncatedError(FormatError):
    """A structure extends past the end of the bytes."""


class ReadLimitError(Exception):
    """The readers of a file have exhausted its read budget by reading it repeatedly."""


def require_format(condition: object) -> None:
    """Raise `FormatError` unless `condition` is true."""
    if not condition:
        raise FormatError


def round_up(size: int, alignment: int) -> int:
    """Return the smallest multiple of `alignment` that is at least `size`."""
    return size + -size % alignment


@dataclass(slots=True)
class _Source:
    file: IO[bytes]
    read_budget: int


@dataclass(slots=True)
class Blob:
    """A byte range of a file. Offsets are relative to the start of the range.

    A blob and its slices share a read budget that is proportional to the file's size, so scan time stays linear in it.
    """

    _source: _Source
    _start: int
    size: int
    is_whole_file: bool
    """True for a whole file, whose corruption is reported. False for a candidate range, which may be a false match."""

    @staticmethod
    def from_file(file: IO[bytes], size: int, *, start: int = 0) -> Blob:
        """Return `size` bytes of `file` from `start` as a whole file, with a new read budget."""
        source = _Source(file, read_budget=MAX_READ_SIZE + _READ_BUDGET_PER_BYTE * size)
        return Blob(source, start, size, is_whole_file=True)

    @staticmethod
    def from_bytes(content: bytes) -> Blob:
        """Return `content` as a whole file."""
        return Blob.from_file(io.BytesIO(content), len(content))

    def as_whole_file(self) -> Blob:
        """Return the same range as a whole file, with a new read budget."""
        return Blob.from_file(self._source.file, self.size, start=self._start)

    def get_slice(self, offset: int, size: int | None = None) -> Blob:
        """Return up to `size` bytes from `offset`, or all of them. Raise `TruncatedError` if `offset` is outside."""
        if not 0 <= offset <= self.size:
            raise TruncatedError
        size = self.size - offset if size is None else max(0, min(size, self.size - offset))
        return Blob(self._source, self._start + offset, size, self.is_whole_file and size == self.size)

    def consume_budget(self, size: int = 0) -> None:
        """Charge one operation on `size` bytes to the read budget. Raise `ReadLimitError` if it is exhausted."""
        self._source.read_budget -= _COST_PER_OPERATION + size
        if self._source.read_budget < 0:
            raise ReadLimitError

    def read_up_to(self, offset: int, size: int) -> bytes:
        """Return `size` bytes from `offset`, or fewer at the end. Raise `FormatError` for over `MAX_READ_SIZE`."""
        size = min(size, self.size - offset)
        if offset < 0 or size <= 0:
            return b""
        require_format(size <= MAX_READ_SIZE)
        self.consume_budget(size)
        self._source.file.seek(self._start + offset)
        content = self._source.file.read(size)
        if len(content) < size:
            raise OSError(0, "it was truncated during the scan")
        return content

    def read_exactly(self, offset: int, size: int) -> bytes:
        """Return `size` bytes from `offset`. Raise `TruncatedError` if there are fewer."""
        require_format(offset >= 0 and size >= 0)
        if offset + size > self.size:
            raise TruncatedError
        return self.read_up_to(offset, size)

    def read_struct(self, layout: str, offset: int) -> tuple[Any, ...]:
        """Unpack the `struct` format `layout` at `offset`."""
        return struct.unpack(layout, self.read_exactly(offset, struct.calcsize(layout)))

    def read_integer(self, layout: str, offset: int) -> int:
        """Return the first value of the `struct` format `layout` at `offset`."""
        return int(self.read_struct(layout, offset)[0])

    def has_prefix(self, prefix: bytes | tuple[bytes, ...], offset: int = 0) -> bool:
        """Return whether the bytes at `offset` start with `prefix`, or with one of several, of up to 64 bytes."""
        return self.read_up_to(offset, _MAX_PREFIX_SIZE).startswith(prefix)

    def find_start(self, pattern: bytes, offset: int = 0) -> int:
        """Return the offset of the next `pattern`, or -1. The cost is proportional to the distance."""
        window_size = 128
        while offset < self.size:
            if (index := self.read_up_to(offset, window_size + len(pattern)).find(pattern)) >= 0:
                return offset + index
            offset, window_size = offset + window_size, min(4 * window_size, CHUNK_SIZE)
        return -1

    def find_end(self, pattern: bytes, offset: int = 0) -> int:
        """Return the offset just after the next `pattern`. Raise `TruncatedError` if there is none."""
        if (start := self.find_start(pattern, offset)) < 0:
            raise TruncatedError
        return start + len(pattern)

    def __contains__(self, pattern: bytes) -> bool:
        return self.find_start(pattern) >= 0

    def iter_chunks(self) -> Iterator[bytes]:
        """Yield the content in chunks of `CHUNK_SIZE`."""
        return (self.read_up_to(offset, CHUNK_SIZE) for offset in range(0, self.size, CHUNK_SIZE))

    def compute_digest(self) -> str:
        """Return the hexadecimal SHA-256 of the content."""
        digest = hashlib.sha256()
        for chunk in self.iter_chunks():
            digest.update(chunk)
        return digest.hexdigest()

    def open_stream(self) -> BinaryIO:
        """Return a buffered, seekable stream of the content."""
        return io.BufferedReader(_BlobStream(self))

    def open_bounded_stream(self) -> io.RawIOBase:
        """Return a stream that raises `FormatError` for a read of over `MAX_READ_SIZE`.

        It is for libraries that would allocate whatever size a header declares.
        """
        return _BoundedBlobStream(self)


class Cursor:
    """Reads a blob sequentially. Each method advances `offset` past the bytes that it handles."""

    def __init__(self, blob: Blob, offset: int = 0) -> None:
        self.blob, self.offset = blob, offset

    def read_bytes(self, size: int) -> bytes:
        """Return the next `size` bytes. Raise `TruncatedError` if there are fewer."""
        self.offset += size
        return self.blob.read_exactly(self.offset - size, size)

    def read_struct(self, layout: str) -> tuple[Any, ...]:
        """Unpack the `struct` format `layout`."""
        return struct.unpack(layout, self.read_bytes(struct.calcsize(layout)))

    def read_integer(self, layout: str) -> int:
        """Return the first value of the `struct` format `layout`."""
        return int(self.read_struct(layout)[0])

    def skip_bytes(self, size: int) -> None:
        """Advance by `size` bytes, possibly past the end."""
        require_format(size >= 0)
        self.offset += size


class _BlobStream(io.RawIOBase):
    def __init__(self, blob: Blob) -> None:
        self._blob, self._offset = blob, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._offset, io.SEEK_END: self._blob.size}[whence]
        self._offset = max(0, origin + offset)
        return self._offset

    def readinto(self, buffer: Any) -> int:
        content = self._blob.read_up_to(self._offset, min(len(buffer), CHUNK_SIZE))
        buffer[: len(content)] = content
        self._offset += len(content)
        return len(content)


class _BoundedBlobStream(_BlobStream):
    def read(self, size: int = -1, /) -> bytes:
        content = self._blob.read_up_to(self._offset, self._blob.size if size < 0 else size)
        self._offset += len(content)
        return content
