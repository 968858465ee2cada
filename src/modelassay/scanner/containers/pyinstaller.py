"""PyInstaller's archive at the end of an executable, and the PYZ archive of modules inside it."""

from collections.abc import Iterator

from modelassay.scanner.blob import Blob, FormatError, require_format
from modelassay.scanner.containers.compression import DecompressionStream
from modelassay.scanner.containers.unsupported import EXECUTABLE_MAGICS
from modelassay.scanner.limits import MIB
from modelassay.scanner.readers import Member, ReaderItem, Signature, SkippedEntry, Span

_COOKIE_MAGIC = b"MEI\014\013\012\013\016"
_COOKIE_SIZE = 88
_ENTRY_HEADER_SIZE = 18
_MAX_CODE_SIGNATURE_SIZE = 16 * MIB
_ZLIB_FIRST_BYTE = b"\x78"
_CORRUPT_ARCHIVE = SkippedEntry("The PyInstaller archive is corrupt or truncated. Download or build it again.")


def read_pyinstaller_bundle(blob: Blob) -> Iterator[ReaderItem]:
    """Yield the files that are bundled in an executable."""
    require_format(blob.has_prefix(EXECUTABLE_MAGICS) or blob.has_prefix(_COOKIE_MAGIC, blob.size - _COOKIE_SIZE))
    tail_offset = max(0, blob.size - _MAX_CODE_SIGNATURE_SIZE)
    cookie_offset = tail_offset + blob.read_up_to(tail_offset, blob.size).rfind(_COOKIE_MAGIC)
    try:
        require_format(cookie_offset >= tail_offset)
        archive_size, table_offset, table_size = blob.read_struct(">3I", cookie_offset + len(_COOKIE_MAGIC))
        archive_start = cookie_offset + _COOKIE_SIZE - archive_size
        require_format(archive_start >= 0 and table_offset + table_size <= archive_size)
    except FormatError:
        # A bootloader that is this large has a payload, even if its cookie is missing.
        require_format(blob.size > MIB and b"\0pyi-runtime-tmpdir\0" in blob.read_up_to(0, MIB))
        yield _CORRUPT_ARCHIVE
        return
    entry_offset = archive_start + table_offset
    table_end = entry_offset + table_size
    try:
        while entry_offset < table_end:
            entry_size, data_offset, stored_size, full_size, is_compressed = blob.read_struct(">4IB", entry_offset)
            require_format(entry_size >= _ENTRY_HEADER_SIZE and data_offset + stored_size <= archive_size)
            padded_name = blob.read_exactly(entry_offset + _ENTRY_HEADER_SIZE, entry_size - _ENTRY_HEADER_SIZE)
            name = padded_name.rstrip(b"\0").decode(errors="replace") or "unnamed"
            data_start = archive_start + data_offset
            data = blob.get_slice(data_start, stored_size)
            content = iter(DecompressionStream(data, "zlib")) if is_compressed else data
            yield Member(name, content, declared_size=full_size)
            yield Span(data_start, data_start + stored_size)
            entry_offset += entry_size
    except FormatError:
        yield _CORRUPT_ARCHIVE


def read_pyz_archive(blob: Blob) -> Iterator[ReaderItem]:
    """Yield the modules, named by offset. Their real names are in a marshalled table, which is unsafe to load."""
    require_format(blob.has_prefix(b"PYZ\0"))
    table_offset = blob.read_integer(">I", 8)
    offset = 16 if blob.has_prefix(_ZLIB_FIRST_BYTE, 16) else 17
    while offset < table_offset:
        if not blob.has_prefix(_ZLIB_FIRST_BYTE, offset):
            yield SkippedEntry("The modules are encrypted or corrupt. Scan the directory that they were built from.")
            return
        stream = DecompressionStream(blob.get_slice(offset), "zlib")
        yield Member(f"module@{offset}", iter(stream))
        require_format(stream.end)
        offset += stream.end
    yield Span(0, offset)


SIGNATURES = [Signature(read_pyinstaller_bundle), Signature(read_pyz_archive)]
