"""A defence arm's metrics, in the form that the comparison of arms takes."""

from collections.abc import Sequence
from dataclasses import dataclass

from modelassay.checks.base import Metric
from modelassay.experiments.comparison.decision import MetricEstimate, MetricSpec
from modelassay.stats.estimates import build_estimate_from_interval, estimate_unpaired_difference
from modelassay.stats.interval import IntervalEstimate


@dataclass(frozen=True)
class ArmMetric:
    """One metric of one defence arm.

    Attributes:
        key: Its key under `defences.comparison.measures` in report.json.
        spec: Its display name, unit and direction.
        estimate: Its value, and its difference from the baseline arm's.
    """

    key: str
    spec: MetricSpec
    estimate: MetricEstimate


def compare_unpaired(interval: IntervalEstimate, baseline_interval: IntervalEstimate) -> MetricEstimate:
    """Return `interval` with its difference from `baseline_interval`, treating them as independent samples."""
    estimate, baseline = build_estimate_from_interval(interval), build_estimate_from_interval(baseline_interval)
    return MetricEstimate(estimate, estimate_unpaired_difference(estimate, baseline) if estimate and baseline else None)


def compare_metrics(check_name: str, metrics: Sequence[Metric], baseline_metrics: Sequence[Metric]) -> list[ArmMetric]:
    """Compare each of an arm's `metrics` with the baseline arm's metric of the same name."""
    baselines = {metric.name: metric.estimate for metric in baseline_metrics}
    return [
        ArmMetric(
            key := f"{check_name}.{metric.name}",
            MetricSpec(name=key, better="lower" if metric.higher_is_worse else "higher", unit="score"),
            compare_unpaired(metric.estimate, baselines[metric.name]),
        )
        for metric in metrics
        if metric.is_compared and metric.name in baselines
    ]
