"""The ratio of two improvements over a common baseline, from scores on the same records."""

from math import sqrt

import numpy as np
from scipy.special import stdtrit

from modelassay.core.arrays import Floats, Ints
from modelassay.stats.interval import TWO_SIDED_TAIL, IntervalEstimate
from modelassay.stats.rates import compute_design_effect

_INDETERMINATE_REASON = "indeterminate: the model does not score clearly above the baseline"


def compute_fieller_ratio(numerators: Floats, denominators: Floats, group_ids: Ints) -> IntervalEstimate:
    """Return sum(numerators) / sum(denominators) with Fieller's (1954) interval, each group being one observation.

    The interval is bounded only if the denominator is significantly positive; otherwise the ratio is unavailable.

    Args:
        numerators: For each record, a surrogate model's score minus the baseline's.
        denominators: For each record, the target's score minus the baseline's.
        group_ids: The group of each record.
    """
    numerator, denominator = float(numerators.sum()), float(denominators.sum())
    group_indices = np.unique(group_ids, return_inverse=True)[1]
    group_count = int(group_indices.max()) + 1
    if denominator <= 0 or group_count < 2:
        return IntervalEstimate.build_unavailable(_INDETERMINATE_REASON)
    totals = np.array([np.bincount(group_indices, values - values.mean()) for values in (numerators, denominators)])
    # One typical difference is added in each direction, as Bonett and Price add pairs. Otherwise a surrogate that
    # ties with the baseline on every record would get an interval of zero width.
    design_effect = compute_design_effect(denominators, group_indices)
    typical_difference = float(np.square(denominators).sum() / np.abs(denominators).sum()) * design_effect
    covariance = totals @ totals.T * group_count / (group_count - 1) + 2 * typical_difference**2 * np.eye(2)

    def compute_coefficients(tail: float) -> tuple[float, float, float]:
        """Return (a, b, c) such that the interval contains each ratio r with a r² - 2 b r + c <= 0."""
        scaled_covariance = float(stdtrit(group_count - 1, tail)) ** 2 * covariance
        return (
            denominator**2 - scaled_covariance[1, 1],
            numerator * denominator - scaled_covariance[0, 1],
            numerator**2 - scaled_covariance[0, 0],
        )

    def compute_bounds(tail: float) -> tuple[float, float]:
        a, b, c = compute_coefficients(tail)
        discriminant_root = sqrt(max(0.0, b * b - a * c))
        return float((b - discriminant_root) / a), float((b + discriminant_root) / a)

    if compute_coefficients(TWO_SIDED_TAIL)[0] > 0:
        return IntervalEstimate.from_bounds(numerator / denominator, len(numerators), compute_bounds)
    return IntervalEstimate.build_unavailable(_INDETERMINATE_REASON)
