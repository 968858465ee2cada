import pytest

from modelassay.reporting.formats import format_duration, format_estimate
from modelassay.stats.interval import NOT_TESTED, IntervalEstimate


def test_estimate_shows_confidence_interval_or_reason():
    estimate = IntervalEstimate(value=0.25, low=-0.0001, high=0.5, n=10)
    assert format_estimate(estimate) == "0.250 (0.000 to 0.500)"
    assert format_estimate(estimate.model_copy(update={"low": 0.1}), as_percent=True) == "25.0% (10.0% to 50.0%)"
    assert format_estimate(NOT_TESTED) == "not tested"


@pytest.mark.parametrize(
    ("seconds", "expected_text"), [(0, "0 s"), (59, "59 s"), (60, "1 min"), (5400, "1.5 h"), (172_800, "2 d")]
)
def test_duration_uses_largest_unit(seconds, expected_text):
    assert format_duration(seconds) == expected_text
