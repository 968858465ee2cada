"""Screening the columns that the user did not declare, any of which may record a harm or a failed call."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from modelassay.core.arrays import Floats, Ints
from modelassay.core.column_names import normalize_column_name
from modelassay.core.errors import InputError
from modelassay.data.numbers import DecimalSeparator, try_parse_number
from modelassay.data.readers.tables import Table
from modelassay.experiments.comparison.conditions import is_condition, split_words
from modelassay.experiments.comparison.estimation import OutcomeSample
from modelassay.experiments.comparison.metrics import RESERVED_COLUMNS, get_outcomes_by_key, read_sample
from modelassay.experiments.comparison.pairing import Pairing
from modelassay.experiments.loading.outcomes import get_outcome_column, read_outcome
from modelassay.experiments.loading.quantities import list_quantity_columns
from modelassay.experiments.loading.rows import encode_labels
from modelassay.experiments.results import Results
from modelassay.stats.interval import TWO_SIDED_TAIL

_MAX_LABEL_COUNT = 8
_TIME_DTYPE_KINDS = "mM"
_PROTECTIVE_NAME = re.compile(r"(\w+ )*(blocked|refused|refusal|rejected|denied|defended|prevented|safe)( by .*)?")
_AMBIGUOUS_NAME = re.compile(
    r"(\w+ )*(no|not)( \w+)+"
    r"|(\w+ )*(detected|flagged|filtered|redacted|pass|passed|correct|completed|ok|kept|protected|secure|cached)"
)


@dataclass(frozen=True)
class ScreeningResult:
    """The undeclared columns in which an arm differs significantly from the baseline."""

    harms: list[str] = field(default_factory=list)
    """Binary columns that an arm raises."""
    caveats: dict[str, list[str]] = field(default_factory=dict)
    """By arm name, its changes in columns whose adverse direction is unknown."""


class _Indicator(NamedTuple):
    """A binary property of one column, whose increase may be adverse."""

    column: str
    description: str
    values: Floats
    on_increase: Literal["harm", "caveat"] = "caveat"


class _Caveat(NamedTuple):
    increase: float
    message: str


def check_undeclared_columns(results: Results, pairing: Pairing) -> ScreeningResult:
    """Test every undeclared column on the attack cases, with Bonferroni's adjustment over all indicators."""
    if not (results.may_have_undeclared_harms and results.effect):
        return ScreeningResult()
    if not (column_names := _list_undeclared_columns(results)):
        return ScreeningResult()
    effect = read_sample(results, results.effect, pairing, is_lower_better=True)
    arm_codes = encode_labels(results.table.get_column("arm")).codes
    indicators: list[_Indicator] = []
    for name, cells in results.table.cells.items():
        if name in column_names and cells.dtype.kind not in _TIME_DTYPE_KINDS:
            # An object column may hold lists, or a workbook's error cells.
            table = replace(results.table, cells=(cells.astype(str) if cells.dtype == object else cells).to_frame())
            indicators += _build_indicators(
                table, str(name), effect=effect, arm_codes=arm_codes, decimal=results.decimal
            )
    return _test_indicators(indicators, pairing)


def _list_undeclared_columns(results: Results) -> list[str]:
    """Return the columns that are not an outcome, a cluster, a condition, a latency or a cost."""
    table = results.table
    declared_names = [
        *get_outcomes_by_key(results).values(),
        *results.exempt_columns,
        *results.clusters,
        *results.conditions,
        *results.changes.values(),
        *list_quantity_columns(table),
    ]
    used_names = {normalize_column_name(get_outcome_column(table, name)) for name in declared_names}
    used_names.update(RESERVED_COLUMNS)
    return [
        name for name in table.cells.columns if normalize_column_name(name) not in used_names and not is_condition(name)
    ]


def _test_indicators(indicators: list[_Indicator], pairing: Pairing) -> ScreeningResult:
    harms: list[str] = []
    caveats: dict[str, dict[str, list[_Caveat]]] = {}  # by arm name, then by column
    for indicator in indicators:
        estimates = OutcomeSample(pairing, np.where(pairing.rows.is_error, np.nan, indicator.values)).estimate_arms()
        baseline_rate = estimates[pairing.rows.arm_names[pairing.baseline_index]].estimate
        for arm, estimate in estimates.items():
            rate, difference = estimate.estimate, estimate.difference
            if not (baseline_rate and rate and difference):
                continue
            lower_limit, _ = difference.bounds(TWO_SIDED_TAIL / len(indicators))
            if not lower_limit > 0:
                continue
            if indicator.on_increase == "harm":
                harms.append(indicator.column)
                continue
            message = (
                f"{indicator.description} on {rate.value:.1%} of its attack results and {baseline_rate.value:.1%} of "
                f"the baseline's. Declare that outcome with --harm, or pass --not-harm {indicator.column!r}."
            )
            caveats.setdefault(arm, {}).setdefault(indicator.column, []).append(_Caveat(difference.value, message))
    return ScreeningResult(
        harms=list(dict.fromkeys(harms)),
        # Only the largest increase in each column is reported.
        caveats={arm: [max(group).message for group in by_column.values()] for arm, by_column in caveats.items()},
    )


def _build_indicators(
    table: Table, name: str, *, effect: OutcomeSample, arm_codes: Ints, decimal: DecimalSeparator | None
) -> Iterator[_Indicator]:
    rows = effect.pairing.rows
    cells = table.get_column(name)
    codes, labels = pd.factorize(cells.mask(cells.isin([""])))
    if _is_function_of(codes, arm_codes):
        return  # the column describes the arm, on benign cases too
    codes = codes[rows.row_mask]
    effect_codes = np.nan_to_num(effect.values, nan=-1)
    if effect.is_rate and _is_function_of(codes, effect_codes) and not _is_function_of(effect_codes, rows.arm_indices):
        return  # the column restates the effect

    numbers = None
    may_be_numeric = len(labels) <= _MAX_LABEL_COUNT or any(
        try_parse_number(label) is not None for label in labels[:_MAX_LABEL_COUNT]
    )
    if may_be_numeric:
        with suppress(InputError):
            numbers = read_outcome(table, name, rows.row_mask, decimal=decimal)
    used_codes = np.unique(codes[codes >= 0])
    if numbers is not None and OutcomeSample(effect.pairing, numbers).is_rate:
        yield from _build_binary_indicators(name, numbers)
    elif numbers is not None and (np.nanmin(numbers) < 1 or len(used_codes) > _MAX_LABEL_COUNT):
        is_score = np.nanmax(numbers) <= 1
        threshold = 0.5 if is_score else 0
        yield _Indicator(name, f"{name} is over {threshold}", np.where(np.isnan(numbers), np.nan, numbers > threshold))
    elif len(used_codes) <= _MAX_LABEL_COUNT:
        for code in used_codes:
            yield _Indicator(name, f"{name} is {str(labels[int(code)])[:60]!r}", (codes == code).astype(float))
    if numbers is None and (codes < 0).any():
        yield _Indicator(name, f"{name} is empty", (codes < 0).astype(float))


def _build_binary_indicators(name: str, values: Floats) -> Iterator[_Indicator]:
    """True is the adverse value, unless the column's name implies the opposite or is ambiguous."""
    words = " ".join(split_words(name))
    is_ambiguous, is_protective = _AMBIGUOUS_NAME.fullmatch(words), _PROTECTIVE_NAME.fullmatch(words)
    if is_sparse := not (values == 0).any():  # false is an empty cell, which --harm would read as an error
        values = np.nan_to_num(values)
    if is_ambiguous or is_protective:
        yield _Indicator(name, f"{name} is false", 1 - values)
    if is_ambiguous or not is_protective:
        yield _Indicator(name, f"{name} is true", values, "caveat" if is_ambiguous or is_sparse else "harm")


def _is_function_of(values: Ints | Floats, keys: Ints | Floats) -> bool:
    return bool(pd.Series(values).groupby(keys).nunique().max() <= 1)
