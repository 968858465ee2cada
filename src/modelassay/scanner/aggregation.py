"""Merging each model with its shards, so that one copy is one finding whose digest covers its weights."""

import hashlib
import posixpath
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from modelassay.scanner.arrays.evidence import WEIGHT_ARRAYS_WARNING, WeightEvidence
from modelassay.scanner.arrays.npy import get_group_name
from modelassay.scanner.findings import MEMBER_SEPARATOR, ModelFormat, ScanFinding
from modelassay.scanner.inventory import Detection, FileLocation, Inventory, NumpyArrayFile, ShardCandidate
from modelassay.scanner.readers import ShardSpec

NUMBERED_SHARD = re.compile(r"-\d{5}(?=-of-\d{5}[^/]*$)")

_WEIGHT_FILE_FORMATS = ("weights", "tf-checkpoint", "paddle")
_TFJS_SHARD_SIZE = 4 * 2**20
_OPAQUE_WHITEOUT = ".wh..wh..opq"
_MISSING_WEIGHTS_WARNING = "The file describes a model, but its weights were not found next to it."
_DELETED_PATH_NOTE = "A layer of the image deletes this path, but the layer that contains it is still distributed."


class _ModelPart(NamedTuple):
    path: str
    size: int
    digest: str


def aggregate_findings(inventory: Inventory) -> list[ScanFinding]:
    """Return one finding for each copy of a model in `inventory`, sorted by path and offset."""
    shard_index = _ShardIndex(inventory)
    findings = _merge_numbered_shards(_merge_declared_shards(inventory.detections, shard_index))
    array_findings = list(_merge_numpy_arrays(inventory.numpy_arrays, shard_index.claimed_paths))
    array_paths = {path for finding in array_findings for path in (finding.path, *finding.parts)}
    findings += [*array_findings, *_iter_opaque_findings(inventory, shard_index.claimed_paths | array_paths)]
    findings = [_add_deletion_note(finding, inventory.whiteouts) for finding in findings]
    return sorted(findings, key=lambda finding: (finding.path, finding.offset))


def _merge_declared_shards(detections: list[Detection], shard_index: _ShardIndex) -> list[ScanFinding]:
    """Merge models with the files that their `ShardSpec` describes, and drop those files' own detections."""

    def get_priority(index: int) -> tuple[int, bool]:
        # A SavedModel must claim its checkpoint before the checkpoint claims its data files.
        detection = detections[index]
        return detection.location.path.count("/"), detection.finding.format in _WEIGHT_FILE_FORMATS

    merged_findings = {}
    for index in sorted(range(len(detections)), key=get_priority):
        detection = detections[index]
        if detection.shards and not shard_index.is_claimed(detection):
            parts = shard_index.assign_shards(detection.location, detection.shards)
            merged_findings[index] = _resolve_finding(detection.finding, detection.shards, parts)
    findings = [
        merged_findings.get(index, detection.finding)
        for index, detection in enumerate(detections)
        if index in merged_findings or not shard_index.is_claimed(detection)
    ]
    return [finding for finding in findings if finding is not None]


def _resolve_finding(finding: ScanFinding, shards: ShardSpec, parts: list[_ModelPart]) -> ScanFinding | None:
    if parts:
        return _add_parts(finding, parts)
    if not shards.report_if_missing:
        return None
    if shards.is_required:
        return finding.model_copy(update={"status": "suspected", "note": _MISSING_WEIGHTS_WARNING})
    return finding


class _ShardIndex:
    """The files that models can claim as shards, sorted for lookup by path prefix."""

    def __init__(self, inventory: Inventory) -> None:
        weight_files = [detection for detection in inventory.detections if _can_be_shard(detection)]
        self._weight_paths = {detection.location.path for detection in weight_files}
        candidate_paths = {candidate.location.path for candidate in inventory.shard_candidates}
        self._candidates = inventory.shard_candidates + [
            ShardCandidate(detection.location, detection.finding.size, detection.finding.digest)
            for detection in weight_files
            if detection.location.path not in candidate_paths
        ]
        self._candidates.sort(key=lambda candidate: candidate.location.file_path)
        self.claimed_paths: set[str] = set()

    def is_claimed(self, detection: Detection) -> bool:
        """Return whether `detection` is a weights file that a model has claimed."""
        return detection.location.path in self.claimed_paths and _can_be_shard(detection)

    def assign_shards(self, model_location: FileLocation, shards: ShardSpec) -> list[_ModelPart]:
        """Find a model's shards by name or else by content, mark them as claimed, and return them."""
        matches = self._find_by_name(model_location, shards.prefixes)
        if not matches and shards.is_required:
            matches = self._find_by_content(model_location, shards.total_size)
        paths = {match.location.path for match in matches}
        self.claimed_paths |= paths
        return [
            _to_model_part(match)
            for match in dict.fromkeys(matches)
            if match.location.path.rpartition(MEMBER_SEPARATOR)[0] not in paths  # not nested in another shard
        ]

    def _find_by_name(self, model_location: FileLocation, prefixes: Sequence[str]) -> list[ShardCandidate]:
        directory, name = posixpath.split(model_location.file_path)
        stem = name.removesuffix(".bin").rpartition(".")[0] or name
        return [
            candidate
            for prefix in prefixes
            for candidate in self._iter_by_prefix(
                posixpath.join(directory, prefix.replace("{stem}", stem).removeprefix("./"))
            )
            if candidate.location.path != model_location.path
        ]

    def _find_by_content(self, model_location: FileLocation, total_size: int | None) -> list[ShardCandidate]:
        """Find renamed or bundled shards: in the model's file or directory, with the expected size or format."""
        directory = posixpath.dirname(model_location.file_path)
        excluded_paths = {model_location.path} | self.claimed_paths
        siblings = [
            candidate
            for candidate in self._iter_by_prefix(posixpath.join(directory, ""))
            if posixpath.dirname(candidate.location.file_path) == directory
            and candidate.location.path not in excluded_paths
        ]
        if total_size is None:
            weight_files = [sibling for sibling in siblings if sibling.location.path in self._weight_paths]
            return weight_files if len(weight_files) == 1 else []
        siblings.sort(key=lambda sibling: sibling.location.file_path != model_location.file_path)

        def select_by_size(size: int, max_count: int) -> list[ShardCandidate]:
            return [sibling for sibling in siblings if sibling.size == size][:max_count]

        if single_shard := select_by_size(total_size, 1):
            return single_shard
        full_shard_count, last_shard_size = divmod(total_size, _TFJS_SHARD_SIZE)
        tfjs_shards = select_by_size(_TFJS_SHARD_SIZE, full_shard_count) + select_by_size(last_shard_size, 1)
        return tfjs_shards if sum(shard.size for shard in tfjs_shards) == total_size else []

    def _iter_by_prefix(self, prefix: str) -> Iterator[ShardCandidate]:
        start = bisect_left(self._candidates, prefix, key=lambda candidate: candidate.location.file_path)
        candidates = (self._candidates[index] for index in range(start, len(self._candidates)))
        return takewhile(lambda candidate: candidate.location.file_path.startswith(prefix), candidates)


def _can_be_shard(detection: Detection) -> bool:
    model_format = detection.finding.format
    return model_format == "tf-checkpoint" or (model_format in _WEIGHT_FILE_FORMATS and detection.shards is None)


def _to_model_part(candidate: ShardCandidate) -> _ModelPart:
    return _ModelPart(candidate.location.path, candidate.size, candidate.digest)


def _add_parts(finding: ScanFinding, parts: Sequence[_ModelPart]) -> ScanFinding:
    """Return `finding` with the paths of `parts`, and with a size and a digest that cover them."""
    digests = [finding.digest, *sorted(part.digest for part in parts)]
    return finding.model_copy(
        update={
            "parts": [part.path for part in parts],
            "size": finding.size + sum(part.size for part in parts),
            "digest": hashlib.sha256("".join(digests).encode()).hexdigest(),
        }
    )


def _merge_numbered_shards(findings: list[ScanFinding]) -> list[ScanFinding]:
    """Merge files such as model-00001-of-00003.safetensors, each of which is a valid model by itself."""
    groups: dict[object, list[ScanFinding]] = defaultdict(list)
    for index, finding in enumerate(findings):
        shared_path, match_count = NUMBERED_SHARD.subn("", finding.path)
        groups[(shared_path, finding.format, finding.status) if match_count else index].append(finding)
    merged_findings = []
    for group in groups.values():
        finding, *other_shards = sorted(group, key=lambda shard: shard.path)
        if other_shards:
            totals = {
                "tensors": sum(shard.tensors or 0 for shard in group) or None,
                "parameters": sum(shard.parameters or 0 for shard in group) or None,
            }
            parts = [_ModelPart(shard.path, shard.size, shard.digest) for shard in other_shards]
            finding = _add_parts(finding, parts).model_copy(update=totals)
        merged_findings.append(finding)
    return merged_findings


def _merge_numpy_arrays(arrays: list[NumpyArrayFile], excluded_paths: set[str]) -> Iterator[ScanFinding]:
    """Yield one finding for each npz archive or directory whose arrays together look like weights."""
    groups: dict[str, list[NumpyArrayFile]] = defaultdict(list)
    for array in sorted(arrays, key=lambda array: array.file.location.path):
        if array.file.location.path not in excluded_paths:
            groups[get_group_name(array.file.location.path)].append(array)
    for group in groups.values():
        if sum((array.evidence for array in group), WeightEvidence()).is_model:
            finding = _build_suspected_finding(group[0].file, "weights", WEIGHT_ARRAYS_WARNING)
            parts = [_to_model_part(array.file) for array in group[1:]]
            yield _add_parts(finding, parts) if parts else finding


def _iter_opaque_findings(inventory: Inventory, excluded_paths: set[str]) -> Iterator[ScanFinding]:
    """Yield a finding for each opaque file that is in the same package as an inference runtime."""
    for candidate in inventory.shard_candidates:
        location = candidate.location
        if not candidate.is_opaque or location.path in excluded_paths:
            continue
        for runtime_path in inventory.runtime_paths:
            if runtime_path.startswith(location.package_prefix) and runtime_path != location.path:
                runtime_name = posixpath.basename(runtime_path)
                note = f"High-entropy data of no known type is distributed with an inference runtime, {runtime_name}."
                yield _build_suspected_finding(candidate, "opaque", note)
                break


def _build_suspected_finding(file: ShardCandidate, model_format: ModelFormat, note: str) -> ScanFinding:
    return ScanFinding(
        path=file.location.path,
        format=model_format,
        status="suspected",
        offset=0,
        size=file.size,
        digest=file.digest,
        note=note,
    )


def _add_deletion_note(finding: ScanFinding, whiteouts: list[FileLocation]) -> ScanFinding:
    if not any(_is_deleted_by(finding.path, whiteout) for whiteout in whiteouts):
        return finding
    note = f"{finding.note} {_DELETED_PATH_NOTE}" if finding.note else _DELETED_PATH_NOTE
    return finding.model_copy(update={"note": note})


def _is_deleted_by(path: str, whiteout: FileLocation) -> bool:
    """Return whether `whiteout` deletes `path` from another layer of the same container image.

    A whiteout is an empty file named `.wh.` and then the deleted name. An opaque whiteout empties its directory.
    """
    layer_prefix = whiteout.package_prefix
    image_path = layer_prefix.removesuffix(MEMBER_SEPARATOR).rpartition(MEMBER_SEPARATOR)[0]
    directory, name = posixpath.split(whiteout.path.removeprefix(layer_prefix))
    deleted_path = posixpath.join(directory, "" if name == _OPAQUE_WHITEOUT else name.removeprefix(".wh.")).rstrip("/")
    is_in_other_layer = path.startswith(image_path) and not path.startswith(layer_prefix)
    normalized_path = path.replace(f"{deleted_path}!", deleted_path) + "/"  # treat a deleted archive as a directory
    return is_in_other_layer and f"{MEMBER_SEPARATOR}{deleted_path}/" in normalized_path
