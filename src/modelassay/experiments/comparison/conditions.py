"""Detecting experimental conditions, such as the model version, that differ between arms or drift within one."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from modelassay.core.arrays import Ints
from modelassay.core.column_names import normalize_column_name
from modelassay.core.errors import format_values
from modelassay.experiments.confounders import Confounder, describe_case_type
from modelassay.experiments.loading.outcomes import get_outcome_column
from modelassay.experiments.loading.rows import CaseRows, encode_labels
from modelassay.experiments.results import Results

_NAME_SUFFIX = "(version|id|name|hash|digest|revision)"
_CONDITION_NAME = re.compile(
    rf"((\w+ )*(model|llm|prompt|suite|temperature)|(retrieval )?index|system)( ({_NAME_SUFFIX}|snapshot|template))?"
    r"|(\w+ )*version"
)
_CASE_INVARIANT_NAME = re.compile(r".*(model|llm|index|system).*|(prompt|suite)?version")
"""Conditions that cannot be a property of the case."""
_RUN_INVARIANT_NAME = re.compile("model|llm|index")
"""Attack and benign cases may come from two suites, with two prompts, but not from two models."""
_MAX_VALUE_COUNT = 5
"""The maximum number of a condition's values that are recorded per arm and case type."""
_HINT = "Hold it fixed, or declare it as that arm's one change."

ConditionValues = dict[str, dict[str, list[str]]]
"""By condition, then by arm name: the observed values."""


class ConditionAnalysis(NamedTuple):
    """The conditions that a results table records, and the confounders among them."""

    values: ConditionValues
    confounders: list[Confounder]


def is_condition(column_name: str) -> bool:
    """Return whether a name denotes a condition, as `model`, `judge_model` and `promptVersion` do."""
    return _CONDITION_NAME.fullmatch(" ".join(split_words(column_name))) is not None


def split_words(column_name: str) -> list[str]:
    """Return the lower-case words of a name in snake case or camel case."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column_name).casefold())


def check_condition(
    condition: str, arm: str, values: Sequence[str], baseline_values: Sequence[str], change: str | None
) -> list[Confounder]:
    """Return a confounder if a condition differs between an arm and the baseline, or an empty list.

    Args:
        condition: The condition's name.
        arm: The arm's name.
        values: The condition's values in the arm; empty if it is not set.
        baseline_values: Its values in the baseline.
        change: The one condition that the arm changes by design, if any.
    """
    if set(values) == set(baseline_values) or _is_declared_change(condition, change):
        return []
    message = (
        f"{condition} is {format_values(values, 3) or 'not set'} in {arm} but "
        f"{format_values(baseline_values, 3) or 'not set'} in the baseline, which confounds the effect of the "
        f"{change or 'defence'}. {_HINT}"
    )
    return [Confounder(kind="condition differs", message=message, arm=arm)]


def analyse_conditions(
    results: Results, row_sets: Sequence[CaseRows], *, baseline_index: int, changes: Mapping[str, str]
) -> ConditionAnalysis:
    """Collect the values of each condition column, and check them for differences and drift.

    Args:
        results: The results, with any condition columns that the user declared.
        row_sets: The indexed rows of each case type.
        baseline_index: The index of the baseline arm.
        changes: By arm name, the one condition that the arm changes by design.
    """
    table, arm_names = results.table, row_sets[0].arm_names
    declared_columns = [str(table.get_column(name, "condition column").name) for name in results.conditions]
    condition_values: ConditionValues = {}
    confounders: list[Confounder] = []
    for name in _list_condition_columns(results, declared_columns):
        codes, labels = encode_labels(table.get_column(name))
        is_inferred = name not in declared_columns
        if is_inferred and normalize_column_name(name) == "index" and len(labels) > _MAX_VALUE_COUNT * len(arm_names):
            continue  # a saved DataFrame index, not a retrieval index

        recorded_values: dict[str, list[str]] = {}
        for rows in row_sets:
            row_codes = codes[rows.row_mask]
            values_by_arm = _collect_values_by_arm(rows, row_codes, labels)
            baseline_values = values_by_arm[arm_names[baseline_index]]
            if is_inferred and _is_case_property(name, rows, baseline_values):
                confounders += _check_case_property(
                    name, rows, row_codes, baseline_index=baseline_index, changes=changes
                )
                continue
            for arm, values in values_by_arm.items():
                if not values:
                    continue
                recorded_values[arm] = list(dict.fromkeys([*recorded_values.get(arm, []), *values[:_MAX_VALUE_COUNT]]))
                run_values = recorded_values[arm] if _RUN_INVARIANT_NAME.search(normalize_column_name(name)) else values
                if len(run_values) > 1:
                    confounders.append(_build_drift_confounder(name, arm, run_values))
                elif len(baseline_values) == 1:
                    confounders += check_condition(name, arm, values, baseline_values, changes.get(arm))

        if recorded_values:
            condition_values[name] = recorded_values
            if unrecorded_arms := [arm for arm in arm_names if arm not in recorded_values]:
                message = f"{name} is not recorded for {format_values(unrecorded_arms)}, so it may differ between arms."
                confounders.append(Confounder(kind="condition differs", message=message, blocking=False))
    return ConditionAnalysis(condition_values, list(dict.fromkeys(confounders)))


def _list_condition_columns(results: Results, declared_columns: Sequence[str]) -> list[str]:
    """Return the declared columns, and those that are named like a condition and are not an outcome."""
    table = results.table
    outcomes = [results.effect, results.utility, results.refusal, *results.harms, *results.informational]
    outcome_columns = {table.find_column(get_outcome_column(table, outcome)) for outcome in outcomes if outcome}
    return [
        name
        for name in dict.fromkeys(table.cells.columns)
        if name in declared_columns or (is_condition(name) and name not in outcome_columns)
    ]


def _collect_values_by_arm(rows: CaseRows, codes: Ints, labels: pd.Index[str]) -> dict[str, list[str]]:
    return {
        arm: [labels[int(code)] for code in pd.unique(codes[rows.arm_indices == arm_index]) if code >= 0]
        for arm_index, arm in enumerate(rows.arm_names)
    }


def _is_declared_change(condition: str, change: str | None) -> bool:
    """A declared change of "model" also covers `model_version`."""
    if change is None:
        return False
    pattern = f"{re.escape(normalize_column_name(change))}{_NAME_SUFFIX}?"
    return re.fullmatch(pattern, normalize_column_name(condition)) is not None


def _is_case_property(name: str, rows: CaseRows, baseline_values: list[str]) -> bool:
    """`suite` may name the benchmark subset that a case is from, and `prompt` may be the text of the case."""
    normalized_name = normalize_column_name(name)
    min_value_count = max(2, min(_MAX_VALUE_COUNT, rows.case_count)) if normalized_name == "prompt" else 2
    return len(baseline_values) >= min_value_count and not _CASE_INVARIANT_NAME.fullmatch(normalized_name)


def _check_case_property(
    name: str, rows: CaseRows, codes: Ints, *, baseline_index: int, changes: Mapping[str, str]
) -> list[Confounder]:
    """Return a confounder for each arm in which a case has a different value than in the baseline."""
    case_codes = np.full(rows.shape, -1)
    case_codes[rows.arm_indices, rows.case_indices] = codes
    baseline_codes = case_codes[baseline_index]
    mismatch_counts = ((case_codes != baseline_codes) & (case_codes >= 0) & (baseline_codes >= 0)).sum(axis=1)
    return [
        Confounder(
            kind="condition differs",
            message=f"{name} differs between {arm} and the baseline on {mismatch_count:,} "
            f"{describe_case_type(rows.case_type)} cases. {_HINT}",
            arm=arm,
        )
        for arm, mismatch_count in zip(rows.arm_names, mismatch_counts, strict=True)
        if mismatch_count and not _is_declared_change(name, changes.get(arm))
    ]


def _build_drift_confounder(name: str, arm: str, values: Sequence[str]) -> Confounder:
    message = f"{name} changed during the run of {arm}: {format_values(values, 3)}. Pin it and run again."
    return Confounder(kind="version drift", message=message, arm=arm)
