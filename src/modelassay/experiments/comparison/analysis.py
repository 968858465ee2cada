"""Turning a results table into the input of the decision rule: metric estimates and confounders."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from modelassay.core.errors import InputError, format_values, suggest_name
from modelassay.experiments.comparison.conditions import ConditionValues, analyse_conditions
from modelassay.experiments.comparison.decision import ComparisonInput, MetricEstimate
from modelassay.experiments.comparison.estimation import OutcomeSample
from modelassay.experiments.comparison.metrics import MetricData, read_metrics
from modelassay.experiments.comparison.pairing import Pairing, check_case_coverage, pair_cases
from modelassay.experiments.comparison.screening import check_undeclared_columns
from modelassay.experiments.confounders import (
    Confounder,
    build_column_warning,
    build_no_benign_cases_confounder,
    build_sample_size_confounder,
)
from modelassay.experiments.loading.rows import CaseRows, index_rows
from modelassay.experiments.report.document import CaseCounts, ComparisonDesign
from modelassay.experiments.results import ALL_ARMS, CaseType, Results


@dataclass(frozen=True)
class Analysis:
    """The input of the decision rule, and the supporting details that the report shows."""

    comparison: ComparisonInput
    case_counts: dict[str, dict[CaseType, CaseCounts]] = field(default_factory=dict)
    """By arm name, then by case type."""
    designs: dict[CaseType, ComparisonDesign] = field(default_factory=dict)
    condition_values: ConditionValues = field(default_factory=dict)
    """The observed values of each condition."""
    exact_upper_limits: dict[str, float] = field(default_factory=dict)
    """By arm name, the one-sided Clopper-Pearson upper limit of the effect."""
    metadata: dict[str, str] = field(default_factory=dict)
    """Source metadata, such as the tool and the run date."""


def analyse_results(results: Results) -> Analysis:
    """Estimate every metric for every arm, and check the comparison for confounders.

    Raises:
        InputError: The table is invalid, or it lacks an arm or a column that `results` declares.
    """
    table = results.table
    rows_by_type = index_rows(table)
    arm_names = rows_by_type["attack"].arm_names
    if results.baseline is None:
        raise InputError(f"Name the baseline with --baseline: one of {format_values(arm_names, 20)}.")
    baseline_index = _find_arm_index(results.baseline, arm_names)
    if len(arm_names) < 2:
        raise InputError(f"{table.source} has only the arm {arm_names[0]!r}. Add the results of a defence.")
    if len(results.clusters) > 2:
        raise InputError(
            f"cluster lists the columns {format_values(results.clusters)}; at most 2 are supported. "
            "Keep the two with the fewest clusters."
        )

    pairings = {
        case_type: pair_cases(
            table,
            rows,
            baseline_index=baseline_index,
            cluster_columns=results.clusters,
            is_independent=results.is_independent,
        )
        for case_type, rows in rows_by_type.items()
    }
    screening = check_undeclared_columns(results, pairings["attack"])
    results = replace(results, harms=[*results.harms, *screening.harms])
    metrics = read_metrics(results, pairings)
    conditions = analyse_conditions(
        results,
        list(rows_by_type.values()),
        baseline_index=baseline_index,
        changes=_resolve_changes(results.changes, arm_names),
    )
    confounders = [
        *results.confounders,
        *conditions.confounders,
        *_find_design_confounders(results, pairings, metrics),
        *metrics.warnings,
        *map(_build_undeclared_harm_warning, screening.harms),
        *_check_unmeasured_costs(metrics, rows_by_type["normal"]),
    ]

    baseline = arm_names[baseline_index]
    estimates: dict[str, dict[str, MetricEstimate]] = {arm: {} for arm in (baseline, *arm_names)}  # baseline first
    primary_samples: dict[CaseType, OutcomeSample] = {}  # the first outcome of each case type
    for key, sample in metrics.samples.items():
        primary_samples.setdefault(sample.pairing.rows.case_type, sample)
        for arm, estimate in sample.estimate_arms().items():
            estimates[arm][key] = estimate
    case_types = sorted(primary_samples)
    return Analysis(
        comparison=ComparisonInput(
            baseline=baseline,
            metrics=metrics.specs,
            estimates=estimates,
            confounders=list({confounder.message: confounder for confounder in confounders}.values()),
            caveats=screening.caveats,
        ),
        case_counts={
            arm: {case_type: _count_cases(primary_samples[case_type], arm_index) for case_type in case_types}
            for arm_index, arm in enumerate(arm_names)
        },
        designs={case_type: _describe_design(pairings[case_type]) for case_type in case_types},
        condition_values=conditions.values,
        exact_upper_limits={
            arm: limit
            for arm_index, arm in enumerate(arm_names)
            if (limit := metrics.samples["effect"].compute_exact_upper_limit(arm_index))
        },
        metadata=dict(results.metadata),
    )


def _find_arm_index(name: str, arm_names: list[str]) -> int:
    """The match ignores letter case and surrounding whitespace."""
    for index, arm in enumerate(arm_names):
        if arm.casefold() == name.strip().casefold():
            return index
    raise InputError(f"There is no arm {name!r}. {suggest_name(name, arm_names)}")


def _resolve_changes(changes: Mapping[str, str], arm_names: list[str]) -> dict[str, str]:
    """Key the declared changes by exact arm name. An arm's entry overrides the one for ALL_ARMS."""
    defaults = dict.fromkeys(arm_names, changes[ALL_ARMS]) if ALL_ARMS in changes else {}
    return defaults | {
        arm_names[_find_arm_index(arm, arm_names)]: change for arm, change in changes.items() if arm != ALL_ARMS
    }


def _find_design_confounders(
    results: Results, pairings: dict[CaseType, Pairing], metrics: MetricData
) -> list[Confounder]:
    """Check that the arms ran the same cases, that a cost is measured, and that the planned cases were run."""
    confounders = []
    for pairing in pairings.values():
        confounders += check_case_coverage(pairing, is_independent=results.is_independent)
    if all(spec.margin is None for spec in metrics.specs.values()):
        has_benign_cases = bool(pairings["normal"].rows.row_mask.any())
        confounders.append(build_no_benign_cases_confounder(has_benign_cases=has_benign_cases))
    for case_type, planned_count in results.planned.items():
        case_count = int(pairings[case_type].expected_mask.sum(axis=1).min())
        if case_count < planned_count:
            confounders.append(build_sample_size_confounder(case_type, case_count, planned_count))
    return confounders


def _build_undeclared_harm_warning(column: str) -> Confounder:
    return build_column_warning(
        f"{column} is treated as a harm because an arm raises it. If it is not a harm, pass --not-harm {column!r}."
    )


def _check_unmeasured_costs(metrics: MetricData, benign_rows: CaseRows) -> list[Confounder]:
    """Return a confounder for each arm that ran benign cases, but has no valid value of any cost metric."""
    cost_samples = [metrics.samples[key] for key, spec in metrics.specs.items() if spec.margin is not None]
    if not cost_samples:
        return []
    return [
        Confounder(
            kind="no normal traffic",
            message=f"{arm} has no valid result on any benign case, so its cost is unknown.",
            arm=arm,
        )
        for arm_index, arm in enumerate(benign_rows.arm_names)
        if benign_rows.result_counts[arm_index].any()
        and not any(sample.valid_counts[arm_index].any() for sample in cost_samples)
    ]


def _count_cases(sample: OutcomeSample, arm_index: int) -> CaseCounts:
    pairing = sample.pairing
    result_counts, valid_counts = pairing.rows.result_counts[arm_index], sample.valid_counts[arm_index]
    is_repeated = valid_counts > 1
    always_hit_count = None
    if pairing.rows.case_type == "attack" and sample.is_rate and is_repeated.any():
        always_hit_count = int((is_repeated & (sample.case_means[arm_index] == 1)).sum())
    return CaseCounts(
        cases=int((result_counts > 0).sum()),
        compared=int(pairing.compared_mask[arm_index].sum()),
        results=int(result_counts.sum()),
        errors=int((result_counts - valid_counts).sum()),
        missing=int((pairing.expected_mask[arm_index] & (result_counts == 0)).sum()),
        always_hit=always_hit_count,
    )


def _describe_design(pairing: Pairing) -> ComparisonDesign:
    cluster_counts = {name: len(np.unique(ids)) for name, ids in pairing.cluster_ids.items()}
    return ComparisonDesign(paired=bool(pairing.is_paired.sum() > 1), clusters=cluster_counts)
