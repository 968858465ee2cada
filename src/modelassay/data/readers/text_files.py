"""Decompressing and decoding a text file within the size limits."""

import gzip
from pathlib import Path

from modelassay.core.errors import InputError
from modelassay.core.files import validate_encoding
from modelassay.core.limits import MAX_LINE_LENGTH, MIB, validate_decompressed_size, validate_table_size

_GZIP_MAGIC = b"\x1f\x8b"


def read_as_utf8(file: Path, encoding: str) -> bytes:
    """Return the text of `file`, which may be gzipped, transcoded from `encoding` to UTF-8 with no byte order mark."""
    try:
        text = _read_file_bytes(file).decode(validate_encoding(encoding))
    except UnicodeError as error:
        raise _build_decoding_error(file, encoding) from error
    if "\0" in text[:4]:  # UTF-16 decodes without an error in 8-bit encodings
        raise _build_decoding_error(file, encoding)
    return text.removeprefix("\ufeff").encode()


def read_nonempty_lines(data: bytes, file: Path) -> dict[int, str]:
    """Return the non-blank lines of `data`, the UTF-8 content of `file`, by their line number from 1."""
    validate_line_lengths(data, file)
    validate_table_size(file, get_line_number(data, len(data)), 1)
    lines = (line.decode("utf-8-sig") for line in data.splitlines())
    return {line_number: line for line_number, line in enumerate(lines, start=1) if line.strip()}


def validate_line_lengths(data: bytes, file: Path) -> None:
    """Raise `InputError` if a line of `data`, the content of `file`, is longer than `MAX_LINE_LENGTH` bytes."""
    offset = 0
    while len(data) - offset > MAX_LINE_LENGTH:
        line_end = max(data.rfind(newline, offset, offset + MAX_LINE_LENGTH + 1) for newline in (b"\n", b"\r"))
        if line_end < 0:
            raise InputError(
                f"Line {get_line_number(data, offset)} of {file.name} is over the limit of "
                f"{MAX_LINE_LENGTH // MIB} MiB. Put one record on each line, or save the table as Parquet."
            )
        offset = line_end + 1


def get_line_number(data: bytes, offset: int) -> int:
    """Return the number, from 1, of the line that holds the byte at `offset`."""
    return (data.count(b"\n", 0, offset) or data.count(b"\r", 0, offset)) + 1


def _read_file_bytes(file: Path) -> bytes:
    with file.open("rb") as raw_stream:
        if raw_stream.read(len(_GZIP_MAGIC)) != _GZIP_MAGIC:
            return file.read_bytes()
    with gzip.open(file) as stream:
        while stream.read(MIB):  # a first pass for the size, so that a rejected file takes no memory
            validate_decompressed_size(file, stream.tell(), "If this is the intended file, decompress it first.")
        size = stream.tell()
        stream.seek(0)
        return stream.read(size)


def _build_decoding_error(file: Path, encoding: str) -> InputError:
    return InputError(
        f"{file} is not {encoding} text. Set `encoding` (--encoding) to the file's encoding, "
        "such as cp1252 or utf-16, or save the file as UTF-8."
    )
