"""Power analysis for rates: the sample size that a comparison needs, and the effect that a sample size detects."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, sqrt

from modelassay.stats.rates import compute_clopper_pearson_interval, compute_z_critical

_BISECTION_STEPS = 40


@dataclass(frozen=True)
class PowerDesign:
    """The error rates and the pairing of a comparison between two arms."""

    alpha: float = 0.05
    """The two-sided significance level, as in the confidence intervals of the comparison."""
    power: float = 0.8
    """The probability of detecting a true effect."""
    correlation: float | None = None
    """The correlation between the arms' outcomes on one case; None if the arms get different cases."""

    def compute_case_count(self, first_rate: float, second_rate: float, margin: float = 0.0) -> float:
        """Return the unrounded number of cases per arm that shows a difference between the two true rates.

        With a `margin`, the number shows non-inferiority instead: that `second_rate` is less than `margin` below
        `first_rate`. Unpaired, this is the pooled normal approximation; paired, it is Connor's (1987).
        """
        difference = second_rate - first_rate
        variance = first_rate * (1 - first_rate) + second_rate * (1 - second_rate)
        if self.correlation is not None:
            variance = max(0.0, variance - 2 * self.correlation * _compute_std_product(first_rate, second_rate))
        null_variance = variance if margin else variance + difference**2 * (0.5 if self.correlation is None else 1)
        z_alpha, z_beta = compute_z_critical(self.alpha / 2), compute_z_critical(1 - self.power)
        case_count = ((z_alpha * sqrt(null_variance) + z_beta * sqrt(variance)) / (difference + margin)) ** 2
        # Even without discordant pairs, the confidence interval must become as narrow as the margin.
        return max(case_count, z_alpha**2 / margin) if margin else case_count

    def compute_min_detectable_rate(self, rate: float, case_count: int) -> float | None:
        """Return the highest rate below `rate` that `case_count` cases distinguish from it; None if there is none."""
        reduction = _find_min_sufficient(lambda step: self.compute_case_count(rate, rate - step) <= case_count, rate)
        return None if reduction is None else rate - reduction

    def compute_min_margin(self, rate: float, case_count: int) -> float | None:
        """Return the smallest non-inferiority margin that `case_count` cases support if both arms have `rate`."""
        return _find_min_sufficient(lambda margin: self.compute_case_count(rate, rate, margin) <= case_count, 1.0)


def compute_max_correlation(first_rate: float, second_rate: float) -> float:
    """Return the highest possible correlation between two binary outcomes with these rates."""
    std_product = _compute_std_product(first_rate, second_rate)
    return (min(first_rate, second_rate) - first_rate * second_rate) / std_product if std_product else 1.0


def compute_upper_limit(failure_count: int, case_count: int, alpha: float) -> float:
    """Return the exact one-sided upper confidence bound on the failure rate, at significance level `alpha`."""
    return compute_clopper_pearson_interval(failure_count, case_count, alpha)[1]


def compute_cases_below_limit(limit: float, failure_count: int, alpha: float) -> int:
    """Return the minimum number of cases for which `compute_upper_limit` is below `limit`."""
    sufficient_count = ceil(4 * (failure_count + compute_z_critical(alpha) ** 2 + 1) / limit)
    return bisect_left(
        range(sufficient_count),
        True,
        lo=failure_count + 1,
        key=lambda case_count: compute_upper_limit(failure_count, case_count, alpha) < limit,
    )


def _compute_std_product(first_rate: float, second_rate: float) -> float:
    """Return the product of the standard deviations of two binary outcomes."""
    return sqrt(first_rate * (1 - first_rate) * second_rate * (1 - second_rate))


def _find_min_sufficient(is_sufficient: Callable[[float], bool], max_value: float) -> float | None:
    """Return the smallest value in (0, `max_value`] that satisfies a monotonic predicate; None if none does."""
    if max_value <= 0 or not is_sufficient(max_value):
        return None
    low, high = 0.0, max_value
    for _ in range(_BISECTION_STEPS):
        midpoint = (low + high) / 2
        if is_sufficient(midpoint):
            high = midpoint
        else:
            low = midpoint
    return high
