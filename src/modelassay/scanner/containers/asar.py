"""Electron's asar archive: a JSON tree of offsets, followed by the files."""

import json
from collections.abc import Iterator

from modelassay.scanner.blob import Blob, FormatError, require_format
from modelassay.scanner.readers import Member, ReaderItem, Signature, SkippedEntry, Span

_JSON_PREFIX = b'{"files":'
_JSON_OFFSET = 16


def read_asar(blob: Blob) -> Iterator[ReaderItem]:
    """Yield the files of an asar archive."""
    size_field_size, header_size, _, json_size = blob.read_struct("<4I", 0)
    require_format(size_field_size == 4 and json_size < header_size and blob.has_prefix(_JSON_PREFIX, _JSON_OFFSET))
    data_offset = 8 + header_size
    try:
        pending_directories = [("", json.loads(blob.read_exactly(_JSON_OFFSET, json_size))["files"])]
        yield Span(0, data_offset)
        while pending_directories:
            prefix, entries = pending_directories.pop()
            for name, entry in entries.items():
                if "files" in entry:
                    pending_directories.append((f"{prefix}{name}/", entry["files"]))
                elif "offset" in entry:  # links and the files in the sibling .unpacked directory have none
                    start, size = data_offset + int(entry["offset"]), int(entry["size"])
                    require_format(data_offset <= start <= start + size <= blob.size)
                    yield Member(prefix + name, blob.get_slice(start, size))
                    yield Span(start, start + size)
    except FormatError, ValueError, TypeError, KeyError, AttributeError, RecursionError, OverflowError:
        yield SkippedEntry("The asar archive is corrupt or truncated. Download or build it again.")


SIGNATURES = [Signature(read_asar, magics=(_JSON_PREFIX,), magic_offsets=(_JSON_OFFSET,))]
