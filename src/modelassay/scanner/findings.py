"""The models that a scan found, and the content that it could not inspect."""

from typing import Literal

from modelassay.core.frozen import FrozenModel
from modelassay.scanner.limits import Limits

ModelFormat = Literal[
    "catboost",
    "coreml",
    "crfsuite",
    "dlib",
    "executorch",
    "fasttext",
    "ggml",
    "gguf",
    "graphdef",
    "hdf5",
    "joblib",
    "keras",
    "lightgbm",
    "mnn",
    "ncnn",
    "onnx",
    "opaque",
    "openvino",
    "ort",
    "paddle",
    "pickle",
    "pmml",
    "pytorch",
    "safetensors",
    "savedmodel",
    "skops",
    "tf-checkpoint",
    "tfjs",
    "tflite",
    "torchscript",
    "weights",
    "xgboost",
]
ScanVerdict = Literal["found", "incomplete", "clean"]

MEMBER_SEPARATOR = "!/"
"""Separates a container's path from the path of a member."""


class ScanFinding(FrozenModel):
    """One copy of a model, with its shards."""

    path: str
    """The file that contains the model. `!/` separates a container from its member. `base64@N`, `archive@N` and
    `value@N` are encoded text, an embedded archive or string, and a database value at offset N of the parent file."""
    format: ModelFormat
    """The serialization format. `weights` is numbers that look like weights in no known format, and `opaque` is
    high-entropy data in a package that also contains an inference runtime."""
    status: Literal["recoverable", "suspected"]
    """`recoverable` if the structure is valid and the weights are present; otherwise `suspected`, with a `note`."""
    offset: int
    """The byte offset of the model in the file at `path`."""
    size: int
    """The size in bytes, including `parts`."""
    digest: str
    """The SHA-256 of the model's bytes. For a model in several files, the SHA-256 of their hexadecimal digests:
    the main file's first, then the others sorted."""
    tensors: int | None = None
    """The number of weight tensors, or null if they are not counted for this format."""
    parameters: int | None = None
    """The number of parameters, or null if they are not counted for this format."""
    parts: list[str] = []
    """The paths of the model's other files, such as weight shards."""
    note: str | None = None
    """Why the finding is only suspected, or that a later layer of a container image deletes the path."""
    allowed_because: str | None = None
    """The reason in the allowlist, or null if the model is not allowed."""


class NotInspected(FrozenModel):
    """A file, directory or container member that could not be fully inspected."""

    path: str
    """Its path, in the same notation as a finding's."""
    reason: str
    """The cause, and the suggested fix."""


class ScanOutput(FrozenModel):
    """What `scan_paths` found and read."""

    findings: list[ScanFinding]
    """One entry for each copy of a model, including allowed ones, sorted by path and offset."""
    not_inspected: list[NotInspected]
    """Content that is corrupt, encrypted, unsupported, unreadable or beyond a limit, and so may hide a model."""
    files_read: int
    """The number of files read, on disk and inside containers."""
    bytes_read: int
    """The total size of those files in bytes. A container and its members are both counted."""
    limits: Limits = Limits()
    """The limits that applied."""

    def list_disallowed_findings(self) -> list[ScanFinding]:
        """Return the findings that the allowlist does not cover."""
        return [finding for finding in self.findings if finding.allowed_because is None]

    def compute_verdict(self) -> ScanVerdict:
        """Return "found" for a disallowed model, else "incomplete" for uninspected content, else "clean"."""
        if self.list_disallowed_findings():
            return "found"
        return "incomplete" if self.not_inspected else "clean"
