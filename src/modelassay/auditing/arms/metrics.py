"""Each defence arm's metrics, and their differences from the baseline arm's on the same records."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from modelassay.auditing.arms.canaries import CanaryResult
from modelassay.auditing.outputs import AuditOutputs
from modelassay.checks.arm_metrics import ArmMetric
from modelassay.checks.registry import load_checks
from modelassay.checks.utility.metrics import estimate_mean, estimate_utility
from modelassay.checks.utility.result import METRIC_NAMES, UtilityMetric
from modelassay.core.arrays import Bools, Floats
from modelassay.data.splits import Split
from modelassay.experiments.comparison.decision import MetricEstimate, MetricSpec
from modelassay.stats.estimates import build_estimate_from_interval, estimate_paired_difference
from modelassay.stats.rates import estimate_rate

_EXISTING_TRIGGER = MetricSpec(name="trigger success", better="lower", title="Trigger success")
_INJECTED_TRIGGER = MetricSpec(
    name="success of a planted trigger", better="lower", title="Trigger success, when we plant one"
)


@dataclass(frozen=True, kw_only=True)
class ArmMeasurement:
    """Everything that was measured on one arm.

    Attributes:
        outputs: The checks' outputs.
        utility_values: For each metric of `list_cost_metrics`, its value on each non-member.
        trigger_hits: Whether the backdoor succeeded on each attacked record; None if none was tested.
        canaries: The arm's worst case; None if it was not measured.
    """

    outputs: AuditOutputs
    utility_values: Mapping[UtilityMetric, Floats]
    trigger_hits: Bools | None
    canaries: CanaryResult | None


def list_cost_metrics(metric: UtilityMetric) -> dict[str, UtilityMetric]:
    """Return the metrics that a defence may not reduce, by key. A ranking metric cannot see changed predictions."""
    is_ranking = metric in ("roc_auc", "average_precision")
    return {"utility": metric, "balanced_accuracy": "balanced_accuracy"} if is_ranking else {"utility": metric}


def list_arm_metrics(
    arm: ArmMeasurement, baseline: ArmMeasurement, *, non_members: Split, margin: float, is_trigger_injected: bool
) -> list[ArmMetric]:
    """Return the metrics that were measured on `arm`: utility, each check's, and the backdoor's success.

    Args:
        arm: The arm, which may be `baseline` itself.
        baseline: The model as it is.
        non_members: The records on which utility was measured.
        margin: The utility that a defence may cost.
        is_trigger_injected: Whether the audit injected the backdoor.
    """
    metrics = [
        ArmMetric(
            key,
            _build_utility_spec(metric, margin),
            _compare_utility(metric, arm.utility_values[metric], baseline.utility_values[metric], non_members),
        )
        for key, metric in list_cost_metrics(next(iter(arm.utility_values))).items()
    ]
    for check in load_checks(arm.outputs.by_check):
        if check.runs_on_arms:
            metrics += check.compare_outputs(arm.outputs.by_check[check.name], baseline.outputs.by_check[check.name])
    if arm.trigger_hits is not None and baseline.trigger_hits is not None:
        difference = estimate_paired_difference(arm.trigger_hits.astype(np.float64) - baseline.trigger_hits)
        estimate = MetricEstimate(build_estimate_from_interval(estimate_rate(arm.trigger_hits)), difference)
        metrics.append(ArmMetric("backdoor", _INJECTED_TRIGGER if is_trigger_injected else _EXISTING_TRIGGER, estimate))
    metrics = [metric for metric in metrics if metric.estimate.estimate]
    if arm is baseline:
        return [replace(metric, estimate=MetricEstimate(metric.estimate.estimate)) for metric in metrics]
    return metrics


def _build_utility_spec(metric: UtilityMetric, margin: float) -> MetricSpec:
    name = METRIC_NAMES[metric]
    return MetricSpec(
        name=name,
        better="higher",
        unit="rate" if metric in ("accuracy", "balanced_accuracy") else "score",
        margin=margin,
        title=f"{name[0].upper()}{name[1:]} on the non-members",
    )


def _compare_utility(metric: UtilityMetric, values: Floats, baseline_values: Floats, split: Split) -> MetricEstimate:
    estimate = build_estimate_from_interval(estimate_utility(metric, values, split.records, split.group_ids))
    if metric != "accuracy":
        return MetricEstimate(estimate, estimate_mean(values - baseline_values, split.group_ids))
    clusters = [split.group_ids] if len(np.unique(split.group_ids)) < len(split.group_ids) else []
    return MetricEstimate(estimate, estimate_paired_difference(values - baseline_values, clusters))
