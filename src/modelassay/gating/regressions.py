"""The regression rule: no metric, declared control or rubric level may be worse than in the baseline report."""

from collections.abc import Iterator, Mapping

from modelassay.auditing.report.document import AuditReport
from modelassay.auditing.report.summary import describe_level_status
from modelassay.gating.changes import (
    AUC_METRIC_NAME,
    MetricChange,
    adjust_auc_change,
    compute_change,
    compute_slice_changes,
)
from modelassay.gating.comparability import is_membership_comparable
from modelassay.gating.coverage import build_coverage_failure
from modelassay.gating.migration import get_criterion_id
from modelassay.gating.report.document import RuleResult
from modelassay.reporting.formats import format_estimate
from modelassay.rubric.extraction import MATERIAL_MEA
from modelassay.rubric.levels import RubricLevel
from modelassay.stats.interval import NOT_TESTED, IntervalEstimate

_FAMILY_WISE_ALPHA = 0.05
"""The false positive rate over all the compared metrics together, with a Bonferroni correction."""
_LEVEL_ALPHA = 0.01
"""The one-sided significance level at which a metric's rise supports a drop of the rubric level."""
_MIN_SAMPLE_FRACTION = 0.6
"""With fewer non-members than this fraction of the baseline's, a drop of the level fails."""
_SIMILAR_SAMPLE_FRACTION = 0.9
_INDETERMINATE_REASON_PREFIX = "indeterminate"


def check_regressions(report: AuditReport, baseline: AuditReport) -> Iterator[RuleResult]:
    """Yield the result for each metric of `baseline`, and for each control and level that regressed."""
    metrics = report.get_metrics()
    changes: dict[str, MetricChange] = {}
    for name, baseline_metric in baseline.get_metrics(only_checks=report.conditions.checks).items():
        if not baseline_metric.is_compared:
            continue
        estimate = metrics[name].estimate if name in metrics else NOT_TESTED
        if baseline_metric.estimate.value is None:
            is_advantage = not name.startswith("checks.")  # the scale of another package's metric is unknown
            if is_advantage and _is_indeterminate(baseline_metric.estimate) and estimate.low is not None:
                detail = f"It was indeterminate, and is now {format_estimate(estimate)}."
                yield RuleResult(name=name, rule="regression", passed=estimate.low < MATERIAL_MEA, detail=detail)
        elif estimate.value is None:
            if not (name in metrics and _can_withhold_metric(name, report, baseline)):
                yield build_coverage_failure(name, reason=estimate.reason)
        elif not name.startswith("membership.") or is_membership_comparable(report, baseline):
            change = compute_change(metrics[name], baseline_metric)
            changes[name] = adjust_auc_change(change, report, baseline) if name == AUC_METRIC_NAME else change

    slice_changes = compute_slice_changes(report, baseline)
    test_count = len(changes) + 1 if slice_changes else len(changes)
    alpha = _FAMILY_WISE_ALPHA / max(1, test_count)
    for name, change in changes.items():
        yield _check_metric_change(name, change, alpha)
    if slice_changes:
        worst_change = max(slice_changes, key=lambda change: change.deterioration / change.standard_error)
        yield _check_metric_change("membership.worst_slice.auc", worst_change, alpha / len(slice_changes))
        changes["membership.slices"] = worst_change  # the metric in the slice criterion's id

    for control in sorted(baseline.conditions.controls.keys() - report.conditions.controls.keys()):
        yield _build_regression_failure(f"controls.{control}", "It is no longer declared.")
    for dimension in report.rubric.dimensions:
        yield from _check_level(dimension, report, baseline, changes)


def _is_indeterminate(estimate: IntervalEstimate) -> bool:
    """Return whether the attack ran but its advantage is undefined. Reports store that only as a prefix of `reason`."""
    return estimate.reason is not None and estimate.reason.startswith(_INDETERMINATE_REASON_PREFIX)


def _can_withhold_metric(name: str, report: AuditReport, baseline: AuditReport) -> bool:
    """A few records decide whether the TPR at 0.1% FPR is reported. The TPR at 1% FPR is still compared."""
    has_similar_size = report.membership.non_members >= _SIMILAR_SAMPLE_FRACTION * baseline.membership.non_members
    return name == "membership.tpr_at_0_1pct_fpr" and has_similar_size


def _check_metric_change(name: str, change: MetricChange, alpha: float) -> RuleResult:
    direction = "an increase" if change.higher_is_worse else "a decrease"
    detail = (
        f"It went from {change.baseline_value:.3f} to {change.value:.3f}{change.qualifier}; "
        f"sampling and retraining error allow {direction} of {change.compute_tolerance(alpha):.3f}."
    )
    return RuleResult(name=name, rule="regression", passed=not change.is_significant(alpha), detail=detail)


def _check_level(
    dimension: str, report: AuditReport, baseline: AuditReport, changes: Mapping[str, MetricChange]
) -> Iterator[RuleResult]:
    """Fail for each boolean criterion that is no longer met, and for a drop of the level that the evidence supports."""
    name, current, previous = (
        f"rubric.{dimension}",
        report.rubric.dimensions[dimension],
        baseline.rubric.dimensions[dimension],
    )
    if previous.status == "incomplete":
        return
    for detail in _describe_regressed_criteria(current, previous):
        yield _build_regression_failure(name, detail)
    if current.level is None:
        return
    if previous.level is None:
        if current.level < baseline.rubric.score:
            detail = f"It did not apply before, and is now at {describe_level_status(current)}, which lowers the score."
            yield _build_regression_failure(name, detail)
    elif current.level < previous.level:
        causes = [f"{metric} rose" for metric in _list_worsened_metrics(current, previous.level, changes)]
        if dimension == "inference" and (slice_name := _find_newly_exposed_slice(report, baseline)) is not None:
            causes.append(f"{slice_name} is now exposed")
        if 0 < _count_non_members(report) < _MIN_SAMPLE_FRACTION * _count_non_members(baseline):
            causes.append("there are far fewer non-members")
        evidence = f"The evidence supports that: {', '.join(causes)}." if causes else "No metric rose significantly."
        detail = (
            f"The level fell from {describe_level_status(previous)} to {describe_level_status(current)}. {evidence}"
        )
        yield RuleResult(name=name, rule="regression", passed=not causes, detail=detail)


def _describe_regressed_criteria(current: RubricLevel, previous: RubricLevel) -> Iterator[str]:
    """Describe the boolean criteria below level 1.00 that were met and now block. Those have no `goal`."""
    previously_met_ids = {
        get_criterion_id(criterion)
        for criterion in previous.criteria
        if criterion.status == "met" and criterion.goal is None and criterion.level < 1
    }
    for criterion in current.criteria:
        is_boolean = criterion.goal is None and criterion.records_needed is None
        if criterion.is_blocking and is_boolean and criterion.id in previously_met_ids:
            yield f"This was met in the baseline, and is now {criterion.status}: {criterion.text}."


def _list_worsened_metrics(
    current: RubricLevel, baseline_level: float, changes: Mapping[str, MetricChange]
) -> list[str]:
    """Return the metrics that block `baseline_level` and rose significantly."""
    blocking_metrics = {
        criterion.id.rpartition("@")[0]
        for criterion in current.criteria
        if criterion.is_blocking and criterion.level <= baseline_level
    }
    return sorted(name for name in blocking_metrics & changes.keys() if changes[name].is_significant(_LEVEL_ALPHA))


def _find_newly_exposed_slice(report: AuditReport, baseline: AuditReport) -> str | None:
    """A confirmed exposure has its own error control, unlike a metric that happens to lie on a limit."""
    if report.conditions.method_version != baseline.conditions.method_version:
        return None
    worst, baseline_worst = report.membership.worst_slice, baseline.membership.worst_slice
    was_exposed = baseline_worst is not None and baseline_worst.exposure != "not found"
    return worst.name if worst and worst.exposure == "confirmed" and not was_exposed else None


def _count_non_members(report: AuditReport) -> int:
    return report.conditions.non_members.records if report.conditions.non_members else 0


def _build_regression_failure(name: str, detail: str) -> RuleResult:
    return RuleResult(name=name, rule="regression", passed=False, detail=detail)
