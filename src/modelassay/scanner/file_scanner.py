"""Scanning one file and, recursively, its members."""

import io
import posixpath
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO

from modelassay.scanner import heuristics
from modelassay.scanner.arrays.evidence import WEIGHT_ARRAYS_WARNING
from modelassay.scanner.arrays.npy import measure_npy
from modelassay.scanner.arrays.pickles import is_pickled_model
from modelassay.scanner.arrays.text import is_text_model
from modelassay.scanner.blob import CHUNK_SIZE, Blob, FormatError, ReadLimitError, TruncatedError
from modelassay.scanner.containers.base64_text import iter_base64_runs
from modelassay.scanner.containers.unsupported import EXECUTABLE_MAGICS, get_unsupported_reason, should_be_archive
from modelassay.scanner.findings import MEMBER_SEPARATOR, ScanFinding
from modelassay.scanner.inventory import (
    Detection,
    FileLocation,
    Inventory,
    NumpyArrayFile,
    ShardCandidate,
    escape_surrogates,
)
from modelassay.scanner.limits import MIB, TOO_MANY_FALSE_MATCHES, ScanBudget
from modelassay.scanner.readers import Member, ParsedModel, Reader, SkippedEntry, Span
from modelassay.scanner.signatures import FILE_READERS, MAGIC_PATTERNS, iter_candidates

BASE64_PATH_MARKER = f"{MEMBER_SEPARATOR}base64@"

_MAX_IN_MEMORY_SIZE = 8 * MIB
_MIN_GAP_SIZE = 32
_TRUNCATED_MODEL_WARNING = "The model is truncated, so only part of it is here."
_WEIGHT_RUN_WARNING = "A long run of numbers looks like weights, in no known format."
_NAMED_ARRAY_WARNING = "A large array of floats has a file name that suggests a model."
_INVALID_ARCHIVE_REASON = "The file has an archive's extension, but is not an archive. Download or build it again."
_PARTLY_CORRUPT_REASON = "The file is partly corrupt. Download or build it again."


@dataclass
class FileScanner:
    """Scans one file on disk, and adds its observations to `inventory`."""

    inventory: Inventory
    budget: ScanBudget
    on_detection: Callable[[Detection, Blob], None]
    """Called with each detection and its bytes, which are readable only during the call."""

    def scan_file(self, blob: Blob, location: FileLocation) -> None:
        """Scan a file on disk or a container member.

        Raises:
            LimitExceededError: The file on disk has exhausted `budget`.
        """
        if location.path == location.file_path:
            self.inventory.files_read += 1
            self.inventory.bytes_read += blob.size
            if heuristics.is_runtime_path(location.path):
                self.inventory.runtime_paths[location.file_path] = None
        try:
            if blob.size or location.depth == 0:  # an empty file on disk may come from a failed build
                self._scan_content(blob, location)
        except ReadLimitError:
            self.inventory.add_not_inspected(location.path, TOO_MANY_FALSE_MATCHES)

    def _scan_content(self, blob: Blob, location: FileLocation) -> None:
        """Run the detection stages. Each looks only at the bytes that the earlier ones have not covered."""
        if unsupported_reason := get_unsupported_reason(blob, location.path):
            self.inventory.add_not_inspected(location.path, unsupported_reason)
        initial_detection_count = len(self.inventory.detections)

        covered_spans = self._try_file_readers(blob, location)
        has_file_reader = bool(covered_spans)
        for gap in _find_gaps(blob.size, covered_spans):
            covered_spans += self._search_gap(blob, gap, location)
        is_unrecognized = not covered_spans and not location.is_decompressed
        if is_unrecognized and should_be_archive(blob, location.path) and not unsupported_reason:
            self.inventory.add_not_inspected(location.path, _INVALID_ARCHIVE_REASON)

        self._detect_raw_weights(blob, covered_spans, location)
        if len(self.inventory.detections) == initial_detection_count:
            self._detect_weight_arrays(blob, location)
        for gap in _find_gaps(blob.size, covered_spans):
            covered_spans += self._scan_base64(blob, gap, location)

        if not has_file_reader and all(2 * span.size < blob.size for span in covered_spans):
            has_detections = len(self.inventory.detections) > initial_detection_count
            is_opaque = not unsupported_reason and not has_detections and heuristics.is_opaque(blob)
            candidate = ShardCandidate(location, blob.size, blob.compute_digest(), is_opaque=is_opaque)
            self.inventory.shard_candidates.append(candidate)

    def _try_file_readers(self, blob: Blob, location: FileLocation) -> list[Span]:
        """Return the spans covered by the first reader that accepts the whole file."""
        for reader in FILE_READERS:
            if spans := self._try_reader(reader, blob, 0, location):
                return spans
        return []

    def _search_gap(self, blob: Blob, gap: Span, location: FileLocation) -> list[Span]:
        """Try readers wherever their magic bytes occur in `gap`, and return the spans that they cover."""
        covered_spans: list[Span] = []
        region = blob.get_slice(0, gap.end)
        chunk_offset = resume_offset = gap.start
        while chunk_offset < gap.end:
            for match_offset, magic in MAGIC_PATTERNS.search_chunk(region, chunk_offset):
                if match_offset < resume_offset:
                    continue
                if magic in heuristics.RUNTIME_SYMBOLS and b"\0" in blob.read_up_to(0, 64):  # not in source code
                    self.inventory.runtime_paths[location.file_path] = None
                for start, reader in iter_candidates(region, match_offset, magic):
                    is_already_tried = start == 0 and reader in FILE_READERS
                    if start < resume_offset or is_already_tried:
                        continue
                    if spans := self._try_reader(reader, region, start, location):
                        covered_spans += spans
                        resume_offset = max(span.end for span in spans)
                        break
                else:
                    self.budget.count_false_match()
            chunk_offset = max(chunk_offset + CHUNK_SIZE, resume_offset)
        return covered_spans

    def _try_reader(self, reader: Reader, blob: Blob, start: int, location: FileLocation) -> list[Span]:
        """Run `reader` at offset `start`, handle its items, and return the spans of `blob` that it covers."""
        covered_spans = []
        content = blob.get_slice(start)
        container = location._replace(path=f"{location.path}{MEMBER_SEPARATOR}archive@{start}") if start else location
        try:
            output = reader(content)
            for item in [output] if isinstance(output, ParsedModel) else output:
                match item:
                    case ParsedModel():
                        self._add_detection(item, content, start, location)
                        covered_spans.append(Span(start, start + min(item.size, content.size)))
                    case Span():
                        covered_spans.append(Span(start + item.start, start + item.end))
                    case SkippedEntry():
                        self.inventory.add_not_inspected(_locate_member(container, item.member_name).path, item.reason)
                    case Member():
                        self.budget.count_member()
                        self._scan_member(item, _locate_member(container, item.name))
        except FormatError:
            if covered_spans and content.is_whole_file:
                self.inventory.add_not_inspected(location.path, _PARTLY_CORRUPT_REASON)
        return covered_spans

    def _detect_raw_weights(self, blob: Blob, covered_spans: list[Span], location: FileLocation) -> None:
        if not covered_spans and heuristics.is_named_weight_array(blob, location.path):
            self._add_detection(ParsedModel("weights", blob.size, warning=_NAMED_ARRAY_WARNING), blob, 0, location)
            return
        for gap in _find_gaps(blob.size, covered_spans, min_size=heuristics.MIN_WEIGHT_RUN_SIZE):
            is_executable = blob.has_prefix(EXECUTABLE_MAGICS)
            if run := heuristics.find_weight_run(blob.get_slice(gap.start, gap.size), is_executable=is_executable):
                model, offset = ParsedModel("weights", run.size, warning=_WEIGHT_RUN_WARNING), gap.start + run.start
                self._add_detection(model, blob.get_slice(offset), offset, location)

    def _detect_weight_arrays(self, blob: Blob, location: FileLocation) -> None:
        file_name = posixpath.basename(location.path)
        if evidence := measure_npy(blob, location.path):
            file = ShardCandidate(location, blob.size, blob.compute_digest())
            self.inventory.numpy_arrays.append(NumpyArrayFile(file, evidence))
        elif is_pickled_model(blob, file_name) or is_text_model(blob, file_name):
            self._add_detection(ParsedModel("weights", blob.size, warning=WEIGHT_ARRAYS_WARNING), blob, 0, location)

    def _scan_base64(self, blob: Blob, gap: Span, location: FileLocation) -> list[Span]:
        """Scan the decoded content of each base64 run in `gap`, and return the runs' spans."""
        spans = []
        for run, member in iter_base64_runs(blob.get_slice(gap.start, gap.size)):
            span = Span(gap.start + run.start, gap.start + run.end)
            self._scan_member(member, location._replace(path=f"{location.path}{BASE64_PATH_MARKER}{span.start}"))
            spans.append(span)
        return spans

    def _add_detection(self, model: ParsedModel, blob: Blob, offset: int, location: FileLocation) -> None:
        """Record a model. `blob` starts with it, at `offset` in the file."""
        content = blob.get_slice(0, model.size)
        is_truncated = model.size > blob.size
        warning = _TRUNCATED_MODEL_WARNING if is_truncated else model.warning
        finding = ScanFinding(
            path=location.path,
            format=model.format,
            status="suspected" if warning else "recoverable",
            offset=offset,
            size=content.size,
            digest=content.compute_digest(),
            tensors=model.tensor_count,
            parameters=model.parameter_count,
            note=warning,
        )
        detection = Detection(finding, location, model.shards, is_truncated)
        self.inventory.detections.append(detection)
        self.on_detection(detection, content.as_whole_file())

    def _scan_member(self, member: Member, location: FileLocation) -> None:
        location = location._replace(depth=location.depth + 1)
        if posixpath.basename(member.name).startswith(".wh."):
            self.inventory.whiteouts.append(location)
        if location.depth > (max_depth := self.budget.limits.depth):
            reason = f"The member is nested over {max_depth} containers deep. If you trust the file, raise --max-depth."
            self.inventory.add_not_inspected(location.path, reason)
        elif member.declared_size > self.budget.remaining_bytes:
            self.inventory.add_not_inspected(location.path, self.budget.format_size_error())
        elif isinstance(member.content, Blob):
            self.budget.count_decompressed_bytes(member.content.size)
            self.scan_file(member.content.as_whole_file(), location)
        else:
            with ExitStack() as exit_stack:
                self.scan_file(self._store_chunks(member.content, location, exit_stack), location)

    def _store_chunks(self, chunks: Iterator[bytes], location: FileLocation, exit_stack: ExitStack) -> Blob:
        """Return the chunks up to any corruption, stored in memory or, if large, in an anonymous temporary file."""
        file: IO[bytes] = io.BytesIO()
        try:
            for chunk in chunks:
                self.budget.count_decompressed_bytes(len(chunk))
                if isinstance(file, io.BytesIO) and file.tell() + len(chunk) > _MAX_IN_MEMORY_SIZE:
                    chunk = file.getvalue() + chunk
                    file = exit_stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
                file.write(chunk)
        except FormatError as error:
            state = "truncated" if isinstance(error, TruncatedError) else "corrupt"
            self.inventory.add_not_inspected(location.path, f"The data is {state}. Download or build the file again.")
        return Blob.from_file(file, file.tell())


def _locate_member(container: FileLocation, name: str) -> FileLocation:
    """Return a member's location. The unnamed content of a compressed file keeps that file's path."""
    if not name:
        return container._replace(is_decompressed=True)
    package_prefix = container.path + MEMBER_SEPARATOR
    path = package_prefix + escape_surrogates(name).removeprefix("./").lstrip("/")
    return FileLocation(path=path, file_path=path, package_prefix=package_prefix, depth=container.depth)


def _find_gaps(size: int, covered_spans: Iterable[Span], *, min_size: int = _MIN_GAP_SIZE) -> list[Span]:
    """Return the ranges of at least `min_size` bytes, in a file of `size` bytes, that no span covers."""
    gaps, gap_start = [], 0
    for span in [*sorted(covered_spans), Span(size, size)]:
        gap_end = min(span.start, size)
        if gap_end - gap_start >= min_size:
            gaps.append(Span(gap_start, gap_end))
        gap_start = max(gap_start, span.end)
    return gaps
