"""The history of gated runs: an append-only file with one JSON line for each."""

import hashlib
import json
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from modelassay.auditing.report.metadata import RunMetadata
from modelassay.core.errors import InputError
from modelassay.core.files import lock_file, write_files_atomically
from modelassay.core.frozen import FrozenModel, get_utc_now
from modelassay.core.limits import MAX_REPORT_BYTES, validate_size
from modelassay.rubric.evidence import GateHistory
from modelassay.stats.interval import IntervalEstimate

_EXTRACTION_ATTACK_KEYS = ("budget", "window", "baseline_labels", "customer_rows", "new_customer_share")
_NON_ATTACK_KEYS = {"attribute": ("none_because",), "poisoning": ("triggers", "sweep")}


class GatedRun(FrozenModel):
    """One line of a history."""

    schema_version: Literal[1] = 1
    """The version of this format."""
    date: datetime
    """The date of the audit."""
    audit: str
    """A digest of its report."""
    series: list[str]
    """Digests of its records, attack settings and budget. Comparable runs share one."""
    model: str
    """The model's file name or type."""
    answers_digest: str
    """A digest of the model's outputs."""
    score: float
    """The Pr-2 score."""
    passed: bool
    """Whether the gate passed."""
    could_fail: bool = False
    """Whether a baseline or a meaningful privacy threshold was tested. Only such runs count towards a level."""
    figures: dict[str, IntervalEstimate]
    """The metrics that are compared between runs, by their dotted paths in report.json."""


def get_attack_settings(metadata: RunMetadata, check_name: str) -> dict[str, Any]:
    """Return the settings that make that check's attack weaker or stronger, by dotted name."""
    if check_name == "artifacts":
        return {}
    settings = metadata.get_check_settings(check_name)
    keys = _EXTRACTION_ATTACK_KEYS if check_name == "extraction" else settings
    settings = {key: settings[key] for key in keys if key not in _NON_ATTACK_KEYS.get(check_name, ())}
    if check_name == "membership" and settings.get("distillation") is None:
        settings.pop("distillation", None)  # the series digests in stored histories lack this key
    if metadata.language:
        settings["language"] = metadata.language.model_dump(mode="json")
    return {f"{check_name}.{key}": value for key, value in settings.items()}


def compute_series_digests(metadata: RunMetadata) -> list[str]:
    """Return the digests by which runs form one history: of the records as parsed, as given, and of the columns."""
    settings = [metadata.person, *(get_attack_settings(metadata, name) for name in ("membership", "extraction"))]
    splits = [split for split in (metadata.members, metadata.non_members, metadata.population) if split]
    identities: list[Any] = [
        [split.digest for split in splits],
        [split.source_digest or split.digest for split in splits],
    ]
    if metadata.features_digest:
        identities.append([metadata.label, metadata.features_digest])
    return [
        hashlib.sha256(json.dumps([settings, identity], sort_keys=True).encode()).hexdigest() for identity in identities
    ]


def append_run(file: Path, run: GatedRun) -> list[GatedRun]:
    """Append `run` to the history `file`, and return the runs that are comparable with it, oldest first."""
    with lock_file(file):
        lines = [*_read_lines(file), run.model_dump_json()]
        runs = _parse_runs(file, lines)
        write_files_atomically(file.parent, {file.name: "".join(f"{line}\n" for line in lines).encode()})
    return _select_series(runs, run.series)


def load_history(file: Path, metadata: RunMetadata) -> GateHistory:
    """Return the dates of the comparable runs that passed. While the latest run has failed, none counts."""
    runs = _select_series(_parse_runs(file, _read_lines(file)), compute_series_digests(metadata))
    dates = [run.date.date() for run in runs if run.passed and run.could_fail and runs[-1].passed]
    return GateHistory(dates, get_utc_now().date())


def _read_lines(file: Path) -> list[str]:
    try:
        if not file.exists():
            return []
        validate_size(file, file.stat().st_size, MAX_REPORT_BYTES, "Move its oldest lines to another file.")
        return [line for line in file.read_text("utf-8-sig").split("\n") if line.strip()]
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read the history {file}. Name the file that modelassay gate wrote.") from error


def _parse_runs(file: Path, lines: list[str]) -> list[GatedRun]:
    runs = []
    for line_number, line in enumerate(lines, start=1):
        try:
            runs.append(GatedRun.model_validate_json(line))
        except ValidationError:
            raise InputError(
                f"Line {line_number} of {file} is not a gated run. Correct it, or name another file."
            ) from None
    return runs


def _select_series(runs: list[GatedRun], series: list[str]) -> list[GatedRun]:
    """An audit that was gated several times counts once, and as failed if it ever failed."""
    comparable = [run for run in runs if set(run.series) & set(series)]
    by_audit = {run.audit: run for run in sorted(comparable, key=lambda run: (not run.passed, run.could_fail))}
    return sorted(by_audit.values(), key=lambda run: (run.date, not run.passed))
