"""The geometry of a line chart, which the chart macro draws as SVG."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10

from modelassay.stats.interval import IntervalEstimate

Point = tuple[float, float]
"""Coordinates (x, y), in the units of the data."""

_TICK_INTERVAL_COUNT = 5
_ROUNDING_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Axis:
    """One axis of a chart."""

    title: str
    """The text beside the axis."""
    ticks: Sequence[float]
    """In ascending order. The first and the last are the limits of the axis."""
    format_tick: Callable[[float], str]
    """Returns the text of a tick."""
    is_logarithmic: bool = False
    """Whether the scale is logarithmic."""

    def normalize_value(self, value: float) -> float:
        """Return the position of `value` on the axis, clamped to the range from 0 to 1."""
        scale: Callable[[float], float] = log10 if self.is_logarithmic else float
        low, high = self.ticks[0], self.ticks[-1]
        return (scale(min(high, max(low, value))) - scale(low)) / (scale(high) - scale(low))


@dataclass(frozen=True)
class Line:
    """One series of a chart."""

    name: str
    """Its text in the legend."""
    points: Sequence[Point]
    """The vertices of the line. Without any, only the markers are drawn."""
    css_class: str
    """A class of style.css: "series-0" to "series-8", "baseline" or "guide"."""
    band: Sequence[Point] = ()
    """The polygon of its confidence band."""
    markers: Sequence[Point] = ()
    """The points that are drawn as circles."""


@dataclass(frozen=True)
class Chart:
    """A line chart."""

    title: str
    """Its accessible name."""
    x: Axis
    """The horizontal axis."""
    y: Axis
    """The vertical axis."""
    lines: Sequence[Line]
    """In the order of the legend. The first is drawn on top."""

    left, right, top, bottom = 62, 440, 12, 280  # the plot area, in SVG units

    def scale_x(self, value: float) -> float:
        """Return the SVG coordinate of `value` on the horizontal axis."""
        return round(self.left + self.x.normalize_value(value) * (self.right - self.left), 1)

    def scale_y(self, value: float) -> float:
        """Return the SVG coordinate of `value` on the vertical axis."""
        return round(self.bottom - self.y.normalize_value(value) * (self.bottom - self.top), 1)

    def format_points(self, points: Sequence[Point]) -> str:
        """Return the `points` attribute of an SVG polyline or polygon."""
        return " ".join(f"{self.scale_x(x)},{self.scale_y(y)}" for x, y in points)


def compute_ticks(low: float, high: float) -> list[float]:
    """Return about five evenly spaced round numbers, and at least two, that span the range from `low` to `high`."""
    min_step = (high - low) / _TICK_INTERVAL_COUNT or abs(high) / 10 or 1.0
    magnitude = 10.0 ** floor(log10(min_step))
    step = next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= min_step)
    first_index = floor(low / step + _ROUNDING_TOLERANCE)
    last_index = max(first_index + 1, ceil(high / step - _ROUNDING_TOLERANCE))
    return [index * step for index in range(first_index, last_index + 1)]


def build_confidence_band(name: str, estimates: Sequence[tuple[float, IntervalEstimate]], css_class: str) -> Line:
    """Return a line through the point estimates, with their confidence intervals as its band.

    Args:
        name: The text in the legend.
        estimates: Each x value with its estimate. Unavailable estimates are skipped.
        css_class: The line's CSS class.
    """
    points, lower_edge, upper_edge = [], [], []
    for x, estimate in estimates:
        if estimate.value is not None and estimate.low is not None and estimate.high is not None:
            points.append((x, estimate.value))
            lower_edge.append((x, estimate.low))
            upper_edge.append((x, estimate.high))
    return Line(name, points, css_class, band=[*lower_edge, *reversed(upper_edge)], markers=points)
