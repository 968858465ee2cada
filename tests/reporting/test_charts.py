import pytest

from modelassay.reporting.charts import Axis, Chart, build_confidence_band, compute_ticks
from modelassay.stats.interval import NOT_TESTED, IntervalEstimate


@pytest.mark.parametrize(
    ("low", "high", "expected_ticks"),
    [
        (0, 1, [0, 0.2, 0.4, 0.6, 0.8, 1]),
        (-3, 17, [-5, 0, 5, 10, 15, 20]),
        (0.5, 0.5, [0.5, 0.55]),
        (0, 0, [0, 1]),
    ],
)
def test_ticks_are_round_and_span_range(low, high, expected_ticks):
    assert compute_ticks(low, high) == pytest.approx(expected_ticks)


def test_chart_scales_and_clamps_points_to_plot_area():
    chart = Chart("Title", Axis("x", [1, 100], str, is_logarithmic=True), Axis("y", [0, 1], str), [])
    assert chart.format_points([(0, -1), (10, 0.5), (1000, 2)]) == "62.0,280.0 251.0,146.0 440.0,12.0"


def test_confidence_band_skips_unavailable_estimates():
    first, last = (IntervalEstimate(value=value, low=value - 1, high=value + 2, n=9) for value in (5, 7))
    line = build_confidence_band("Name", [(1, first), (2, NOT_TESTED), (3, last)], "series-0")
    assert line.points == [(1, 5), (3, 7)]
    assert line.band == [(1, 4), (3, 6), (3, 9), (1, 7)]
