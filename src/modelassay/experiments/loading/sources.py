"""Loading results from files, DataFrames and counts, and concatenating several sources."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from modelassay.core.column_names import normalize_column_name
from modelassay.core.errors import InputError, format_values
from modelassay.core.files import expand_user_path
from modelassay.data.numbers import DecimalSeparator, NotANumberError, NumberParser
from modelassay.data.readers.tables import Table, parse_sheet_path, read_table, wrap_dataframe
from modelassay.experiments.confounders import Confounder
from modelassay.experiments.loading.counts import (
    CASE_COUNT_COLUMNS,
    CountMapping,
    expand_count_mapping,
    expand_count_table,
    is_count_table,
)
from modelassay.experiments.loading.outcomes import get_outcome_column, mask_error_words
from modelassay.experiments.loading.quantities import list_quantity_columns, read_quantities
from modelassay.experiments.loading.rows import merge_flag_columns
from modelassay.experiments.results import CASE_TYPES, DETECTOR_THRESHOLD_KEY, CaseType, Results
from modelassay.experiments.running.log import is_run_log, load_run_results

type ResultsSource = str | Path | pd.DataFrame | CountMapping

_STANDARD_COLUMNS = ("case", "arm", "kind", "repeat", *CASE_COUNT_COLUMNS)
_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")


class _LabelledPath(NamedTuple):
    path: Path
    arm: str | None = None
    case_type: CaseType | None = None


def load_results(
    sources: Sequence[ResultsSource],
    outcomes: Sequence[str],
    metadata_columns: Sequence[str],
    encoding: str,
    decimal: DecimalSeparator | None,
) -> Results:
    """Load each source, and concatenate them into one results table.

    Args:
        sources: DataFrames, count mappings, or paths with an optional `ARM=` or `ARM:KIND=` prefix.
        outcomes: The outcomes that the user named.
        metadata_columns: The cluster and condition columns that the user named, which are never read as counts.
        encoding: The text encoding of CSV and JSON tables.
        decimal: The decimal separator, or None to infer it for each source.

    Raises:
        InputError: There is no source, one is invalid, or counts are mixed with per-case results.
    """
    if not sources:
        raise InputError("results is empty. Give at least one results file.")
    parts = [_load_source(source, outcomes, metadata_columns, encoding) for source in sources]
    if len(parts) == 1:
        return parts[0]
    if len({part.is_independent for part in parts}) > 1:
        raise InputError("Aggregate counts cannot be compared with per-case results. Give all arms in the same format.")
    all_outcomes = [*outcomes, *(name for part in parts for name in (part.effect, part.utility) if name)]
    return _concatenate_results([_parse_numeric_columns(part, all_outcomes, decimal) for part in parts])


def _load_source(
    source: ResultsSource, outcomes: Sequence[str], metadata_columns: Sequence[str], encoding: str
) -> Results:
    if isinstance(source, pd.DataFrame):
        return _build_results(wrap_dataframe(source, "the results"), outcomes, metadata_columns)
    if isinstance(source, Mapping):
        return expand_count_mapping(source)
    if not isinstance(source, str | Path):
        raise InputError(f"results cannot be of type {type(source).__name__}. Give a path, a DataFrame or counts.")

    path, arm, case_type = _parse_labelled_path(source)
    file = path if path.is_dir() else parse_sheet_path(path)[0]
    if file.is_file() and is_run_log(file):
        if arm or case_type:
            raise InputError(f"{file.name} is a run log, which already names its arms. Give its path without ARM=.")
        return load_run_results(file)
    if file.suffix.lower() not in _TABLE_SUFFIXES:
        from modelassay.experiments.importers.detection import import_log  # slow to import

        if imported_results := import_log(file, arm, case_type):
            return imported_results

    table = read_table(path, [*_STANDARD_COLUMNS, *outcomes], encoding=encoding)
    labels = {table.find_column(name) or name: label for name, label in (("arm", arm), ("kind", case_type)) if label}
    if labels:
        table = replace(table, cells=table.cells.assign(**labels))
    results = _build_results(table, outcomes, metadata_columns)
    description = f"{file.name}, as aggregate counts" if results.is_independent else file.name
    return replace(results, metadata={"Source": description})


def _parse_labelled_path(source: str | Path) -> _LabelledPath:
    """Parse `PATH`, `ARM=PATH` or `ARM:KIND=PATH`. An existing path takes precedence, even if it contains "="."""
    label, separator, path = str(source).partition("=")
    if not separator or isinstance(source, Path) or Path(source).exists():
        return _LabelledPath(expand_user_path(source))
    arm, separator, suffix = label.rpartition(":")
    for case_type in CASE_TYPES:
        if separator and suffix.casefold() == case_type:
            return _LabelledPath(expand_user_path(path), arm or None, case_type)
    return _LabelledPath(expand_user_path(path), label or None)


def _build_results(table: Table, outcomes: Sequence[str], metadata_columns: Sequence[str]) -> Results:
    if table.cells.empty:
        raise InputError(f"{table.source} has no rows.")
    if is_count_table(table):
        return expand_count_table(table, outcomes=outcomes, metadata_columns=metadata_columns)
    return Results(merge_flag_columns(table, _find_outcome_columns(table, outcomes)))


def _find_outcome_columns(table: Table, outcomes: Sequence[str]) -> list[str]:
    return [name for outcome in outcomes if (name := table.find_column(get_outcome_column(table, outcome)))]


def _parse_numeric_columns(results: Results, outcomes: Sequence[str], decimal: DecimalSeparator | None) -> Results:
    """Parse numbers before the sources are concatenated, because each has its own decimal separator and units."""
    table = results.table
    cells = table.cells.copy(deep=False)
    for name in _find_outcome_columns(table, outcomes):
        column = table.get_column(name)
        if not pd.api.types.is_numeric_dtype(column) and column.astype(str).str.contains("[.,]").any():
            with suppress(NotANumberError):  # a column of labels
                cells[name] = NumberParser(table, decimal).parse_cells(mask_error_words(column))
    quantities = read_quantities(table, np.ones(len(cells), dtype=bool), decimal)
    cells = cells.drop(columns=list_quantity_columns(table)).assign(**quantities.values)
    return replace(results, table=replace(table, cells=cells), confounders=[*results.confounders, *quantities.warnings])


def _concatenate_results(parts: Sequence[Results]) -> Results:
    """The first part supplies the settings that have a single value, such as the baseline and the effect."""
    metadata: dict[str, list[str]] = {}
    for part in parts:
        for key, value in part.metadata.items():
            if value not in metadata.setdefault(key, []):
                metadata[key].append(value)
    confounders = [confounder for part in parts for confounder in part.confounders]
    if len(thresholds := metadata.get(DETECTOR_THRESHOLD_KEY, [])) > 1:
        message = f"The logs were judged at different detector thresholds: {format_values(thresholds)}. Use one."
        confounders.append(Confounder(kind="condition differs", message=message))
    return replace(
        parts[0],
        table=replace(parts[0].table, cells=_concatenate_frames(parts), source="the results"),
        harms=list(dict.fromkeys(name for part in parts for name in part.harms)),
        informational=list(dict.fromkeys(name for part in parts for name in part.informational)),
        rejected_outcomes={name: message for part in parts for name, message in part.rejected_outcomes.items()},
        conditions=list(dict.fromkeys(name for part in parts for name in part.conditions)),
        changes={arm: change for part in parts for arm, change in part.changes.items()},
        confounders=confounders,
        metadata={key: "; ".join(values) for key, values in metadata.items()},
    )


def _concatenate_frames(parts: Sequence[Results]) -> pd.DataFrame:
    """Align columns by their normalized names, and index each row by its location in its source."""
    canonical_names: dict[str, str] = {}
    frames: list[pd.DataFrame] = []
    for part in parts:
        cells = part.table.cells
        names = [canonical_names.setdefault(normalize_column_name(name), name) for name in cells.columns]
        locations = pd.Index([f"{row} in {part.table.source}" for row in cells.index], dtype=object)
        frame = cells.set_axis(names, axis=1).set_axis(locations)
        if part.is_independent:  # expanded counts number their cases from 0, so the IDs would collide
            frame["case"] += sum(map(len, frames))
        frames.append(frame.loc[:, ~frame.columns.duplicated()])
    return pd.concat(frames)
