"""Confidence intervals for a rate, and for the ratio of two rates on the same records."""

from math import inf, sqrt

import numpy as np
from scipy.special import betaincinv, ndtri

from modelassay.core.arrays import Bools, Floats, Ints
from modelassay.stats.interval import IntervalEstimate


def compute_z_critical(tail: float) -> float:
    """Return the standard normal quantile whose upper tail probability is `tail`."""
    return -float(ndtri(tail))


def compute_wilson_interval(rate: float, sample_size: float, z: float) -> tuple[float, float]:
    """Return Wilson's score interval for `rate` at the critical value `z`. `sample_size` may be an effective one."""
    center = rate + z * z / (2 * sample_size)
    half_width = z * sqrt(rate * (1 - rate) / sample_size + z * z / (4 * sample_size * sample_size))
    scale = 1 + z * z / sample_size
    return max(0.0, (center - half_width) / scale), min(1.0, (center + half_width) / scale)


def compute_clopper_pearson_interval(count: int, sample_size: int, tail: float) -> tuple[float, float]:
    """Return the exact binomial interval for `count` / `sample_size`, with probability `tail` beyond each bound."""
    low = float(betaincinv(count, sample_size - count + 1, tail)) if count else 0.0
    high = float(betaincinv(count + 1, sample_size - count, 1 - tail)) if count < sample_size else 1.0
    return low, high


def compute_design_effect(values: Floats | Bools, group_ids: Ints | None) -> float:
    """Return the factor, at least 1, by which correlation within groups inflates the variance of the mean."""
    deviations = values - values.mean()
    sum_of_squares = float(np.square(deviations).sum())
    if group_ids is None or sum_of_squares == 0:
        return 1.0
    return max(1.0, float(np.square(np.bincount(group_ids, deviations)).sum()) / sum_of_squares)


def estimate_rate(outcomes: Bools, group_ids: Ints | None = None) -> IntervalEstimate:
    """Return the fraction of true `outcomes`, with Wilson's interval at the effective sample size of the groups."""
    if len(outcomes) == 0:
        return IntervalEstimate.build_unavailable("no records")
    rate = int(outcomes.sum()) / len(outcomes)
    effective_size = len(outcomes) / compute_design_effect(outcomes, group_ids)
    return IntervalEstimate.from_bounds(
        rate, len(outcomes), lambda tail: compute_wilson_interval(rate, effective_size, compute_z_critical(tail))
    )


def compute_paired_ratio_interval(
    *, both_count: float, first_only_count: float, second_only_count: float, z: float
) -> tuple[float, float]:
    """Return Bonett and Price's (2006) hybrid Wilson interval for the ratio of a first rate to a second.

    Args:
        both_count: The number of records on which both outcomes occur.
        first_only_count: The number on which only the first occurs.
        second_only_count: The number on which only the second occurs.
        z: The critical value.
    """
    first_count, second_count = both_count + first_only_count, both_count + second_only_count
    union_count = both_count + first_only_count + second_only_count

    def compute_log_standard_error(count: float) -> float:
        return sqrt((1 - (count + 1) / (union_count + 2)) / (count + 1))

    ratio_error = sqrt((first_only_count + second_only_count + 2) / ((first_count + 1) * (second_count + 1)))
    adjusted_z = z * ratio_error / (compute_log_standard_error(first_count) + compute_log_standard_error(second_count))
    first_low, first_high = compute_wilson_interval(first_count / union_count, union_count, adjusted_z)
    second_low, second_high = compute_wilson_interval(second_count / union_count, union_count, adjusted_z)
    return first_low / second_high, first_high / second_low if second_count else inf


def estimate_advantage(
    attack_correct: Bools, baseline_correct: Bools, group_ids: Ints | None = None
) -> IntervalEstimate:
    """Return (attack accuracy - baseline accuracy) / (1 - baseline accuracy), the relative reduction in errors.

    The value is a single division of integer counts, so a true 0.30 compares equal to the literal 0.30.
    It is unavailable if the baseline makes no errors.
    """
    attack_errors, baseline_errors = ~attack_correct, ~baseline_correct
    attack_error_count, baseline_error_count = int(attack_errors.sum()), int(baseline_errors.sum())
    if baseline_error_count == 0:
        return IntervalEstimate.build_unavailable("indeterminate: the baseline is already right on every record")
    both_count = int((attack_errors & baseline_errors).sum())
    residuals = attack_errors - attack_error_count / baseline_error_count * baseline_errors
    design_effect = compute_design_effect(residuals, group_ids)

    def compute_bounds(tail: float) -> tuple[float, float]:
        low, high = compute_paired_ratio_interval(
            both_count=both_count / design_effect,
            first_only_count=(attack_error_count - both_count) / design_effect,
            second_only_count=(baseline_error_count - both_count) / design_effect,
            z=compute_z_critical(tail),
        )
        return 1 - high, 1 - low

    advantage = (baseline_error_count - attack_error_count) / baseline_error_count
    return IntervalEstimate.from_bounds(advantage, len(attack_correct), compute_bounds)
