"""Means and differences of case outcomes, with confidence intervals at any confidence level.

A `clusters` parameter holds up to two arrays, one for each clustering variable, with the cluster index of each case.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from modelassay.core.arrays import Floats, Ints
from modelassay.stats.interval import TWO_SIDED_TAIL, Bounds, IntervalEstimate
from modelassay.stats.rates import compute_wilson_interval, compute_z_critical

_MIN_TAIL = 1e-12
_BISECTION_STEPS = 50


@dataclass(frozen=True)
class Estimate:
    """A point estimate and its sample size, with a function that gives the confidence interval at any level."""

    value: float
    n: int
    bounds: Bounds

    def to_interval(self, tail: float = TWO_SIDED_TAIL) -> IntervalEstimate:
        """Return the estimate with the confidence interval that leaves probability `tail` beyond each bound."""
        return IntervalEstimate.from_bounds(self.value, self.n, lambda _: self.bounds(tail))

    def compute_p_value(self) -> float:
        """Return the two-sided p-value against zero: the smallest significance level whose interval excludes zero."""
        including_tail, excluding_tail = _MIN_TAIL, 0.5
        for _ in range(_BISECTION_STEPS):
            tail = sqrt(including_tail * excluding_tail)
            low, high = self.bounds(tail)
            if low <= 0 <= high:
                including_tail = tail
            else:
                excluding_tail = tail
        return 2 * excluding_tail


class _ClusterVariance(NamedTuple):
    variance: float
    cluster_count: int


class _Moments(NamedTuple):
    mean: float
    standard_deviation: float
    skewness: float


def build_normal_estimate(value: float, n: int, standard_error: float) -> Estimate:
    """Return an estimate with a normal (Wald) confidence interval."""

    def compute_bounds(tail: float) -> tuple[float, float]:
        half_width = compute_z_critical(tail) * standard_error
        return value - half_width, value + half_width

    return Estimate(value, n, compute_bounds)


def build_estimate_from_interval(interval: IntervalEstimate) -> Estimate | None:
    """Extend a 95% interval to other levels, scaling each side as for a normal distribution; None if unavailable."""
    value, low, high = interval.value, interval.low, interval.high
    if value is None or low is None or high is None:
        return None

    def compute_bounds(tail: float) -> tuple[float, float]:
        scale = compute_z_critical(tail) / compute_z_critical(TWO_SIDED_TAIL)
        return value - scale * (value - low), value + scale * (high - value)

    return Estimate(value, interval.n or 0, compute_bounds)


def estimate_mean_rate(case_rates: Floats, clusters: Sequence[Ints] = ()) -> Estimate:
    """Return the mean of `case_rates` with Wilson's interval; with `clusters`, at the effective sample size."""
    rate, n = float(case_rates.mean()), len(case_rates)
    if not clusters:
        return Estimate(rate, n, lambda tail: compute_wilson_interval(rate, n, compute_z_critical(tail)))
    variance, cluster_count = _compute_cluster_variance(case_rates, clusters)
    effective_size = min(n, rate * (1 - rate) / variance) if variance > 1e-18 else cluster_count
    return Estimate(
        rate,
        n,
        lambda tail: compute_wilson_interval(rate, effective_size, _compute_t_critical(tail, cluster_count - 1)),
    )


def estimate_paired_difference(differences: Floats, clusters: Sequence[Ints] = ()) -> Estimate:
    """Return the mean of per-case `differences` in [-1, 1], which may be means over repeats.

    The interval is Bonett and Price's (2012), which adds one discordant pair in each direction.
    """
    n = len(differences)
    center = float(differences.sum()) / (n + 2)
    standard_error = sqrt(((float(np.square(differences).sum()) + 2) / (n + 2) - center**2) / (n + 2))
    bounds = _adjust_for_clusters(build_normal_estimate(center, n, standard_error).bounds, differences, clusters)
    return Estimate(float(differences.mean()), n, _clip_bounds(bounds, -1, 1))


def estimate_mean_amount(values: Floats, min_value: float, max_value: float, clusters: Sequence[Ints] = ()) -> Estimate:
    """Return the mean of skewed `values`, or of their differences, on which a t interval would undercover.

    Each bound is a quantile of the Bayesian bootstrap's mean after one more case is added at `min_value` or
    `max_value`, the ends of the possible range (Gaffke's bound, which for a rate is Clopper and Pearson's).
    The quantile is approximated from the first three moments.
    """
    low_moments = _compute_bootstrap_moments(np.append(values, min_value))
    high_moments = _compute_bootstrap_moments(np.append(values, max_value))

    def compute_bounds(tail: float) -> tuple[float, float]:
        z = compute_z_critical(tail)
        return _compute_gamma_quantile(low_moments, -z), _compute_gamma_quantile(high_moments, z)

    bounds = _adjust_for_clusters(compute_bounds, values, clusters)
    return Estimate(float(values.mean()), len(values), _clip_bounds(bounds, min_value, max_value))


def estimate_unpaired_difference(arm: Estimate, baseline: Estimate) -> Estimate:
    """Return `arm` minus `baseline` for independent samples. From two Wilson intervals, this is Newcombe's interval."""
    difference = arm.value - baseline.value

    def compute_bounds(tail: float) -> tuple[float, float]:
        arm_low, arm_high = arm.bounds(tail)
        baseline_low, baseline_high = baseline.bounds(tail)
        lower_width = float(np.hypot(arm.value - arm_low, baseline_high - baseline.value))
        upper_width = float(np.hypot(arm_high - arm.value, baseline.value - baseline_low))
        return difference - lower_width, difference + upper_width

    return Estimate(difference, min(arm.n, baseline.n), compute_bounds)


def adjust_holm(p_values: Sequence[float]) -> list[float]:
    """Return `p_values`, in the same order, adjusted for multiple comparisons by Holm's step-down method."""
    order = np.argsort(p_values, kind="stable")
    adjusted_values = np.empty(len(order))
    adjusted_values[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return [min(1.0, float(p_value)) for p_value in adjusted_values]


def _adjust_for_clusters(bounds: Bounds, values: Floats, clusters: Sequence[Ints]) -> Bounds:
    """Return the cluster-robust t interval, but never narrower than `bounds`, the interval of independent cases."""
    if not clusters:
        return bounds
    variance, cluster_count = _compute_cluster_variance(values, clusters)
    mean = float(values.mean())

    def compute_bounds(tail: float) -> tuple[float, float]:
        low, high = bounds(tail)
        half_width = _compute_t_critical(tail, cluster_count - 1) * sqrt(variance)
        return min(low, mean - half_width), max(high, mean + half_width)

    return compute_bounds


def _clip_bounds(bounds: Bounds, min_value: float, max_value: float) -> Bounds:
    def compute_bounds(tail: float) -> tuple[float, float]:
        low, high = bounds(tail)
        return max(min_value, low), min(max_value, high)

    return compute_bounds


def _compute_cluster_variance(values: Floats, clusters: Sequence[Ints]) -> _ClusterVariance:
    """Return the one-way or two-way cluster-robust variance of the mean (Cameron, Gelbach and Miller, 2011).

    For two-way clustering, the cluster count is the smaller of the two.
    """
    deviations = (values - values.mean()) / len(values)

    def compute_one_way_variance(cluster_indices: Ints) -> _ClusterVariance:
        totals = np.bincount(cluster_indices, deviations)
        cluster_count = max(2, int(np.count_nonzero(np.bincount(cluster_indices))))
        return _ClusterVariance(float(np.square(totals).sum()) * cluster_count / (cluster_count - 1), cluster_count)

    if len(clusters) == 1:
        return compute_one_way_variance(clusters[0])
    variances, cluster_counts = zip(*map(compute_one_way_variance, clusters), strict=True)
    intersection_indices = np.unique(clusters[0] * (clusters[1].max() + 1) + clusters[1], return_inverse=True)[1]
    two_way_variance = sum(variances) - compute_one_way_variance(intersection_indices).variance
    return _ClusterVariance(max(two_way_variance, *variances), min(cluster_counts))


def _compute_bootstrap_moments(values: Floats) -> _Moments:
    """Return the moments of the mean of `values` under flat Dirichlet weights."""
    n, deviations = len(values), values - values.mean()
    squares = np.square(deviations)
    standard_deviation = sqrt(float(squares.mean()) / (n + 1))
    third_moment = 2 * float((squares * deviations).mean()) / ((n + 1) * (n + 2))
    skewness = third_moment / standard_deviation**3 if standard_deviation > 1e-100 else 0.0
    return _Moments(float(values.mean()), standard_deviation, skewness)


def _compute_gamma_quantile(moments: _Moments, z: float) -> float:
    """Return the gamma quantile that corresponds to the normal quantile `z` (Wilson and Hilferty's approximation)."""
    mean, standard_deviation, skewness = moments
    if abs(skewness) < 1e-6:
        return mean + z * standard_deviation
    cube_root = max(0.0, 1 + skewness * z / 6 - skewness**2 / 36)
    return mean + standard_deviation * 2 / skewness * (cube_root**3 - 1)


def _compute_t_critical(tail: float, degrees_of_freedom: int) -> float:
    return -float(stdtrit(degrees_of_freedom, tail))
