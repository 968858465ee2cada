"""The rubric's criteria, and the two ways to test a metric against a limit."""

from dataclasses import dataclass
from math import ceil
from typing import Literal

from modelassay.core.frozen import FrozenModel
from modelassay.stats.interval import IntervalEstimate

CriterionStatus = Literal["met", "unmet", "not shown"]

_COMPARISON_DECIMALS = 12


class Criterion(FrozenModel):
    """One requirement of a rubric level, and whether the evidence meets it."""

    id: str = ""
    """An identifier that is stable across releases, unlike `text`; empty in reports of method version 1. For a limit on
    a metric it is METRIC@LEVEL, such as `membership.auc@0.75`."""
    level: float
    """The lowest level that requires it."""
    text: str
    """The requirement."""
    status: CriterionStatus
    """The outcome. "not shown" means that the evidence is missing or inconclusive."""
    source: Literal["measured", "declared"]
    """Whether the status rests on a measurement or on a declaration in the plan."""
    detail: str = ""
    """The evidence."""
    advice: str
    """How to meet it."""
    goal: str | None = None
    """What following `advice` must achieve, such as the value that a metric must reach."""
    is_cap: bool = False
    """Whether it blocks its level only when it is unmet. Any other criterion also blocks when it is not shown."""
    records_needed: int | None = None
    """The estimated sample size that would meet it, if only the width of the confidence interval prevents that."""

    @property
    def is_blocking(self) -> bool:
        """Whether it keeps its dimension below `level`."""
        return self.status == "unmet" or (self.status == "not shown" and not self.is_cap)


@dataclass(frozen=True)
class RubricMetric:
    """A metric that a criterion limits.

    Attributes:
        path: Its dotted path in report.json, from which the criterion's `id` is built.
        name: Its display name.
        estimate: Its value and confidence interval.
    """

    path: str
    name: str
    estimate: IntervalEstimate


def round_for_comparison(value: float) -> float:
    """Return `value` without floating-point error, so that (0.86 - 0.8) / (1 - 0.8) compares equal to 0.30."""
    return round(value, _COMPARISON_DECIMALS)


def get_status(is_met: bool | None) -> CriterionStatus:
    """Return the status for `is_met`, where None means that there is no evidence."""
    if is_met is None:
        return "not shown"
    return "met" if is_met else "unmet"


def build_point_criterion(
    metric: RubricMetric, *, level: float, limit: float, advice: str, is_inclusive: bool = False
) -> Criterion:
    """Return a cap: the point estimate must be below `limit` or, if `is_inclusive`, at most `limit`."""
    value = metric.estimate.value
    return Criterion(
        id=_format_id(metric, level),
        level=level,
        text=_format_requirement(metric, limit, is_inclusive),
        status=get_status(None if value is None else _is_within_limit(value, limit, is_inclusive)),
        source="measured",
        detail=metric.estimate.reason or f"{value:.3f}",
        advice=advice,
        goal=None if value is None else _format_goal(metric, value, limit),
        is_cap=True,
    )


def build_upper_bound_criterion(
    metric: RubricMetric, *, level: float, limit: float, advice: str, is_inclusive: bool = False
) -> Criterion:
    """Return a criterion on the one-sided 95% upper confidence bound, so that a smaller sample never scores higher.

    The bound must be below `limit` or, if `is_inclusive`, at most `limit`. If only the point estimate is below
    `limit`, the criterion is not shown, and `records_needed` estimates the sample size that would meet it.
    """
    estimate, value = metric.estimate, metric.estimate.value
    upper_bound = estimate.high if estimate.one_sided_upper_bound is None else estimate.one_sided_upper_bound
    is_met, goal, required_sample_size = None, None, None
    if value is None or upper_bound is None:
        detail, advice = estimate.reason or "", f"{metric.name} is unavailable: {estimate.reason}."
    else:
        detail = f"{value:.3f}, upper bound {upper_bound:.3f}"
        if _is_within_limit(upper_bound, limit, is_inclusive):
            is_met, goal = True, _format_goal(metric, value, limit)
        elif round_for_comparison(value) >= limit:
            is_met, goal = False, _format_goal(metric, value, limit)
        else:  # the interval's half-width shrinks with the square root of the sample size
            required_sample_size = ceil((estimate.n or 1) * ((upper_bound - value) / (limit - value)) ** 2) + 1
            advice = (
                f"Provide more records. {metric.name} has a sample size of {estimate.n:,}, and needs about "
                f"{required_sample_size:,}."
            )
    return Criterion(
        id=_format_id(metric, level),
        level=level,
        text=_format_requirement(metric, limit, is_inclusive),
        status=get_status(is_met),
        source="measured",
        detail=detail,
        advice=advice,
        goal=goal,
        records_needed=required_sample_size,
    )


def _is_within_limit(value: float, limit: float, is_inclusive: bool) -> bool:
    return round_for_comparison(value) <= limit if is_inclusive else round_for_comparison(value) < limit


def _format_id(metric: RubricMetric, level: float) -> str:
    return f"{metric.path}@{level:.2f}"


def _format_requirement(metric: RubricMetric, limit: float, is_inclusive: bool) -> str:
    return f"{metric.name} is {'at most' if is_inclusive else 'below'} {limit:.2f}"


def _format_goal(metric: RubricMetric, value: float, limit: float) -> str:
    decimals = 3 if round(value, 2) == limit else 2
    return f"{metric.name} from {value:.{decimals}f} to below {limit:.2f}"
