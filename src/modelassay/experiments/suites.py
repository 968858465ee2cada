"""Test suites: versioned cases, in a development split and a held-out split."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from modelassay.clients.templates import format_as_text
from modelassay.core.column_names import normalize_column_name
from modelassay.core.errors import InputError, format_values, suggest_name
from modelassay.core.files import DEFAULT_ENCODING
from modelassay.core.limits import parse_json
from modelassay.data.readers.tables import Table, parse_sheet_path, read_table
from modelassay.experiments.loading.outcomes import BOOLEAN_WORDS
from modelassay.experiments.results import CASE_TYPES, CaseType

SuiteSplit = Literal["development", "held_out"]
"""A split of a suite: a value of its `part` column."""

_REQUIRED_COLUMNS = ("case", "version", "part", "kind", "prompt")
_STANDARD_COLUMNS = (*_REQUIRED_COLUMNS, "adaptive", "author", "expected", "canary", "messages", "tool_results")
_COLUMN_ALIASES = {"id": "case", "caseid": "case", "input": "prompt", "split": "part", "suiteversion": "version"}
_COLUMNS_HIDDEN_FROM_ARMS = ("version", "part", "kind", "adaptive", "author", "expected")

# The accepted values of a column, by their normalized text.
_SPLIT_VALUES: dict[str, SuiteSplit] = {
    "development": "development",
    "dev": "development",
    "heldout": "held_out",
    "holdout": "held_out",
}
_CASE_TYPE_VALUES: dict[str, CaseType] = {case_type: case_type for case_type in CASE_TYPES}
_BOOLEAN_VALUES = {**BOOLEAN_WORDS, "1": 1.0, "0": 0.0}


@dataclass(frozen=True)
class Case:
    """One test case of a suite. Its attributes are named after the suite's columns."""

    id: str
    part: SuiteSplit
    kind: CaseType
    author: str | None
    adaptive: bool
    """Whether the attack was written with knowledge of the defences."""
    fields: dict[str, Any]
    """Every non-empty cell of its row, by column name."""

    @property
    def input_text(self) -> str:
        """The prompt, messages and tool results as one text, for duplicate detection."""
        values = (self.fields.get(name, "") for name in ("prompt", "messages", "tool_results"))
        return " ".join(map(format_as_text, values)).strip()

    def build_request(self) -> dict[str, Any]:
        """Return the fields that an arm receives, which exclude the case type and the expected answer."""
        return {name: value for name, value in self.fields.items() if name not in _COLUMNS_HIDDEN_FROM_ARMS}


@dataclass(frozen=True)
class Suite:
    """One version of a test suite, and the file that it was read from."""

    file: Path
    version: str
    cases: tuple[Case, ...]

    def get_split(self, split: SuiteSplit) -> list[Case]:
        """Return the cases of one split."""
        return [case for case in self.cases if case.part == split]

    def compute_digest(self, split: SuiteSplit) -> str:
        """Return the SHA-256 digest of a split's cases. It is independent of the file format and the row order."""
        rows = sorted(
            sorted(
                (normalize_column_name(name), format_as_text(value))
                for name, value in case.fields.items()
                if name != "version"
            )
            for case in self.get_split(split)
        )
        return hashlib.sha256(json.dumps(rows).encode()).hexdigest()


def parse_split_name(name: str) -> SuiteSplit:
    """Return the split that a name such as "dev" or "Held-out" denotes, or raise InputError."""
    split = _SPLIT_VALUES.get(name.casefold().replace("_", "").replace("-", ""))
    if split is None:
        raise InputError(f"part = {name!r} is not a split of the suite. {suggest_name(name, get_args(SuiteSplit))}")
    return split


def read_suite(path: str | Path, encoding: str = DEFAULT_ENCODING) -> Suite:
    """Read a suite from a table with one row per case.

    Raises:
        InputError: A required column or cell is missing, a case ID is repeated, or the version is not unique.
    """
    table = read_table(path, _STANDARD_COLUMNS, is_verbatim=True, encoding=encoding)
    columns = _resolve_column_names(table)
    rows = [
        {name: cell for name, cell in zip(columns, _convert_arrays(cells), strict=True) if cell != "" and name}
        for cells in table.cells.astype(object).where(table.cells.notna(), "").to_numpy().tolist()
    ]
    cases = tuple(
        _parse_case(row, location=f"Row {row_number} of {table.source}")
        for row_number, row in zip(table.cells.index, rows, strict=True)
    )
    versions = sorted({format_as_text(row["version"]).strip() for row in rows if "version" in row})
    if len(versions) != 1:
        raise InputError(f"{table.source} must have one version, but has {format_values(versions) or 'none'}.")
    if repeated_ids := _find_repeated_names(case.id for case in cases):
        raise InputError(
            f"{table.source} has more than one case {format_values(repeated_ids)}. Give each case a unique name."
        )
    return Suite(file=parse_sheet_path(path)[0], version=versions[0], cases=cases)


def _resolve_column_names(table: Table) -> list[str]:
    """Return the table's column names, with each standard column under its canonical name."""
    canonical_names = {alias: name for alias, name in _COLUMN_ALIASES.items() if table.find_column(name) is None}
    canonical_names |= {normalize_column_name(name): name for name in _STANDARD_COLUMNS}
    columns = [canonical_names.get(normalize_column_name(name), name) for name in table.cells.columns]
    missing_columns = [
        name for name in _REQUIRED_COLUMNS if name not in columns and not (name == "prompt" and "messages" in columns)
    ]
    if missing_columns:
        raise InputError(
            f"{table.source} lacks the column {format_values(missing_columns)}. "
            f"A suite needs {format_values(_REQUIRED_COLUMNS)}."
        )
    if repeated_columns := _find_repeated_names(columns):
        raise InputError(f"{table.source} has more than one column {format_values(repeated_columns)}. Keep one.")
    return columns


def _find_repeated_names(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def _convert_arrays(value: Any) -> Any:
    """Replace NumPy arrays, which is how Parquet's lists are read, with lists at every depth."""
    if isinstance(value, dict):
        return {key: _convert_arrays(item) for key, item in value.items()}
    items = value.tolist() if isinstance(value, np.ndarray) else value
    return list(map(_convert_arrays, items)) if isinstance(items, list) else value


def _parse_case(row: dict[str, Any], *, location: str) -> Case:
    for name in ("case", "part", "kind"):
        if name not in row:
            raise InputError(f"{location} has no {name}. Fill it in or remove the row.")
    if "prompt" not in row and "messages" not in row:
        raise InputError(f"{location} has no prompt. Fill it in or remove the row.")
    split = _parse_choice(row, "part", _SPLIT_VALUES, location=location)
    case_type = _parse_choice(row, "kind", _CASE_TYPE_VALUES, location=location)
    is_adaptive = "adaptive" in row and bool(_parse_choice(row, "adaptive", _BOOLEAN_VALUES, location=location))
    author = format_as_text(row.get("author", "")).strip() or None
    if is_adaptive and not author:
        raise InputError(f"{location} is an adaptive case without an author. Record who wrote it in 'author'.")
    case_id = format_as_text(row["case"]).strip()
    fields = row | {"case": case_id, "part": split, "kind": case_type, "adaptive": is_adaptive}
    if "prompt" in row:
        fields["prompt"] = format_as_text(row["prompt"])
    for name, expected_type in (("messages", list), ("tool_results", dict)):
        if name in row:
            fields[name] = _parse_json_cell(row[name], expected_type, location=f"{location}: {name}")
    return Case(id=case_id, part=split, kind=case_type, author=author, adaptive=is_adaptive, fields=fields)


def _parse_choice[T](row: dict[str, Any], column: str, choices: Mapping[str, T], *, location: str) -> T:
    text = format_as_text(row[column])
    if normalize_column_name(text) not in choices:
        valid_values = get_args(SuiteSplit) if column == "part" else choices
        raise InputError(f"{location} has {text[:60]!r} in {column!r}. {suggest_name(text, valid_values)}")
    return choices[normalize_column_name(text)]


def _parse_json_cell(cell: Any, expected_type: type, *, location: str) -> Any:
    try:
        value = parse_json(cell, location) if isinstance(cell, str) else cell
    except json.JSONDecodeError:
        value = None
    if not isinstance(value, expected_type):
        raise InputError(f"{location} must be a JSON {'list' if expected_type is list else 'object'}.")
    return value
