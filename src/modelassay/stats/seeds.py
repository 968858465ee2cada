"""Rates of models trained with several seeds, with intervals that cover test set and training variance."""

from math import hypot, sqrt

import numpy as np
from scipy.special import stdtrit

from modelassay.core.arrays import Bools, Floats, Ints
from modelassay.stats.estimates import estimate_paired_difference
from modelassay.stats.interval import Bounds, IntervalEstimate
from modelassay.stats.rates import compute_design_effect, compute_wilson_interval, compute_z_critical


def estimate_rate_over_seeds(outcomes: Bools, group_ids: Ints) -> IntervalEstimate:
    """Return the fraction of true `outcomes`, an array of shape (seed_count, record_count)."""
    if outcomes.size == 0:
        return IntervalEstimate.build_unavailable("no records")
    effective_size = outcomes.shape[1] / compute_design_effect(outcomes.mean(axis=0), group_ids)
    return _add_seed_variance(
        outcomes.astype(np.float64),
        lambda tail: compute_wilson_interval(outcomes.mean(), effective_size, compute_z_critical(tail)),
        min_value=0,
    )


def estimate_change_over_seeds(outcomes: Bools, baseline_outcomes: Bools, group_ids: Ints) -> IntervalEstimate:
    """Return the rate of `outcomes` minus that of `baseline_outcomes`, both of shape (seed_count, record_count)."""
    differences = outcomes.astype(np.float64) - baseline_outcomes
    record_bounds = estimate_paired_difference(differences.mean(axis=0), [group_ids]).bounds
    return _add_seed_variance(differences, record_bounds, min_value=-1)


def _add_seed_variance(values: Floats, record_bounds: Bounds, min_value: float) -> IntervalEstimate:
    """Combine Student's interval of the per-seed means with `record_bounds` in quadrature (Zou and Donner's method)."""
    seed_count, record_count = values.shape
    mean = float(values.mean())
    standard_error = float(values.mean(axis=1).std(ddof=1)) / sqrt(seed_count)

    def compute_bounds(tail: float) -> tuple[float, float]:
        low, high = record_bounds(tail)
        half_width = standard_error * -float(stdtrit(seed_count - 1, tail))
        return max(min_value, mean - hypot(mean - low, half_width)), min(1.0, mean + hypot(high - mean, half_width))

    return IntervalEstimate.from_bounds(mean, record_count, compute_bounds)
