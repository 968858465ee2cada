"""The scan pipeline: list the files, scan each one, aggregate the findings and apply the allowlist."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

from modelassay.core.errors import InputError
from modelassay.core.progress import Progress, suppress_progress
from modelassay.scanner.aggregation import NUMBERED_SHARD, aggregate_findings
from modelassay.scanner.blob import Blob
from modelassay.scanner.discovery import list_files
from modelassay.scanner.file_scanner import BASE64_PATH_MARKER, FileScanner
from modelassay.scanner.findings import ScanFinding, ScanOutput
from modelassay.scanner.inventory import Detection, Inventory
from modelassay.scanner.limits import LimitExceededError, Limits, ScanBudget

_DEFAULT_LIMITS = Limits()


def scan_paths(
    paths: Sequence[Path],
    allowed: Mapping[str, str] = {},
    progress: Progress = suppress_progress,
    on_model: Callable[[ScanFinding, BinaryIO], None] | None = None,
    *,
    limits: Limits = _DEFAULT_LIMITS,
) -> ScanOutput:
    """Find the models in files and directories.

    Args:
        paths: The files and directories to scan.
        allowed: The allowlist. Maps the SHA-256 digest of each intentionally public model to the reason.
        progress: Reports one step for each file on disk.
        on_model: Called with each recoverable model that is complete in one file, and a stream of its bytes that is
            valid during the call.
        limits: The resource limits for each file on disk.

    Raises:
        InputError: A path does not exist or has no files, or an allowlist entry is invalid.
    """
    allowlist = normalize_allowlist(allowed)

    def apply_allowlist(finding: ScanFinding) -> ScanFinding:
        return finding.model_copy(update={"allowed_because": allowlist.get(finding.digest)})

    def handle_detection(detection: Detection, content: Blob) -> None:
        if on_model and _is_complete_model(detection):
            on_model(apply_allowlist(detection.finding), content.open_stream())

    inventory = Inventory()
    files = list_files(paths, inventory)
    with progress("Scanning", len(files)) as advance:
        for path, location in files.items():
            try:
                with path.open("rb") as file:
                    size = os.fstat(file.fileno()).st_size
                    scanner = FileScanner(inventory, ScanBudget(limits, size), on_detection=handle_detection)
                    scanner.scan_file(Blob.from_file(file, size), location)
            except LimitExceededError as error:
                inventory.add_not_inspected(location.path, str(error))
            except OSError as error:
                inventory.add_not_inspected(location.path, f"The file cannot be read or unpacked: {error.strerror}.")
            advance()

    # Truncated base64 cannot be allowed: its weights may follow in other strings, which the digest does not cover.
    base64_fragments = {
        (detection.finding.path, detection.finding.offset)
        for detection in inventory.detections
        if detection.is_truncated and BASE64_PATH_MARKER in detection.finding.path
    }
    return ScanOutput(
        findings=[
            finding if (finding.path, finding.offset) in base64_fragments else apply_allowlist(finding)
            for finding in aggregate_findings(inventory)
        ],
        not_inspected=list(dict.fromkeys(inventory.not_inspected)),
        files_read=inventory.files_read,
        bytes_read=inventory.bytes_read,
        limits=limits,
    )


def normalize_allowlist(allowlist: Mapping[str, str]) -> dict[str, str]:
    """Return the allowlist with lowercase digests that have no `sha256:` prefix, and stripped reasons.

    Raises:
        InputError: A key is not a SHA-256 digest, or a reason is blank.
    """
    reasons = {}
    for key, reason in allowlist.items():
        digest = key.strip().lower().removeprefix("sha256:")
        if not re.fullmatch("[0-9a-f]{64}", digest):
            raise InputError(
                f"The allow entry {key!r} is not a SHA-256 digest. Copy all 64 characters from the model's finding."
            )
        if not reason.strip():
            raise InputError(
                f"The allow entry {digest[:12]} has no reason. State why the model is public, as DIGEST=REASON."
            )
        reasons[digest] = reason.strip()
    return reasons


def _is_complete_model(detection: Detection) -> bool:
    needs_shards = detection.shards is not None and detection.shards.is_required
    is_shard = NUMBERED_SHARD.search(detection.finding.path) is not None
    return detection.finding.status == "recoverable" and not needs_shards and not is_shard
