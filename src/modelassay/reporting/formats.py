"""Formatting numbers for reports."""

from modelassay.stats.interval import IntervalEstimate

_SECONDS_PER_UNIT = {"d": 86_400, "h": 3600, "min": 60}


def format_percent(value: float | None) -> str:
    """Return a fraction as a percentage with one decimal; empty for None."""
    return "" if value is None else f"{value:.1%}"


def format_decimal(value: float | None) -> str:
    """Return `value` with three decimals and no negative zero; empty for None."""
    return "" if value is None else f"{value:z.3f}"


def format_duration(seconds: float) -> str:
    """Return a duration with two significant digits, in the largest unit that it reaches, such as "1.5 h"."""
    for unit, unit_seconds in _SECONDS_PER_UNIT.items():
        if seconds >= unit_seconds:
            return f"{seconds / unit_seconds:.2g} {unit}"
    return f"{seconds:.2g} s"


def format_estimate(estimate: IntervalEstimate, *, as_percent: bool = False) -> str:
    """Return a metric as "value (low to high)", or the reason why it is unavailable.

    Args:
        estimate: The metric.
        as_percent: Whether to show percentages instead of decimals.
    """
    if estimate.value is None:
        return estimate.reason or ""
    format_number = format_percent if as_percent else format_decimal
    return f"{format_number(estimate.value)} ({format_number(estimate.low)} to {format_number(estimate.high)})"
