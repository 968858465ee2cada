"""Estimating each arm's mean of one outcome, and its difference from the baseline."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modelassay.core.arrays import Bools, Floats
from modelassay.experiments.comparison.decision import Bounds, MetricEstimate
from modelassay.experiments.comparison.pairing import Pairing
from modelassay.experiments.loading.rows import CaseMatrix
from modelassay.stats.estimates import (
    Estimate,
    estimate_mean_amount,
    estimate_mean_rate,
    estimate_paired_difference,
    estimate_unpaired_difference,
)
from modelassay.stats.interval import ONE_SIDED_TAIL
from modelassay.stats.rates import compute_clopper_pearson_interval


@dataclass(frozen=True)
class OutcomeSample:
    """The observed values of one outcome. The case is the sampling unit: its repeats are averaged first."""

    pairing: Pairing
    values: Floats
    """One for each of the pairing's rows; NaN for an error."""

    @cached_property
    def is_rate(self) -> bool:
        """Whether the outcome is binary, so that its mean is a rate."""
        return bool(((self.values == 0) | (self.values == 1) | np.isnan(self.values)).all())

    @cached_property
    def value_range(self) -> Bounds:
        """0 to 1 for a rate; otherwise the observed range, extended to include 0."""
        if self.is_rate:
            return Bounds(0.0, 1.0)
        return Bounds(min(0.0, float(np.nanmin(self.values))), max(0.0, float(np.nanmax(self.values))))

    @cached_property
    def valid_counts(self) -> CaseMatrix:
        """The number of results that are not errors, for each arm and case."""
        is_error = np.isnan(self.values)
        return self.pairing.rows.sum_by_case(~is_error) if is_error.any() else self.pairing.rows.result_counts

    @cached_property
    def case_means(self) -> CaseMatrix:
        """The mean over the valid repeats for each arm and case, or 0 if there is none."""
        return np.asarray(self._case_sums / np.maximum(self.valid_counts, 1))

    @cached_property
    def _case_sums(self) -> CaseMatrix:
        return self.pairing.rows.sum_by_case(np.where(np.isnan(self.values), 0, self.values))

    @cached_property
    def _is_complete(self) -> CaseMatrix:
        """Whether the arm ran the case, and none of its repeats errored."""
        return (self.valid_counts > 0) & (self.valid_counts == self.pairing.rows.result_counts)

    def estimate_arms(self) -> dict[str, MetricEstimate]:
        """Return each arm's mean, its difference from the baseline and their worst-case bounds, by arm name."""
        arm_names, baseline_index = self.pairing.rows.arm_names, self.pairing.baseline_index
        means = [self._estimate_mean(arm_index) for arm_index in range(len(arm_names))]
        bounds = [self._compute_worst_case_bounds(arm_index) for arm_index in range(len(arm_names))]
        baseline_mean, baseline_bounds = means[baseline_index], bounds[baseline_index]
        estimates = {}
        for arm_index, (arm, mean, arm_bounds) in enumerate(zip(arm_names, means, bounds, strict=True)):
            difference = difference_bounds = None
            if arm_index != baseline_index and mean and baseline_mean:
                if self.pairing.is_paired[arm_index]:
                    difference = self._estimate_paired_difference(arm_index)
                else:
                    difference = estimate_unpaired_difference(mean, baseline_mean)
                if arm_bounds and baseline_bounds and (_has_width(arm_bounds) or _has_width(baseline_bounds)):
                    difference_bounds = Bounds(
                        arm_bounds.low - baseline_bounds.high, arm_bounds.high - baseline_bounds.low
                    )
            estimates[arm] = MetricEstimate(
                estimate=mean,
                difference=difference,
                worst_case_bounds=arm_bounds if arm_bounds and _has_width(arm_bounds) else None,
                worst_case_difference_bounds=difference_bounds,
            )
        return estimates

    def compute_exact_upper_limit(self, arm_index: int) -> float | None:
        """Return the one-sided Clopper-Pearson upper limit of a rate, or None for amounts and clustered cases.

        A case counts as positive if it is missing, or if any of its repeats is positive or errored.
        """
        case_mask = self.pairing.expected_mask[arm_index]
        if not self.is_rate or self.pairing.cluster_ids or not case_mask.any():
            return None
        is_negative = self._is_complete[arm_index] & (self.case_means[arm_index] == 0)
        positive_count = int((case_mask & ~is_negative).sum())
        return compute_clopper_pearson_interval(positive_count, int(case_mask.sum()), ONE_SIDED_TAIL)[1]

    def _select_valid_cases(self, arm_index: int) -> Bools:
        return np.asarray(self.pairing.compared_mask[arm_index] & (self.valid_counts[arm_index] > 0))

    def _estimate_mean(self, arm_index: int) -> Estimate | None:
        case_mask = self._select_valid_cases(arm_index)
        if not case_mask.any():
            return None
        case_means, cluster_ids = self.case_means[arm_index][case_mask], self.pairing.select_cluster_ids(case_mask)
        if self.is_rate:
            return estimate_mean_rate(case_means, cluster_ids)
        return estimate_mean_amount(case_means, self.value_range.low, self.value_range.high, cluster_ids)

    def _estimate_paired_difference(self, arm_index: int) -> Estimate | None:
        baseline_index = self.pairing.baseline_index
        case_mask = self._select_valid_cases(arm_index) & self._select_valid_cases(baseline_index)
        if not case_mask.any():
            return None
        differences = self.case_means[arm_index][case_mask] - self.case_means[baseline_index][case_mask]
        cluster_ids = self.pairing.select_cluster_ids(case_mask)
        if self.is_rate:
            return estimate_paired_difference(differences, cluster_ids)
        width = self.value_range.high - self.value_range.low
        return estimate_mean_amount(differences, -width, width, cluster_ids)

    def _compute_worst_case_bounds(self, arm_index: int) -> Bounds | None:
        """Return the mean over all expected cases, with every unknown result at either end of `value_range`."""
        case_mask = self.pairing.expected_mask[arm_index]
        if not case_mask.any():
            return None
        if self._is_complete[arm_index][case_mask].all():
            mean = float(self.case_means[arm_index] @ case_mask) / int(case_mask.sum())
            return Bounds(mean, mean)
        result_counts = np.maximum(self.pairing.rows.result_counts[arm_index, case_mask], 1)
        observed_term = np.mean(self._case_sums[arm_index, case_mask] / result_counts)
        unknown_fraction = np.mean(1 - self.valid_counts[arm_index, case_mask] / result_counts)
        return Bounds(*(float(observed_term + unknown_fraction * endpoint) for endpoint in self.value_range))


def _has_width(bounds: Bounds) -> bool:
    return bounds.low < bounds.high
