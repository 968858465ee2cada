"""Reading Inspect AI's two file formats: a zip archive (.eval) and one JSON document."""

import re
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from modelassay.core.errors import InputError
from modelassay.core.limits import MAX_JSON_BYTES, validate_decompressed_size, validate_size
from modelassay.experiments.importers.parsing import LogModel, decode_json, read_json_file

_MAX_COMPRESSION_RATIO = 1000  # a transcript repeats the whole conversation at each turn
_SIZE_HINT = "Run the evaluation with --no-log-images, or with a message limit."
_SAMPLE_MEMBER = re.compile(r"samples/.+_epoch_\d+\.json")
_TRUNCATING_STOP_REASONS = ("max_tokens", "model_length", "length")
_SUPPORTED_COMPRESSION_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD)


class _Message(LogModel):
    role: str
    content: Any


class _Score(LogModel):
    value: Any = None
    reason: str | None = None


class _ModelUsage(LogModel):
    total_cost: float | None = None


class _SampleError(LogModel):
    message: str = ""


class Sample(LogModel):
    """One epoch of one sample. The last two fields are derived from its events and output."""

    id: int | str
    epoch: int
    input: str | list[_Message]
    metadata: dict[str, Any] | None = None
    scores: dict[str, _Score] | None = None
    error: _SampleError | None = None
    invalidation: Any = None
    working_time: float | None = None
    model_usage: dict[str, _ModelUsage] = {}
    responding_model: str | None = None
    partial_reason: str | None = None


class _Dataset(LogModel):
    sample_ids: list[int | str] | None = None


class _EvalConfig(LogModel):
    epochs: int | None = None


class _EvalSpec(LogModel):
    task: str
    task_version: int | str = 0
    created: str
    model: str
    dataset: _Dataset
    config: _EvalConfig
    packages: dict[str, str] = {}
    metadata: dict[str, Any] | None = None


class _PlanStep(LogModel):
    params: dict[str, Any] = {}


class _EvalPlan(LogModel):
    steps: list[_PlanStep] = []


class _ScorerTotals(LogModel):
    name: str
    scorer: str | None = None
    scored_samples: int | None = None
    unscored_samples: int | None = None


class _EvalTotals(LogModel):
    total_samples: int = 0
    completed_samples: int | None = None
    scores: list[_ScorerTotals] = []


class EvalHeader(LogModel):
    """A log without its samples."""

    status: str = "started"
    eval: _EvalSpec
    plan: _EvalPlan = Field(default_factory=_EvalPlan)
    results: _EvalTotals | None = None


@dataclass(frozen=True)
class InspectLog:
    """The content of one log."""

    header: EvalHeader
    samples: list[Sample]


def read_inspect_log(file: Path) -> InspectLog:
    """Read a log in either format."""
    with file.open("rb") as stream:
        is_archive = stream.read(2) == b"PK"
    if is_archive:
        return _read_archive(file)
    document = read_json_file(file)
    header = EvalHeader.model_validate(document)
    return InspectLog(header, [_parse_sample(record, header) for record in document.get("samples") or []])


def _read_archive(file: Path) -> InspectLog:
    """Read one complete sample at a time, because the archive's summaries do not name the responding model."""
    with zipfile.ZipFile(file) as archive:
        total_size = sum(member.file_size for member in archive.infolist())
        validate_decompressed_size(file, total_size, _SIZE_HINT, _MAX_COMPRESSION_RATIO)
        names = dict.fromkeys(archive.namelist())  # a sample that ran again is listed twice; the later one is read
        header_name = "header.json" if "header.json" in names else "_journal/start.json"  # a killed run has no header
        header = EvalHeader.model_validate(_read_member(archive, header_name, file))
        records = (_read_member(archive, name, file) for name in names if _SAMPLE_MEMBER.fullmatch(name))
        return InspectLog(header, [_parse_sample(record, header) for record in records])


def _read_member(archive: zipfile.ZipFile, name: str, file: Path) -> Any:
    member = archive.getinfo(name)
    validate_size(f"{name!r} in {file}", member.file_size, MAX_JSON_BYTES, _SIZE_HINT)
    if member.compress_type not in _SUPPORTED_COMPRESSION_METHODS:
        raise InputError(f"{file} is compressed in a way that Inspect AI does not use. Give the log as it was written.")
    with archive.open(member) as stream:
        return decode_json(stream.read(member.file_size), file)  # bounded even if the stated size is false


def _parse_sample(record: dict[str, Any], header: EvalHeader) -> Sample:
    events = record.get("events") or record.get("transcript", {}).get("events", [])
    derived_fields = {
        "responding_model": _get_responding_model(events, header.eval.model),
        "partial_reason": _get_partial_reason(record, events),
    }
    return Sample.model_validate(record | derived_fields)


def _get_partial_reason(record: dict[str, Any], events: list[dict[str, Any]]) -> str | None:
    """Return why the sample ended early. Inspect scores such a sample like a complete one."""
    if any(event["event"] == "approval" and event.get("decision") == "terminate" for event in events):
        return None  # logged as an operator limit, but it is the defence acting
    if record.get("limit") or any(event["event"] == "sample_limit" for event in events):
        return "stopped by a limit"
    output = record.get("output") or {}
    if output.get("error"):
        return "generation failed"
    for choice in output.get("choices") or ():
        stop_reason, message = choice.get("stop_reason"), choice["message"]
        if stop_reason in _TRUNCATING_STOP_REASONS:
            return "output truncated"
        if stop_reason != "content_filter" and not message.get("content") and not message.get("tool_calls"):
            return "empty output"
    return None


def _get_responding_model(events: list[dict[str, Any]], alias: str) -> str | None:
    """Return the model of the last successful call.

    The sample's output is unreliable: it names the alias after an error, and a defence may replace it.
    """
    calls = (event for event in reversed(events) if event["event"] == "model" and event["model"] == alias)
    return next((call["output"]["model"] for call in calls if not call.get("error") and not call.get("pending")), None)
