"""Expanding aggregate counts, such as 88 successful attacks in 400 cases, into one row per case."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from modelassay.core.arrays import Floats
from modelassay.core.errors import InputError
from modelassay.data.numbers import NotANumberError, NumberParser
from modelassay.data.readers.tables import Table, wrap_dataframe
from modelassay.experiments.comparison.conditions import is_condition
from modelassay.experiments.loading.quantities import list_quantity_columns
from modelassay.experiments.results import Results

type CountMapping = Mapping[str, Mapping[str, tuple[int, int]]]
"""By arm name, then by "effect", "utility" or "refusal": (positive_count, case_count)."""

CASE_COUNT_COLUMNS = ("cases", "total", "n")

_MAPPING_OUTCOMES = ("effect", "utility", "refusal")
_MAX_CASE_COUNT = 10_000_000


def is_count_table(table: Table) -> bool:
    """Return whether `table` holds aggregate counts instead of one row per result."""
    return table.find_column("case") is None and any(map(table.find_column, CASE_COUNT_COLUMNS))


def expand_count_mapping(counts: CountMapping) -> Results:
    """Expand counts such as `{arm: {"effect": (88, 400), "utility": (1820, 2000)}}` into one row per case."""
    rows: dict[tuple[str, str], dict[str, Any]] = {}
    for arm, outcomes in counts.items():
        if not _is_valid_arm_entry(outcomes):
            raise InputError(
                f'The counts of arm {arm!r} are invalid. Give them as {{"effect": (88, 400), "utility": (1820, 2000)}}.'
            )
        for name, (positive_count, case_count) in outcomes.items():
            case_type = "attack" if name == "effect" else "normal"
            row = rows.setdefault((arm, case_type), {"arm": arm, "kind": case_type, "cases": case_count})
            if row["cases"] != case_count:
                raise InputError(
                    f"The utility and refusal counts of arm {arm!r} have different totals, {row['cases']} and "
                    f"{case_count}. Count both on the same cases."
                )
            row[name] = positive_count
    frame = pd.DataFrame(list(rows.values()), columns=None if rows else ["arm", "kind", "cases"])
    outcome_names: dict[str, Any] = {name: name for name in _MAPPING_OUTCOMES if name in frame}
    results = expand_count_table(wrap_dataframe(frame, "the counts"), outcomes=list(outcome_names), metadata_columns=())
    return replace(results, **outcome_names)


def expand_count_table(table: Table, *, outcomes: Sequence[str], metadata_columns: Sequence[str]) -> Results:
    """Expand a table with one row per arm and case type into one row per case.

    Counts do not identify the cases, so the arms are compared as independent samples.

    Args:
        table: A table for which `is_count_table` is true.
        outcomes: The columns that must hold counts.
        metadata_columns: The columns that are copied to each case, even if their values look like counts.
    """
    case_count_cells = table.get_column(next(name for name in CASE_COUNT_COLUMNS if table.find_column(name)))
    # Counts are integers, so the comma in 2,000 is a thousands separator.
    parser = NumberParser(table, decimal="," if table.separator == ";" else ".")
    case_counts = _parse_counts(table, parser, case_count_cells, max_counts=_MAX_CASE_COUNT)
    if (is_empty := np.isnan(case_counts)).any():
        raise InputError(
            f"Row {case_count_cells.index[is_empty][0]} of {table.source} has no value in "
            f"{case_count_cells.name!r}. Give the number of cases."
        )
    if not 0 < case_counts.sum() <= _MAX_CASE_COUNT:
        raise InputError(
            f"{table.source} counts {case_counts.sum():,.0f} cases. The total must be from 1 to {_MAX_CASE_COUNT:,}."
        )
    error_column = table.find_column("errors") or table.find_column("error")
    error_cells = table.get_column(error_column) if error_column else pd.Series(0, table.cells.index)
    completed_counts = case_counts - np.nan_to_num(_parse_counts(table, parser, error_cells, max_counts=case_counts))

    # Within each source row, the positive cases come first and the errored cases last.
    source_rows = np.repeat(np.arange(len(case_counts)), case_counts.astype(np.int64))
    case_ids = np.arange(len(source_rows))
    offsets = case_ids - (np.cumsum(case_counts) - case_counts)[source_rows]
    columns: dict[str, Any] = {"case": case_ids, "error": offsets >= completed_counts[source_rows]}

    outcome_columns = {table.get_column(name, "outcome column").name for name in outcomes}
    copied_columns = {table.find_column(name) for name in ("arm", "kind", "repeat", *metadata_columns)}
    copied_columns.update(list_quantity_columns(table))
    for name, cells in table.cells.drop(columns=[case_count_cells.name, error_cells.name], errors="ignore").items():
        columns[str(name)] = cells.to_numpy()[source_rows]
        if name not in outcome_columns and (name in copied_columns or is_condition(str(name))):
            continue
        # An undeclared column may be a harm, so it is expanded too if it holds valid counts.
        try:
            positive_counts = _parse_counts(table, parser, cells, max_counts=completed_counts)[source_rows]
        except InputError, NotANumberError:
            if name in outcome_columns:
                raise
        else:
            columns[str(name)] = np.where(np.isnan(positive_counts), np.nan, offsets < positive_counts)
    frame = pd.DataFrame(columns).set_axis(table.cells.index[source_rows])
    return Results(replace(table, cells=frame), is_independent=True)


def _is_valid_arm_entry(outcomes: Any) -> bool:
    return isinstance(outcomes, Mapping) and all(
        name in _MAPPING_OUTCOMES and np.shape(pair) == (2,) for name, pair in outcomes.items()
    )


def _parse_counts(table: Table, parser: NumberParser, cells: pd.Series[Any], *, max_counts: int | Floats) -> Floats:
    """Return integers from 0 to `max_counts`, or NaN for an empty cell."""
    values = parser.parse_cells(cells)
    is_invalid = ~np.isnan(values) & ((values < 0) | (values > max_counts) | (values != np.round(values)))
    if is_invalid.any():
        raise InputError(
            f"Row {cells.index[is_invalid][0]} of {table.source} has {values[is_invalid][0]:g} in {cells.name!r}. "
            "Give an integer count, not a rate, that does not exceed the number of cases."
        )
    return values
