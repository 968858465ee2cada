"""The attribute check's headline."""

import pytest

from modelassay.checks import IntervalEstimate
from modelassay.checks.attribute.result import AttributeResult
from modelassay.checks.attribute.section import build_attribute_section


def build_result(value, low, high):
    rate, advantage = (
        IntervalEstimate(value=v, low=a, high=b, n=100) for v, a, b in [(0.5, 0.4, 0.6), (value, low, high)]
    )
    control = {"recovery": rate, "baseline": rate}
    return AttributeResult(**control, advantage=advantage, control=control)


@pytest.mark.parametrize(
    ("other_advantage", "expected_start"),
    [
        ((0.01, -0.2, 0.3), "It cannot be told"),
        ((None, None, None), "It cannot be told"),
        ((0.02, 0.01, 0.03), "The model helps"),
    ],
)
def test_safe_column_with_higher_estimate_does_not_hide_another(other_advantage, expected_start):
    section = build_attribute_section(
        {"safe": build_result(0.03, -0.01, 0.07), "other": build_result(*other_advantage)}
    )
    assert section.findings[0].headline.startswith(expected_start)
