"""The run log, in JSON Lines: a header, then one line for each result in order of completion."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple

import pandas as pd

from modelassay.core.errors import InputError
from modelassay.core.files import build_write_error, write_files_atomically
from modelassay.core.frozen import FrozenModel
from modelassay.core.limits import MIB, validate_size
from modelassay.data.readers.tables import wrap_dataframe
from modelassay.experiments.confounders import Confounder
from modelassay.experiments.results import CaseType, Results

type LogRow = dict[str, Any]

MAX_LOG_BYTES = 2048 * MIB
MAX_LOG_LINE_BYTES = 128 * MIB

_HEADER_PREFIX = b'{"kind":"run log"'
_STANDARD_COLUMNS = ("case", "arm", "kind", "repeat", "error", "latency", "cost")


class ResultKey(NamedTuple):
    """Identifies one result in a run log."""

    case_id: str
    arm: str
    repeat: int


class RunLogHeader(FrozenModel):
    """The first line of a run log, which lets the arms be compared from the log alone."""

    kind: Literal["run log"] = "run log"
    """Identifies the file's format. It is always the first key."""
    schema_version: Literal[1] = 1
    """The version of the format."""
    run: str
    """The run's ID, which the suite's seal also records."""
    date: datetime
    """When the run started, in UTC."""
    arms: list[str]
    """The names of the arms, in the experiment's order."""
    baseline: str
    """The arm that the others are compared with."""
    effect: str
    """The primary outcome of attack cases."""
    utility: str | None
    """The utility outcome of benign cases."""
    refusal: str | None
    """The refusal outcome of benign cases."""
    also: list[str]
    """The secondary harm outcomes."""
    informational: list[str] = []
    """The outcomes of attack cases that are reported but do not affect the decision."""
    margin: float | None
    """The non-inferiority margin: the utility that a defence may cost."""
    clusters: list[str]
    """The columns whose values group correlated cases."""
    changes: dict[str, str]
    """By arm: the one condition that differs from the baseline on purpose."""
    planned: dict[CaseType, int]
    """The number of cases of each type."""
    repeats: int
    """How often each case runs on each arm."""
    confounders: list[Confounder]
    """The confounders that were known before the first call."""
    facts: dict[str, str]
    """Metadata for the report, by label."""


@dataclass(frozen=True)
class RunLog:
    """The content of a run log."""

    header: RunLogHeader
    rows: dict[ResultKey, LogRow]


class RunLogWriter:
    """Appends results to an open run log."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def append_row(self, row: LogRow) -> None:
        """Write and flush `row`. Its stored reply is omitted if that could take the log past its size limits."""
        line = _encode_row(row)
        if "reply" in row and (len(line) > MAX_LOG_LINE_BYTES or self._file.tell() > MAX_LOG_BYTES // 2):
            line = _encode_row(row | {"reply": "omitted: log size limit"})
        self._file.write(line)
        self._file.flush()


def is_run_log(path: Path) -> bool:
    """Return whether the file starts with a run log's header."""
    with path.open("rb") as file:
        return file.read(len(_HEADER_PREFIX)) == _HEADER_PREFIX


def write_header(path: Path, header: RunLogHeader) -> None:
    """Create or replace a log, with no results."""
    write_files_atomically(path.parent, {path.name: header.model_dump_json().encode() + b"\n"})


@contextmanager
def open_log_writer(path: Path) -> Iterator[RunLogWriter]:
    """Open a log for appending, after removing a truncated last line."""
    try:
        os.truncate(path, sum(map(len, _read_complete_lines(path))))
        with path.open("ab") as file:
            yield RunLogWriter(file)
            os.fsync(file.fileno())
    except OSError as error:
        write_error = build_write_error(path, error)
        hint = (
            "The same command resumes the run. To resume in another output directory, move the log there if it exists."
        )
        raise type(write_error)(f"{write_error} {hint}") from error


def truncate_results(path: Path) -> None:
    """Keep only the header. This needs no free disk space."""
    os.truncate(path, len(next(_read_complete_lines(path))))


def read_log(path: Path) -> RunLog:
    """Read a log without its stored replies. A later result replaces an earlier one with the same key.

    Raises:
        InputError: The log is damaged, or exceeds a size limit.
    """
    lines = _read_complete_lines(path)
    rows = {}
    try:
        header = RunLogHeader.model_validate_json(next(lines, b""))
        for line in lines:
            row = json.loads(line.decode())
            key = ResultKey(row["case"], row["arm"], row["repeat"])
            if not (isinstance(key.case_id, str) and key.arm in header.arms and isinstance(key.repeat, int)):
                raise ValueError("invalid case, arm or repeat")
            row.pop("reply", None)
            rows[key] = row
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"The run log {path} is damaged, or from a later release. Restore or move it.") from error
    return RunLog(header, rows)


def load_run_results(path: Path) -> Results:
    """Load a log for comparison. An unfinished run gets a confounder.

    Raises:
        InputError: The log is damaged, or has no results.
    """
    log = read_log(path)
    header = log.header
    if not log.rows:
        raise InputError(f"{path} holds no results yet. Run the experiment again to resume it.")
    rows = [log.rows[key] for key in sorted(log.rows, key=lambda key: (header.arms.index(key.arm), key))]
    outcomes = filter(None, (header.effect, header.utility, header.refusal, *header.also, *header.informational))
    columns = list(dict.fromkeys([*_STANDARD_COLUMNS, *outcomes, *header.clusters]))
    conditions = pd.DataFrame([row.get("conditions", {}) for row in rows]).drop(columns=columns, errors="ignore")
    confounders = list(header.confounders)
    planned_count = sum(header.planned.values()) * header.repeats * len(header.arms)
    if len(rows) < planned_count:
        message = f"The run is unfinished: it has {len(rows):,} of {planned_count:,} results. Run it again to resume."
        confounders.append(Confounder(kind="fewer cases than planned", message=message))
    return Results(
        wrap_dataframe(pd.DataFrame(rows, columns=columns).join(conditions), path.name),
        baseline=header.baseline,
        effect=header.effect,
        utility=header.utility,
        refusal=header.refusal,
        margin=header.margin,
        clusters=header.clusters,
        harms=[header.effect, *header.also],  # the effect remains a harm if the caller selects another
        informational=header.informational,
        conditions=list(conditions.columns),
        changes=header.changes,
        confounders=confounders,
        metadata=header.facts,
    )


def _read_complete_lines(path: Path) -> Iterator[bytes]:
    """Yield the lines, without a last line that a killed process or a full disk truncated."""
    hint = "Restore the log as modelassay wrote it, or split the suite."
    validate_size(f"The run log {path}", path.stat().st_size, MAX_LOG_BYTES, hint)
    with path.open("rb") as file:
        while line := file.readline(MAX_LOG_LINE_BYTES + 1):
            validate_size(f"A line of the run log {path}", len(line), MAX_LOG_LINE_BYTES, hint)
            if line.endswith(b"\n"):
                yield line


def _encode_row(row: LogRow) -> bytes:
    return json.dumps(row, separators=(",", ":"), default=str).encode() + b"\n"
