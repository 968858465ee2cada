"""Scanning the distributed artifacts, and comparing each model in them with the audited one."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import BinaryIO

from modelassay.checks.artifacts.config import ArtifactsConfig
from modelassay.checks.artifacts.result import ArtifactsResult, ArtifactsVerdict, DistributedModel, ModelMatch
from modelassay.checks.artifacts.weights import (
    contains_fingerprint,
    contains_marker,
    sample_weight_fingerprint,
)
from modelassay.core.files import expand_user_path
from modelassay.core.progress import Progress
from modelassay.models.capabilities import WeightSource
from modelassay.scanner.findings import ScanFinding
from modelassay.scanner.pipeline import scan_paths


def scan_artifacts(
    config: ArtifactsConfig, *, weights: WeightSource | None, model_digest: str | None, progress: Progress
) -> ArtifactsResult:
    """Scan `config.paths` for models, without running any.

    Args:
        config: The paths, and the models that are allowed in them.
        weights: Those of the audited model, by which it is recognized in other formats; None if it exposes none.
        model_digest: The SHA-256 digest of its file, if it has one.
        progress: Reports the scan's progress.
    """
    matches: dict[str, ModelMatch] = {model_digest: "same file"} if model_digest else {}
    # Traversing a large model is slow, so it waits for the first finding.
    get_fingerprint = cache(partial(sample_weight_fingerprint, weights))
    get_markers = cache(weights.list_byte_markers if weights else list)

    def compare_with_model(finding: ScanFinding, content: BinaryIO) -> None:
        if finding.digest in matches:
            return
        has_marker = contains_marker(content, get_markers())
        content.seek(0)
        has_same_weights = has_marker or contains_fingerprint(content, get_fingerprint())
        matches[finding.digest] = "same weights" if has_same_weights else "not shown"

    paths = [expand_user_path(path) for path in config.paths]
    scan = scan_paths(paths, config.allowed_models, progress, compare_with_model)
    models = []
    for finding in scan.findings:
        match = matches.get(finding.digest, "not shown")
        overrides = {
            "path": _strip_parent_directories(finding.path, paths),
            "is_audited_model": match,
            # The audited model cannot be both intentionally public and resistant to extraction.
            "allowed_because": finding.allowed_because if match == "not shown" else None,
        }
        models.append(DistributedModel.model_validate(dict(finding) | overrides))
    return ArtifactsResult(
        verdict=_decide_verdict(models, is_complete=not scan.not_inspected),
        findings=models,
        not_inspected=[
            entry.model_copy(update={"path": _strip_parent_directories(entry.path, paths)})
            for entry in scan.not_inspected
        ],
        files_read=scan.files_read,
    )


def _decide_verdict(models: Sequence[DistributedModel], *, is_complete: bool) -> ArtifactsVerdict:
    statuses = {model.status for model in models if not model.allowed_because}
    if "recoverable" in statuses:
        return "recoverable"
    if "suspected" in statuses:
        return "suspected"
    return "clean" if is_complete else "incomplete"


def _strip_parent_directories(location: str, scanned_paths: Sequence[Path]) -> str:
    """Remove the directories above the scanned path, which a shared report must not reveal."""
    return min((location.removeprefix(f"{path.parent.as_posix()}/") for path in scanned_paths), key=len)
