"""Selecting the parse mode of columns whose type the model does not declare, by querying the model."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import pandas as pd

from modelassay.core.errors import InputError, format_values
from modelassay.data.columns import parse_column
from modelassay.data.dates import detect_date_formats
from modelassay.data.numbers import NumberParser, factorize_cells, is_missing
from modelassay.data.schema import Column

type ColumnValues = Mapping[str, pd.Series[Any]]
type ColumnScorer = Callable[[ColumnValues], float]
"""Returns how well the model fits the members once some of their columns are replaced; higher is better."""

_MAX_PROBED_COLUMNS = 100
_UNKNOWN_CATEGORY = "no such word"
_NON_NUMERIC_PREFIX = re.compile(r"\s*(?:[^\s\d.+-]|0\d)")  # a leading zero marks a code


class _Candidate(NamedTuple):
    column: Column
    values: pd.Series[Any]


def select_parse_modes(
    cells: ColumnValues, columns: Mapping[str, Column], parser: NumberParser, score_columns: ColumnScorer
) -> dict[str, Column]:
    """Select, for each ambiguous column, the parse mode under which the model fits the members best.

    `None` may be a string or a missing value, `01234` a code or a number, `private` the model's ` Private`, and
    `01/02/2024` a string or one of two dates.

    Args:
        cells: The members' unparsed cells, by feature name.
        columns: What the schema declares about each feature.
        parser: The number parser of the members' table.
        score_columns: Queries the model.

    Returns:
        The ambiguous columns only, each with the selected parse mode.
    """
    candidates = {
        name: column_candidates
        for name, column in columns.items()
        if len(column_candidates := _build_candidates(cells[name], column, parser)) > 1
    }
    if not candidates:
        return {}

    def score_selection(selection: dict[str, int]) -> float:
        return score_columns({name: candidates[name][index].values for name, index in selection.items()})

    # Coordinate ascent from the best of three starts, since two misparsed columns may each make the model raise.
    selection = max((dict.fromkeys(candidates, index) for index in (0, 1, -1)), key=score_selection)
    for name in islice(candidates, _MAX_PROBED_COLUMNS):
        selection = max((selection | {name: index} for index in range(len(candidates[name]))), key=score_selection)
    return {name: candidates[name][index].column for name, index in selection.items()}


def validate_letter_case(string_columns: ColumnValues, score_columns: ColumnScorer, source: str) -> None:
    """Raise `InputError` if the model treats a column's values as unknown, but responds to another letter case."""
    baseline_score = score_columns({})
    for name, values in islice(string_columns.items(), _MAX_PROBED_COLUMNS):
        if score_columns({name: values.where(values.isna(), _UNKNOWN_CATEGORY)}) != baseline_score:
            continue
        for variant in (values.str.lower(), values.str.upper(), values.str.capitalize(), values.str.title()):
            if score_columns({name: variant}) != baseline_score:
                raise InputError(
                    f"The values {format_values(values.dropna().unique(), 3)} in column {name!r} of "
                    f"{source} do not affect the predictions, but {format_values(variant.dropna().unique(), 3)} do. "
                    "Use the letter case of the training set."
                )


def _build_candidates(cells: pd.Series[Any], column: Column, parser: NumberParser) -> list[_Candidate]:
    """Return the applicable parse modes that give distinct values; none if the column is not ambiguous."""
    if column.value_type != "unknown" or not column.is_used:
        return []
    variants = _list_parse_modes(cells, column)
    if len(variants) == 1:
        return []
    candidates: list[_Candidate] = []
    for variant in variants:
        values = parse_column(cells, variant, parser, is_typed=False).values
        if not any(values.astype(object).equals(candidate.values.astype(object)) for candidate in candidates):
            candidates.append(_Candidate(variant, values))
    return candidates


def _list_parse_modes(cells: pd.Series[Any], column: Column) -> list[Column]:
    """Return `column` with each applicable parse mode. The declared mode comes first, and so wins a tie."""
    if column.parse_mode == "literal":
        return [column, replace(column, parse_mode="normalized")]
    distinct = [cell for cell in factorize_cells(cells).distinct if cell != ""]
    variants = [column]
    if any(_NON_NUMERIC_PREFIX.match(str(cell)) for cell in distinct):
        variants += [replace(column, parse_mode="literal"), replace(column, parse_mode="normalized")]
    for date_format in detect_date_formats(cell for cell in distinct if not is_missing(cell)):
        variants.append(replace(column, parse_mode="iso_date", date_format=date_format))
        variants.append(replace(column, parse_mode="datetime", date_format=date_format))
    if column.categories:
        variants.append(replace(column, parse_mode="matched"))
    return variants
