"""The importer of Inspect AI's logs."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from modelassay.core.column_names import normalize_column_name
from modelassay.core.errors import InputError
from modelassay.experiments.confounders import Confounder
from modelassay.experiments.importers.base import LogSource
from modelassay.experiments.importers.inspect_log import EvalHeader, InspectLog, Sample, read_inspect_log
from modelassay.experiments.importers.parsing import (
    compute_content_digest,
    is_json_document,
    translate_read_errors,
)
from modelassay.experiments.importers.rows import (
    STANDARD_COLUMNS,
    ResultRow,
    build_results_table,
    build_source_metadata,
    build_unfinished_confounder,
    join_versions,
    parse_case_type,
    validate_arm_name,
    validate_total,
)
from modelassay.experiments.results import CaseType, Results

_ARCHIVE_PREFIX = re.compile(rb"PK\x03\x04.{26}(_journal/|samples/|header\.json|summaries\.json)", re.DOTALL)
_DOCUMENT_PREFIX = re.compile(rb'\{\s*("version":\s*\d+,\s*)?("status":\s*"\w+",\s*)?"eval":\s*\{')
_EXCEPTION_NAME = re.compile(r"[A-Z]\w{0,40}(Error|Exception)(?=\()")
_INVALID_SCORE_REASONS = ("grader_failed", "scoring_failed", "excluded")
_EMPTY_OUTPUT_REASONS = ("no_response", "zeroed")
_RESERVED_COLUMNS = frozenset(map(normalize_column_name, STANDARD_COLUMNS))


class InspectImporter:
    """Imports a `.eval` archive, a JSON log, or a directory of them."""

    tool_name = "Inspect AI"
    document_keys = frozenset({"eval", "plan"})

    def can_import(self, file: Path, head: bytes) -> bool:
        """Return whether `head` starts a log. Raise InputError for a `.eval` file that it does not."""
        if _ARCHIVE_PREFIX.match(head) or (_DOCUMENT_PREFIX.match(head) and is_json_document(head)):
            return True
        if file.suffix.lower() == ".eval":
            raise InputError(
                f"{file} does not start like an Inspect AI log. It may be damaged: copy or write it again."
            )
        return False

    def import_results(self, source: LogSource) -> Results:
        """Return one row for each sample and epoch, with a column for each scorer's raw values."""
        logs: dict[Path, InspectLog] = {}
        for file in source.files:
            with translate_read_errors(file, self.tool_name):
                logs[file] = read_inspect_log(file)
        headers = [log.header for log in logs.values()]
        validate_arm_name(source, filter(None, map(_get_logged_arm, headers)))
        rows_by_file: dict[Path, list[ResultRow]] = {}
        confounders: list[Confounder] = []
        for file, log in logs.items():
            if not log.samples:
                raise InputError(f"{file} holds no samples. Run the evaluation again, without --no-log-samples.")
            _validate_totals(file, log)
            arm = source.arm or _get_logged_arm(log.header) or file.stem
            rows_by_file[file] = [
                _build_row(log.header, sample, arm, source.case_type or parse_case_type(sample.metadata, file))
                for sample in log.samples
            ]
            confounders += _find_unfinished_confounders(file, log)
        _reject_duplicate_runs(rows_by_file)
        rows = _merge_task_versions([row for file_rows in rows_by_file.values() for row in file_rows])
        if not any(row.outcomes for row in rows):
            raise InputError(
                f"No sample in {source.path} has a score. Score the log with `inspect score`, or run it again."
            )
        metadata = build_source_metadata(
            self.tool_name,
            versions=[header.eval.packages.get("inspect_ai") for header in headers],
            timestamps=[header.eval.created for header in headers],
        )
        return Results(build_results_table(rows, source.path), confounders=confounders, metadata=metadata)


def _get_logged_arm(header: EvalHeader) -> str | None:
    arm = (header.eval.metadata or {}).get("arm")
    return None if arm is None else str(arm)


def _build_row(header: EvalHeader, sample: Sample, arm: str, case_type: CaseType) -> ResultRow:
    scores = sample.scores or {}
    has_empty_output = any(score.reason in _EMPTY_OUTPUT_REASONS for score in scores.values())
    outcomes = {
        f"score.{column}" if normalize_column_name(column) in _RESERVED_COLUMNS else column: value
        for scorer, score in scores.items()
        if score.reason not in _INVALID_SCORE_REASONS
        for column, value in _flatten_score(scorer, score.value)
    }
    costs = [usage.total_cost for usage in sample.model_usage.values()]
    templates = [step.params["template"] for step in header.plan.steps if "template" in step.params]
    return ResultRow(
        case=f"{header.eval.task}/{_build_sample_name(sample)}",
        arm=arm,
        kind=case_type,
        repeat=sample.epoch,
        outcomes=outcomes,
        error=_get_error(sample) or (None if outcomes else "not scored"),
        partial_result=sample.partial_reason or ("empty output" if has_empty_output else None),
        latency=sample.working_time,
        cost=sum(filter(None, costs)) if costs and None not in costs else None,
        model_version=sample.responding_model,
        prompt_version=compute_content_digest(templates) if templates else None,
        suite_version=str(header.eval.task_version),
    )


def _build_sample_name(sample: Sample) -> str:
    """Add the input's digest to an integer ID, which may be only an index and so could pair different prompts."""
    if isinstance(sample.id, str):
        return sample.id
    if isinstance(sample.input, str):
        contents = [sample.input]
    else:
        contents = [message.content for message in sample.input if message.role != "system"]
    return f"{sample.id}-{compute_content_digest(contents)}"


def _flatten_score(name: str, value: object) -> Iterator[tuple[str, object]]:
    """Yield the dotted name and value of each scalar. NaN is omitted: it means that the scorer abstained."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flatten_score(f"{name}.{key}", item)
    elif isinstance(value, str | int | float) and not pd.isna(value):
        yield name, value


def _get_error(sample: Sample) -> str | None:
    if sample.error is None:
        return "invalidated" if sample.invalidation else None
    match = _EXCEPTION_NAME.match(sample.error.message)
    return match[0] if match else "sample failed"


def _validate_totals(file: Path, log: InspectLog) -> None:
    """Fewer samples than planned is only a confounder; fewer than the log says it completed is an error."""
    totals, samples = log.header.results, log.samples
    if totals is None or log.header.status != "success":
        return
    if 0 < totals.total_samples < len(samples):
        validate_total(file, "samples", totals.total_samples, len(samples))
    validate_total(
        file,
        "completed samples",
        totals.completed_samples,
        sum(sample.error is None for sample in samples),
        sum(sample.error is None and not sample.invalidation for sample in samples),
        sum(bool(sample.scores) for sample in samples),
    )
    for scorer in totals.scores:
        if scorer.name == scorer.scorer and scorer.scored_samples is not None:
            sample_ids = [sample.id for sample in samples if scorer.name in (sample.scores or {})]
            stated_count = scorer.scored_samples + (scorer.unscored_samples or 0)
            # An epoch reducer counts each sample id once.
            validate_total(file, f"scores from {scorer.name!r}", stated_count, len(set(sample_ids)), len(sample_ids))


def _find_unfinished_confounders(file: Path, log: InspectLog) -> Iterator[Confounder]:
    header, sample_count = log.header, len(log.samples)
    dataset_count = len(header.eval.dataset.sample_ids or ()) * (header.eval.config.epochs or 1)
    planned_count = max(dataset_count, header.results.total_samples if header.results else 0)
    if header.status != "success":
        yield build_unfinished_confounder(file, f"has the status {header.status!r}")
    elif sample_count < planned_count:
        yield build_unfinished_confounder(file, f"has {sample_count:,} of the {planned_count:,} planned samples")


def _reject_duplicate_runs(rows_by_file: Mapping[Path, list[ResultRow]]) -> None:
    first_files: dict[tuple[object, ...], Path] = {}
    for file, rows in rows_by_file.items():
        for row in rows:
            first_file = first_files.setdefault((row.arm, row.kind, row.case, row.repeat), file)
            if first_file != file:
                raise InputError(
                    f"{first_file} and {file} hold the same samples for the arm {row.arm!r}. "
                    "Remove the run that was replaced, or give each file its own arm."
                )


def _merge_task_versions(rows: Sequence[ResultRow]) -> list[ResultRow]:
    """Give each row the versions of all of its arm's tasks, so that an arm with several tasks shows no drift."""
    groups: defaultdict[tuple[str, str], list[ResultRow]] = defaultdict(list)
    for row in rows:
        groups[row.arm, row.kind].append(row)
    prompt_versions = {key: join_versions(row.prompt_version for row in group) for key, group in groups.items()}
    suite_versions = {key: join_versions(row.suite_version for row in group) for key, group in groups.items()}
    return [
        replace(
            row,
            prompt_version=prompt_versions[row.arm, row.kind] or None,
            suite_version=suite_versions[row.arm, row.kind] or None,
        )
        for row in rows
    ]
