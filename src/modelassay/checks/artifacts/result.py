"""The result of the artifacts check."""

from typing import Literal

from modelassay.core.frozen import FrozenModel
from modelassay.scanner.findings import NotInspected, ScanFinding

ModelMatch = Literal["same file", "same weights", "not shown"]
ArtifactsVerdict = Literal["recoverable", "suspected", "incomplete", "clean"]


class DistributedModel(ScanFinding):
    """A model that was found in the distributed artifacts."""

    is_audited_model: ModelMatch = "not shown"
    """Whether it matches the audited model's file digest or weights. A converted or quantized copy may match neither,
    so `not shown` does not mean that it is another model."""


class ArtifactsResult(FrozenModel):
    """The scan of the files that are distributed to clients."""

    verdict: ArtifactsVerdict
    """The most severe that applies: a `recoverable` model, a `suspected` one, an `incomplete` scan, or `clean`. Allowed
    models do not count, but the audited model cannot be allowed."""
    findings: list[DistributedModel]
    """The models found, including allowed ones."""
    not_inspected: list[NotInspected]
    """The files and archive entries that could not be read, with the reasons."""
    files_read: int
    """The number of files that were read."""
