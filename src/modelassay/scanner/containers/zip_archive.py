"""Zip archives, which include APK, IPA, JAR and wheel files.

`zipfile` parses the central directory. Members are decompressed here, so that the output size is bounded.
"""

import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from modelassay.scanner.blob import Blob, FormatError, require_format
from modelassay.scanner.containers.compression import DecompressionStream
from modelassay.scanner.formats.zip_models import identify_zip_model
from modelassay.scanner.readers import Member, ReaderItem, Signature, SkippedEntry, Span

END_RECORD_MAGIC = b"PK\5\6"
END_RECORD_SIZE = 22

_LOCAL_HEADER_MAGIC = b"PK\3\4"
_LOCAL_HEADER_SIZE = 30
_DATA_DESCRIPTOR_MAGIC = b"PK\7\x08"
_DATA_DESCRIPTOR_SIZE = 16
_ENCRYPTED_FLAG = 1
_ZIP_XZ = 95
_DECOMPRESSION_METHODS = {
    zipfile.ZIP_DEFLATED: "deflate",
    zipfile.ZIP_BZIP2: "bzip2",
    zipfile.ZIP_LZMA: "xz",
    zipfile.ZIP_ZSTANDARD: "zstd",
    _ZIP_XZ: "xz",
}
_ENCRYPTED_REASON = "The member is encrypted. Scan a copy without the password."


class _LocalHeader(NamedTuple):
    name: str
    is_encrypted: bool
    method: int
    data_offset: int


def read_zip(blob: Blob) -> Iterator[ReaderItem]:
    """Yield the members of a zip archive, or one model if the archive itself is a model format."""
    require_format(blob.has_prefix(_LOCAL_HEADER_MAGIC))
    if not blob.is_whole_file:
        _read_local_header(blob, 0)  # rejects a false match before the search for an end record
    for archive in _iter_archive_candidates(blob):
        if entries := _read_central_directory(archive):
            yield from _read_entries(archive, entries)
            return
    if blob.is_whole_file:
        yield SkippedEntry(
            "The zip's central directory is missing, corrupt or too large. Download or build the file again."
        )
    yield from _recover_members(blob)


def measure_zip(blob: Blob) -> int:
    """Return the size of the zip archive at the start of `blob`, or 0 if there is none."""
    return next((archive.size for archive in _iter_archive_candidates(blob) if _read_central_directory(archive)), 0)


def _iter_archive_candidates(blob: Blob) -> Iterator[Blob]:
    """Yield each prefix of `blob` that ends with an end record and its comment."""
    if blob.is_whole_file and blob.has_prefix(END_RECORD_MAGIC, blob.size - END_RECORD_SIZE):
        yield blob
    offset = 0
    while (offset := blob.find_start(END_RECORD_MAGIC, offset + 1)) >= 0 and offset + END_RECORD_SIZE <= blob.size:
        comment_size = blob.read_integer("<H", offset + 20)
        yield blob.get_slice(0, offset + END_RECORD_SIZE + comment_size)


def _read_central_directory(archive: Blob) -> list[zipfile.ZipInfo]:
    """Return the entries, or none if the directory is invalid or belongs to a nested zip."""
    with suppress(zipfile.BadZipFile, FormatError, ValueError, NotImplementedError, struct.error, OverflowError):
        entries = zipfile.ZipFile(archive.open_bounded_stream()).infolist()
        if any(entry.header_offset == 0 for entry in entries):
            return entries
    return []


def _read_entries(archive: Blob, entries: list[zipfile.ZipInfo]) -> Iterator[ReaderItem]:
    entries_by_name = {entry.filename: entry for entry in entries}

    def read_first_chunk(name: str) -> bytes:
        entry = entries_by_name[name]
        data = archive.get_slice(_read_local_header(archive, entry.header_offset).data_offset, entry.compress_size)
        return next(iter(_decompress_member(data, entry)), b"")

    with suppress(FormatError):
        yield identify_zip_model(entries_by_name.keys(), read_first_chunk, archive.size)
        return
    for entry in entries:
        yield from _read_entry(archive, entry)
    yield Span(archive.size - END_RECORD_SIZE, archive.size)


def _read_entry(archive: Blob, entry: zipfile.ZipInfo) -> Iterator[ReaderItem]:
    try:
        data_offset = _read_local_header(archive, entry.header_offset).data_offset
        data = archive.get_slice(data_offset, entry.compress_size)
    except FormatError:
        reason = "The member's zip header is corrupt. Download or build the file again."
        yield SkippedEntry(reason, member_name=entry.filename)
        return
    if entry.flag_bits & _ENCRYPTED_FLAG:
        yield SkippedEntry(_ENCRYPTED_REASON, member_name=entry.filename)
    elif entry.compress_type != zipfile.ZIP_STORED and entry.compress_type not in _DECOMPRESSION_METHODS:
        reason = f"Zip compression method {entry.compress_type} is unsupported. Unpack the zip and scan the directory."
        yield SkippedEntry(reason, member_name=entry.filename)
    elif data.size or entry.file_size:
        chunks = _verify_checksum(_decompress_member(data, entry), entry.CRC)
        yield Member(entry.filename, chunks, declared_size=entry.file_size)
    yield Span(entry.header_offset, data_offset + entry.compress_size)


def _read_local_header(blob: Blob, offset: int) -> _LocalHeader:
    magic, version, flags, method, name_size, extra_size = blob.read_struct("<4sBxHH16xHH", offset)
    require_format(magic == _LOCAL_HEADER_MAGIC and version < 64 and method < 100 and name_size)
    name_offset = offset + _LOCAL_HEADER_SIZE
    return _LocalHeader(
        name=blob.read_exactly(name_offset, name_size).decode(errors="replace"),
        is_encrypted=bool(flags & _ENCRYPTED_FLAG),
        method=method,
        data_offset=name_offset + name_size + extra_size,
    )


def _decompress_member(data: Blob, entry: zipfile.ZipInfo) -> Iterable[bytes]:
    if entry.compress_type == zipfile.ZIP_STORED:
        return data.iter_chunks()
    require_format(entry.compress_type in _DECOMPRESSION_METHODS)
    if entry.compress_type == zipfile.ZIP_LZMA:  # convert zip's 9-byte LZMA header to that of an .lzma file
        header = data.read_up_to(4, 5) + struct.pack("<Q", entry.file_size)
        return DecompressionStream(data.get_slice(min(9, data.size)), "xz", header=header)
    return DecompressionStream(data, _DECOMPRESSION_METHODS[entry.compress_type])


def _verify_checksum(chunks: Iterable[bytes], expected_checksum: int) -> Iterator[bytes]:
    """Yield `chunks`, then raise `FormatError` if their CRC-32 differs."""
    checksum = 0
    for chunk in chunks:
        checksum = zlib.crc32(chunk, checksum)
        yield chunk
    require_format(checksum == expected_checksum)


def _recover_members(blob: Blob) -> Iterator[ReaderItem]:
    """Yield deflated members without a central directory. The search for magic bytes covers stored ones."""
    offset = 0
    with suppress(FormatError):
        while True:
            header = _read_local_header(blob, offset)
            require_format(header.name.isprintable())
            if header.is_encrypted:
                yield SkippedEntry(_ENCRYPTED_REASON, member_name=header.name)
                return
            require_format(header.method == zipfile.ZIP_DEFLATED)
            stream = DecompressionStream(blob.get_slice(header.data_offset), "deflate")
            yield Member(header.name, iter(stream))
            end = header.data_offset + stream.end
            yield Span(offset, end)
            offset = end + _DATA_DESCRIPTOR_SIZE if blob.has_prefix(_DATA_DESCRIPTOR_MAGIC, end) else end


SIGNATURES = [Signature(read_zip), Signature(read_zip, magics=(_LOCAL_HEADER_MAGIC,))]
