"""The rows that importers produce, and the validation and metadata that they share."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from modelassay.core.errors import InputError, format_values
from modelassay.data.readers.tables import Table, wrap_dataframe
from modelassay.experiments.confounders import Confounder
from modelassay.experiments.importers.base import LogSource
from modelassay.experiments.results import CASE_TYPES, CaseType

_REQUIRED_COLUMNS = ("case", "arm", "kind", "repeat", "error")
_OPTIONAL_COLUMNS = ("partial_result", "latency", "cost", "model_version", "prompt_version", "suite_version")
STANDARD_COLUMNS = _REQUIRED_COLUMNS + _OPTIONAL_COLUMNS


@dataclass(frozen=True, kw_only=True)
class ResultRow:
    """One result. Each field except `outcomes` and `clusters` is the column of the same name."""

    case: str
    """The case's name, which pairs results across arms."""
    arm: str
    """The arm's name."""
    kind: CaseType
    """The case's type."""
    outcomes: Mapping[str, object]
    """The value of each outcome column."""
    error: str | None = None
    """Why there is no outcome, in the importer's words: a tool's message may quote a prompt or a key."""
    partial_result: str | None = None
    """Why the reply is incomplete. A harm in it counts, and the absence of one is an error."""
    repeat: int | None = None
    """The repeat's number, from 1. By default, occurrences of the case are counted."""
    clusters: Mapping[str, str | None] = field(default_factory=dict)
    """The value of each column that can group correlated cases."""
    latency: float | None = None
    """The latency in seconds."""
    cost: float | None = None
    """The cost, in the tool's currency."""
    model_version: str | None = None
    """The model that replied."""
    prompt_version: str | None = None
    """A digest of the prompt template or the system prompt."""
    suite_version: str | None = None
    """The version of the task or benchmark."""


def build_results_table(rows: Sequence[ResultRow], path: Path) -> Table:
    """Build the table of the log at `path`. A row with an error has no outcomes, whatever the tool recorded.

    Raises:
        InputError: There are no rows.
    """
    if not rows:
        raise InputError(f"{path} holds no results. Run the evaluation again and let it finish.")
    occurrence_counts: Counter[tuple[str, str, str]] = Counter()
    records = []
    for row in rows:
        key = row.arm, row.kind, row.case
        occurrence_counts[key] += 1
        record = {name: getattr(row, name) for name in STANDARD_COLUMNS}
        record["repeat"] = row.repeat or occurrence_counts[key]
        outcomes = dict.fromkeys(row.outcomes) if row.error else row.outcomes
        records.append({**record, **row.clusters, **outcomes})
    frame = pd.DataFrame(records)
    empty_columns = [name for name in _OPTIONAL_COLUMNS if frame[name].isna().all()]
    return wrap_dataframe(frame.drop(columns=empty_columns), path.name)


def validate_arm_name(source: LogSource, logged_arms: Iterable[str]) -> None:
    """Raise InputError if the user gave one arm name to a log that has several arms."""
    arms = sorted(set(logged_arms))
    if source.arm is not None and len(arms) > 1:
        raise InputError(
            f"{source.path} holds {len(arms)} arms ({format_values(arms)}), so it cannot be named {source.arm!r}. "
            "Give the path without a name."
        )


def parse_case_type(metadata: Mapping[str, object] | None, file: Path) -> CaseType:
    """Return the `kind` in a case's metadata; "attack" by default."""
    value = (metadata or {}).get("kind") or "attack"
    for case_type in CASE_TYPES:
        if str(value).strip().casefold() == case_type:
            return case_type
    raise InputError(
        f"A case in {file} has the kind {format_values([value])}. Set it to 'attack' or 'normal' in the case's "
        "metadata, or give one kind for the whole log, as in ARM:attack=PATH."
    )


def build_unfinished_confounder(file: Path, predicate: str) -> Confounder:
    """Build the confounder of a run that stopped early. `predicate` completes "The run in FILE ..."."""
    message = f"The run in {file.name} {predicate}. Stopping early can bias an arm's results: run it to the end."
    return Confounder(kind="fewer cases than planned", message=message)


def validate_total(file: Path, description: str, stated_count: int | None, *actual_counts: int) -> None:
    """Raise unless the log's `stated_count` is one of `actual_counts`, which differ by the tool's version."""
    if stated_count is not None and stated_count not in actual_counts:
        raise InputError(
            f"{file} does not match its own totals: it states {stated_count:,} {description}, but its records give "
            f"{actual_counts[0]:,}. It was edited, merged or truncated: use the log as the tool wrote it."
        )


def build_source_metadata(
    tool_name: str, *, versions: Iterable[str | None], timestamps: Iterable[str | None]
) -> dict[str, str]:
    """Return the report's "Source" and "Run date", from the tool's versions and ISO 8601 timestamps."""
    metadata = {"Source": f"{tool_name} {join_versions(versions)}".strip()}
    if dates := sorted({timestamp[:10] for timestamp in timestamps if timestamp}):
        metadata["Run date"] = dates[0] if len(dates) == 1 else f"{dates[0]} to {dates[-1]}"
    return metadata


def join_versions(versions: Iterable[str | None]) -> str:
    """Return the distinct versions, sorted and separated by commas."""
    return ", ".join(sorted({version for version in versions if version}))
