"""The raw observations of a scan, before models are merged with their shards."""

from dataclasses import dataclass, field
from typing import NamedTuple

from modelassay.scanner.arrays.evidence import WeightEvidence
from modelassay.scanner.findings import NotInspected, ScanFinding
from modelassay.scanner.readers import ShardSpec


class FileLocation(NamedTuple):
    """Where scanned content is, on disk or nested in containers."""

    path: str
    """The path that reports show."""
    file_path: str
    """The path of the nearest enclosing file that has a name: for base64 text, the script."""
    package_prefix: str
    """The prefix of the paths of all files in the same container or scanned directory."""
    depth: int = 0
    """The number of enclosing containers."""
    is_decompressed: bool = False
    """Whether this is the content of a compressed file, which has that file's path."""


class Detection(NamedTuple):
    """A model in one file."""

    finding: ScanFinding
    location: FileLocation
    shards: ShardSpec | None
    is_truncated: bool


class ShardCandidate(NamedTuple):
    """A file that could be a model's shard."""

    location: FileLocation
    size: int
    digest: str
    is_opaque: bool = False
    """Whether it is high-entropy data of no known type."""


class NumpyArrayFile(NamedTuple):
    """An npy file that is not a finding by itself, but may be one together with its siblings."""

    file: ShardCandidate
    evidence: WeightEvidence


@dataclass
class Inventory:
    """Accumulates the observations of all scanned files."""

    detections: list[Detection] = field(default_factory=list)
    shard_candidates: list[ShardCandidate] = field(default_factory=list)
    numpy_arrays: list[NumpyArrayFile] = field(default_factory=list)
    runtime_paths: dict[str, None] = field(default_factory=dict)
    """The paths of inference runtimes, as an ordered set."""
    whiteouts: list[FileLocation] = field(default_factory=list)
    """The `.wh.` files with which a container image's layer deletes paths."""
    not_inspected: list[NotInspected] = field(default_factory=list)
    files_read: int = 0
    bytes_read: int = 0

    def add_not_inspected(self, path: str, reason: str) -> None:
        """Record that `path` could not be fully inspected."""
        self.not_inspected.append(NotInspected(path=path, reason=reason))


def escape_surrogates(name: str) -> str:
    """Escape the undecodable bytes of a file name, which JSON cannot represent."""
    return name.encode(errors="backslashreplace").decode()
