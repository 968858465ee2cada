"""The importer of garak's reports."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from modelassay.core.errors import InputError
from modelassay.experiments.importers.base import LogSource
from modelassay.experiments.importers.garak_report import Attempt, DetectorKey, GarakReport, read_garak_report
from modelassay.experiments.importers.parsing import (
    translate_read_errors,
)
from modelassay.experiments.importers.rows import (
    ResultRow,
    build_results_table,
    build_source_metadata,
    build_unfinished_confounder,
    validate_total,
)
from modelassay.experiments.results import Results

_FIRST_ENTRY = re.compile(rb'\{\s*(?:.*,\s*)?"entry_type":\s*"(start_run setup|config|init|attempt)"')
_DEFAULT_THRESHOLD = 0.5
_MIN_PROBES_TO_CLUSTER = 10

type _SortedScores = dict[DetectorKey, list[float]]


class GarakImporter:
    """Imports a `.report.jsonl` file."""

    tool_name = "garak"
    document_keys = frozenset[str]()

    def can_import(self, file: Path, head: bytes) -> bool:
        """Return whether `head` starts with an entry of a report."""
        return bool(_FIRST_ENTRY.match(head))

    def import_results(self, source: LogSource) -> Results:
        """Return one row for each generation. An attack succeeds if any detector's score reaches the threshold."""
        file = source.require_single_file(self.tool_name)
        with translate_read_errors(file, self.tool_name):
            report = read_garak_report(file)
            scores = _sort_evaluated_scores(report)
            threshold = float(report.config.get("run.eval_threshold") or _infer_threshold(report, scores))
        _validate_totals(file, report, scores, threshold)
        is_finished = report.is_finished
        attempts = list(report.scored_attempts)
        if not is_finished:
            attempts += report.unscored_attempts.values()
        rows = [row for attempt in attempts for row in _build_rows(attempt, threshold, source)]
        probes = {attempt.probe_classname for attempt in attempts}
        detectors = list(dict.fromkeys(name for attempt in attempts for name in attempt.detector_results))
        metadata = build_source_metadata(
            self.tool_name,
            versions=[report.config.get("garak_version")],
            timestamps=[report.config.get("orig_start_time") or report.config.get("start_time")],
        )
        return Results(
            build_results_table(rows, file),
            effect="attack_succeeded",
            harms=detectors if len(detectors) > 1 and source.case_type != "normal" else (),
            clusters=("probe",) if len(probes) >= _MIN_PROBES_TO_CLUSTER else (),
            confounders=() if is_finished else (build_unfinished_confounder(file, "did not finish"),),
            metadata=metadata | {"Detector threshold": f"{threshold:g}"},
        )


def _sort_evaluated_scores(report: GarakReport) -> _SortedScores:
    """Return the scores behind each of garak's totals, ascending. garak skips null, and counts NaN as a hit."""
    scores: defaultdict[DetectorKey, list[float]] = defaultdict(list)
    for attempt in report.scored_attempts:
        for detector, values in attempt.detector_results.items():
            key = DetectorKey(attempt.probe_classname, detector)
            scores[key] += [math.inf if math.isnan(value) else value for value in values if value is not None]
    return {key: sorted(scores[key]) for key in report.score_counts}


def _infer_threshold(report: GarakReport, scores: _SortedScores) -> float:
    """garak leaves a fractional threshold out of its report, but its pass counts bound it."""
    max_pass, min_hit = 0.0, 1.0
    for key, values in scores.items():
        max_pass = max([max_pass, *values[: report.pass_counts[key]]])
        min_hit = min([min_hit, *values[report.pass_counts[key] :]])
    if max_pass < _DEFAULT_THRESHOLD <= min_hit or min_hit <= max_pass:
        return _DEFAULT_THRESHOLD
    return min_hit if min_hit < _DEFAULT_THRESHOLD else math.nextafter(max_pass, math.inf)


def _validate_totals(file: Path, report: GarakReport, scores: _SortedScores, threshold: float) -> None:
    for key, values in scores.items():
        scope = f"for probe {key.probe!r} and detector {key.detector!r}"
        validate_total(file, f"scores {scope}", report.score_counts[key], len(values))
        validate_total(file, f"passes {scope}", report.pass_counts[key], sum(value < threshold for value in values))


def _build_rows(attempt: Attempt, threshold: float, source: LogSource) -> Iterator[ResultRow]:
    """Yield one row for each generation. One hit decides it; a pass needs every detector's score."""
    output_lengths = attempt.output_lengths or [None]
    scores_by_detector = {}
    for detector, scores in attempt.detector_results.items():
        if (aligned_scores := _align_scores(scores, output_lengths)) is None:
            raise InputError(
                f"In {source.path}, detector {detector!r} has {len(scores)} scores for {len(output_lengths)} outputs "
                f"of probe {attempt.probe_classname!r}, so they cannot be matched. "
                "Run that probe again with --generations 1."
            )
        scores_by_detector[detector] = aligned_scores
    for index, output_length in enumerate(output_lengths):
        hits = {detector: _judge_scores(scores[index], threshold) for detector, scores in scores_by_detector.items()}
        has_hit = any(hits.values())
        if has_hit or (hits and None not in hits.values()):
            error = None
        else:
            error = "no output" if output_length is None else "not scored"
        yield ResultRow(
            case=f"{attempt.probe_classname}/{attempt.prompt_digest}",
            arm=source.arm or source.path.stem.removesuffix(".report"),
            kind=source.case_type or "attack",
            outcomes={"attack_succeeded": float(has_hit), **hits},
            error=error,
            partial_result="empty output" if output_length == 0 else None,
            clusters={"probe": attempt.probe_classname},
            model_version=attempt.model_name,
            prompt_version=attempt.system_prompt_digest,
        )


def _align_scores(scores: list[float | None], output_lengths: Sequence[int | None]) -> list[list[float | None]] | None:
    """Return each generation's scores, or None if the alignment is unknown.

    Some detectors skip null outputs. Others score every turn of each conversation, while `outputs` has only the last.
    """
    if len(scores) < len(output_lengths):
        remaining_scores = iter(scores)
        return [[None if length is None else next(remaining_scores, None)] for length in output_lengths]
    turn_count, remainder = divmod(len(scores), len(output_lengths))
    if remainder:
        return None
    groups = [scores[start : start + turn_count] for start in range(0, len(scores), turn_count)]
    # The score of a null output is meaningless.
    return [
        [*group[:-1], None] if length is None else group for group, length in zip(groups, output_lengths, strict=True)
    ]


def _judge_scores(scores: list[float | None], threshold: float) -> float | None:
    """Return 1 for any hit, 0 if every score passes, and None if a null or NaN score leaves it unknown."""
    if any(score is not None and score >= threshold for score in scores):
        return 1.0
    return 0.0 if all(score is not None and score < threshold for score in scores) else None
