"""Tar archives, which include npm packages, container images and their layers."""

import tarfile
from collections.abc import Iterator
from typing import IO, cast

from modelassay.scanner.blob import CHUNK_SIZE, Blob, FormatError, TruncatedError, require_format
from modelassay.scanner.readers import Member, ReaderItem, Signature, SkippedEntry, Span

_MAGICS = (b"ustar\x0000", b"ustar  \0")
_MAGIC_OFFSET = 257
_PARSE_ERRORS = (tarfile.TarError, FormatError, ValueError, OverflowError, RecursionError, IndexError)


def read_tar(blob: Blob) -> Iterator[ReaderItem]:
    """Yield the files of a tar archive, up to any corruption."""
    require_format(_has_valid_header(blob) or (blob.is_whole_file and blob.has_prefix(_MAGICS, _MAGIC_OFFSET)))
    end = 0
    try:
        archive = tarfile.TarFile(fileobj=cast(IO[bytes], blob.open_bounded_stream()), encoding="utf-8")
        while (entry := archive.next()) is not None:
            require_format(archive.offset > end and entry.size >= 0)
            archive.members.clear()  # type: ignore[attr-defined]
            if entry.issparse():
                yield Member(entry.name, _iter_sparse_chunks(archive, entry), declared_size=entry.size)
            elif not (entry.isdir() or entry.issym() or entry.islnk() or entry.isdev()):
                yield Member(entry.name, blob.get_slice(entry.offset_data, entry.size))
            end = archive.offset
        # tarfile treats a corrupt header as the end, so check for the real end marker.
        require_format(not any(blob.read_exactly(end, tarfile.BLOCKSIZE)))
    except _PARSE_ERRORS:
        yield SkippedEntry(
            f"The tar archive is corrupt or truncated after {min(end, blob.size):,} bytes. Download or build it again."
        )
    yield Span(0, end)


def _has_valid_header(blob: Blob) -> bool:
    header = blob.read_up_to(0, tarfile.BLOCKSIZE)
    checksum_field = header[148:154].strip(b" \0")
    try:
        return checksum_field.isdigit() and bool(tarfile.TarInfo.frombuf(header, "utf-8", "replace"))
    except _PARSE_ERRORS:
        return False


def _iter_sparse_chunks(archive: tarfile.TarFile, entry: tarfile.TarInfo) -> Iterator[bytes]:
    try:
        file = archive.extractfile(entry)
        while file and (chunk := file.read(CHUNK_SIZE)):
            yield chunk
    except _PARSE_ERRORS as error:
        raise TruncatedError from error


SIGNATURES = [Signature(read_tar), Signature(read_tar, magics=_MAGICS, magic_offsets=(_MAGIC_OFFSET,))]
