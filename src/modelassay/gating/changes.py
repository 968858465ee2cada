"""The change of a metric between a baseline report and a new one, with its standard error."""

from dataclasses import dataclass, replace
from math import hypot

import numpy as np

from modelassay.auditing.report.document import AuditReport
from modelassay.checks.base import Metric
from modelassay.gating.comparability import has_same_records
from modelassay.stats.interval import TWO_SIDED_TAIL
from modelassay.stats.rates import compute_z_critical

AUC_METRIC_NAME = "membership.auc"

_RESPLIT_BIAS_FRACTION = 0.2
"""The fraction of a resplit's AUC above 0.5 that a holdout of equal size typically does not show."""
_SLICE_RETRAINING_DEVIATION = 0.005


@dataclass(frozen=True, kw_only=True)
class MetricChange:
    """One metric in two reports.

    Attributes:
        baseline_value: The point estimate in the baseline.
        value: The point estimate in the new report.
        standard_error: The standard error of their difference, from sampling and retraining.
        higher_is_worse: The metric's direction.
        qualifier: Text that follows the two values in a message, such as " on the same records".
    """

    baseline_value: float
    value: float
    standard_error: float
    higher_is_worse: bool
    qualifier: str = ""

    @property
    def deterioration(self) -> float:
        """The change in the direction in which the metric is worse; negative for an improvement."""
        return self.value - self.baseline_value if self.higher_is_worse else self.baseline_value - self.value

    def compute_tolerance(self, alpha: float) -> float:
        """Return the largest deterioration that is not significant in a one-sided z-test at level `alpha`."""
        return compute_z_critical(alpha) * self.standard_error

    def is_significant(self, alpha: float) -> bool:
        """Return whether the deterioration is significant in that test."""
        return self.deterioration > self.compute_tolerance(alpha)


def compute_change(metric: Metric, baseline_metric: Metric, *, qualifier: str = "") -> MetricChange:
    """Return the change between two measured metrics, as independent samples."""
    # A confidence interval can be asymmetric. After a deterioration, these are the halves that face each other.
    standard_error = hypot(
        _compute_standard_error(metric, use_upper_bound=not metric.higher_is_worse),
        _compute_standard_error(baseline_metric, use_upper_bound=metric.higher_is_worse),
    )
    return MetricChange(
        baseline_value=baseline_metric.estimate.value or 0,
        value=metric.estimate.value or 0,
        standard_error=standard_error,
        higher_is_worse=metric.higher_is_worse,
        qualifier=qualifier,
    )


def adjust_auc_change(change: MetricChange, report: AuditReport, baseline: AuditReport) -> MetricChange:
    """Return the change of the membership AUC, paired on identical records, or corrected for a resplit baseline."""
    if has_same_records(report, baseline):
        return _pair_auc_change(change, report, baseline)
    if baseline.membership.basis == "resplit" and report.membership.basis == "holdout":
        bias = _RESPLIT_BIAS_FRACTION * max(change.baseline_value - 0.5, 0)
        return replace(
            change,
            baseline_value=change.baseline_value - bias,
            qualifier=", after correcting for the baseline's resplit",
        )
    return change


def compute_slice_changes(report: AuditReport, baseline: AuditReport) -> list[MetricChange]:
    """Return the change of each slice's AUC. A slice that `baseline` lacks is compared with the baseline's worst."""
    if not (worst_slice := baseline.membership.worst_slice):
        return []
    baseline_aucs = {result.name: result.auc for result in baseline.membership.slices}
    changes = []
    for result in report.membership.slices:
        metric = Metric(name=result.name, estimate=result.auc, retraining_deviation=_SLICE_RETRAINING_DEVIATION)
        baseline_metric = replace(metric, estimate=baseline_aucs.get(result.name, worst_slice.auc))
        changes.append(compute_change(metric, baseline_metric, qualifier=f" for {result.name}"))
    return changes


def _compute_standard_error(metric: Metric, *, use_upper_bound: bool) -> float:
    """Return the standard error from one half of the confidence interval, combined with that of retraining."""
    value = metric.estimate.value or 0
    half_width = (metric.estimate.high or 0) - value if use_upper_bound else value - (metric.estimate.low or 0)
    return hypot(half_width / compute_z_critical(TWO_SIDED_TAIL), metric.retraining_deviation)


def _pair_auc_change(change: MetricChange, report: AuditReport, baseline: AuditReport) -> MetricChange:
    """On identical records the sampling errors largely cancel, so the influence of each block is differenced."""
    influence, baseline_influence = report.membership.auc_influence, baseline.membership.auc_influence
    block_count = len(influence)
    if block_count == 0 or block_count != len(baseline_influence):
        return change
    squared_differences = np.square(np.subtract(influence, baseline_influence))
    standard_error = hypot(
        float(np.sqrt(squared_differences.sum() * block_count / (block_count - 1))),
        report.get_metrics()[AUC_METRIC_NAME].retraining_deviation,
        baseline.get_metrics()[AUC_METRIC_NAME].retraining_deviation,
    )
    return replace(change, standard_error=standard_error, qualifier=" on the same records")
