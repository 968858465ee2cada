"""NumPy's array files, alone or as members of an npz archive."""

import posixpath
import re

from modelassay.scanner.arrays.evidence import WeightEvidence, decode_floats
from modelassay.scanner.blob import CHUNK_SIZE, Blob
from modelassay.scanner.findings import MEMBER_SEPARATOR

_HEADER = re.compile(rb"\x93NUMPY.{4,6}\{'descr': '([<>]f[248]|\|i1)'[^\n]*\n", re.DOTALL)


def measure_npy(blob: Blob, path: str) -> WeightEvidence | None:
    """Return the evidence in the array's first chunk, or None unless `blob` is an array of floats or signed bytes."""
    if not (header := _HEADER.match(blob.read_up_to(0, 256))):
        return None
    group_name = get_group_name(path)
    archive_name = posixpath.basename(group_name) if group_name.endswith("!") else ""
    evidence = WeightEvidence()
    values = decode_floats(blob.read_up_to(header.end(), CHUNK_SIZE), header[1].decode())
    evidence.add_array(posixpath.basename(path).removesuffix(".npy"), values, file_name=archive_name)
    return evidence


def get_group_name(path: str) -> str:
    """Return the npz archive, or else the directory, whose arrays are classified together."""
    archive, separator, _ = path.rpartition(f".npz{MEMBER_SEPARATOR}")
    return f"{archive}.npz!" if separator else posixpath.dirname(path)
