"""A point estimate with its confidence interval and sample size."""

from collections.abc import Callable
from typing import Self

from pydantic import Field

from modelassay.core.frozen import FrozenModel

TWO_SIDED_TAIL = 0.025
ONE_SIDED_TAIL = 0.05

Bounds = Callable[[float], tuple[float, float]]
"""Maps a tail probability to the lower and upper confidence bounds that each leave that probability outside."""


class IntervalEstimate(FrozenModel):
    """A metric with its two-sided 95% confidence interval, or nulls with the reason why it is unavailable."""

    value: float | None
    """The point estimate."""
    low: float | None
    """The lower bound of the confidence interval."""
    high: float | None
    """The upper bound of the confidence interval."""
    n: int | None
    """The sample size: the number of records or cases on which the metric was measured."""
    reason: str | None = Field(default=None, exclude_if=lambda reason: reason is None)
    """Why the metric is unavailable. Omitted if it has a value."""
    one_sided_upper_bound: float | None = Field(default=None, exclude=True, repr=False)
    """The one-sided 95% upper confidence bound, which the rubric uses. It is not serialized."""

    @classmethod
    def from_bounds(cls, value: float, n: int, bounds: Bounds) -> Self:
        """Return the estimate with the 95% intervals of `bounds`, widened if necessary to contain `value`."""
        low, high = bounds(TWO_SIDED_TAIL)
        upper_bound = max(bounds(ONE_SIDED_TAIL)[1], value)
        return cls(value=value, low=min(low, value), high=max(high, value), n=n, one_sided_upper_bound=upper_bound)

    @classmethod
    def build_unavailable(cls, reason: str) -> Self:
        """Return an estimate that has only a `reason`."""
        return cls(value=None, low=None, high=None, n=None, reason=reason)

    def transform_scale(self, increasing_function: Callable[[float], float]) -> Self:
        """Return a copy with a monotonically increasing function applied to the value and to all bounds."""
        updates = {
            name: increasing_function(number)
            for name in ("value", "low", "high", "one_sided_upper_bound")
            if (number := getattr(self, name)) is not None
        }
        return self.model_copy(update=updates)


NOT_TESTED = IntervalEstimate.build_unavailable("not tested")
