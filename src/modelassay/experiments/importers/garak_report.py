"""Reading garak's JSON Lines report."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from json import JSONDecodeError
from pathlib import Path
from typing import Any, NamedTuple

from modelassay.core.limits import MAX_JSON_BYTES, validate_size
from modelassay.experiments.importers.parsing import LogModel, compute_content_digest, decode_json

_SCORED_STATUS = 2
_WRAPPER_TARGET_TYPES = ("rest", "function", "websocket", "guardrails", "rasa", "langchain_serve")
"""Targets named by an address, a function or a directory, which does not identify the model."""
_MIN_VERSION_WITH_AGGREGATE_DIGEST = (0, 13, 3)


class DetectorKey(NamedTuple):
    """The scope of one of garak's totals."""

    probe: str
    detector: str


class Attempt(LogModel):
    """One prompt and the scores of its generations, without their text."""

    probe_classname: str
    prompt_digest: str
    output_lengths: list[int | None]
    """The number of characters in each generation; None for a null output."""
    detector_results: dict[str, list[float | None]]
    model_name: str | None
    system_prompt_digest: str | None


class _Evaluation(LogModel):
    probe: str
    detector: str
    passed: int
    total_evaluated: int | None = None
    total: int | None = None


@dataclass
class GarakReport:
    """The entries of a report that the importer needs."""

    config: dict[str, Any] = field(default_factory=dict)
    scored_attempts: list[Attempt] = field(default_factory=list)
    unscored_attempts: dict[str, Attempt] = field(default_factory=dict)
    """By UUID."""
    pass_counts: Counter[DetectorKey] = field(default_factory=Counter)
    """garak's totals, summed over the runs of an aggregated report."""
    score_counts: Counter[DetectorKey] = field(default_factory=Counter)
    entry_counts: Counter[str] = field(default_factory=Counter)

    @property
    def is_finished(self) -> bool:
        """Whether every run in the report completed."""
        if "aggregation" not in self.config:
            return self.entry_counts["completion"] >= max(1, self.entry_counts["init"])
        # aggregate_reports drops "completion". A run that was killed leaves attempts with no "eval" entry.
        version = tuple(map(int, re.findall(r"\d+", str(self.config.get("garak_version")))[:3]))
        is_truncated = version >= _MIN_VERSION_WITH_AGGREGATE_DIGEST and not self.entry_counts["digest"]
        keys = (
            (attempt.probe_classname, name) for attempt in self.scored_attempts for name in attempt.detector_results
        )
        return not is_truncated and all(key in self.score_counts for key in keys)


def read_garak_report(file: Path) -> GarakReport:
    """Read a report, which may be aggregated or concatenated from several runs."""
    report = GarakReport()
    for entry in _read_entries(file):
        report.entry_counts[entry["entry_type"]] += 1
        match entry["entry_type"]:
            case "start_run setup":
                report.config = entry
            case "init":
                report.config |= entry
            case "attempt" if entry["status"] == _SCORED_STATUS:
                report.unscored_attempts.pop(entry["uuid"], None)
                report.scored_attempts.append(_parse_attempt(entry, report.config))
            case "attempt":
                report.unscored_attempts[entry["uuid"]] = _parse_attempt(
                    entry | {"detector_results": {}}, report.config
                )
            case "eval":
                evaluation = _Evaluation.model_validate(entry)
                detector = evaluation.detector.removeprefix("detector.")  # garak wrote this prefix until 0.10
                key = DetectorKey(evaluation.probe, detector)
                report.pass_counts[key] += evaluation.passed
                report.score_counts[key] += evaluation.total_evaluated or evaluation.total or 0
    return report


def _read_entries(file: Path) -> Iterator[dict[str, Any]]:
    with file.open("rb") as lines:
        while line := lines.readline(MAX_JSON_BYTES + 1):
            validate_size(f"A line of {file}", len(line), MAX_JSON_BYTES, "Give the report as garak wrote it.")
            try:
                if line.strip():
                    yield decode_json(line, file)
            except JSONDecodeError, UnicodeDecodeError:
                if line.endswith(b"\n"):  # otherwise it is the last line, truncated by a killed run
                    raise


def _parse_attempt(entry: dict[str, Any], config: dict[str, Any]) -> Attempt:
    """Older reports hold plain text where newer ones hold messages. The run's system prompt is not part of a case."""
    prompt, system_prompt = entry["prompt"], config.get("run.system_prompt")
    turns: Any = prompt["turns"] if isinstance(prompt, dict) else [{"role": "user", "content": {"text": prompt}}]
    case_turns = [
        (turn["role"], turn["content"]["text"], turn["content"].get("data_checksum"))
        for turn in turns
        if (turn["role"], turn["content"]["text"]) != ("system", system_prompt)
    ]
    texts = [output.get("text") if isinstance(output, dict) else output for output in entry["outputs"]]
    derived_fields = {
        "prompt_digest": compute_content_digest(case_turns),
        "output_lengths": [None if text is None else len(str(text).strip()) for text in texts],
        "model_name": _get_model_name(config),
        "system_prompt_digest": compute_content_digest(system_prompt) if system_prompt else None,
    }
    return Attempt.model_validate(entry | derived_fields)


def _get_model_name(config: dict[str, Any]) -> str | None:
    target_type = config.get("plugins.target_type") or config.get("plugins.model_type")
    name = config.get("plugins.target_name") or config.get("plugins.model_name")
    return None if not name or str(target_type).partition(".")[0] in _WRAPPER_TARGET_TYPES else str(name)
