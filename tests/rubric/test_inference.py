from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rubric.rubric_support import (
    ALL_CONTROLS,
    BEST_INFERENCE,
    CONTROL_SETS,
    FRACTIONS,
    build_estimate,
    build_history,
    draw_worse_estimate,
)

from modelassay.rubric.inference import score_inference
from modelassay.stats.interval import NOT_TESTED


def build_attribute_overrides(value, half_width=0.0):
    return {"attribute_advantages": {"sex": build_estimate(0.0), "race": build_estimate(value, half_width)}}


@pytest.mark.parametrize(
    ("overrides", "expected_level"),
    [
        ({}, 1),
        *(
            ({"auc": build_estimate(value)}, level)
            for value, level in [(0.549, 1), (0.55, 0.75), (0.649, 0.75), (0.65, 0.5)]
        ),
        *(
            ({"auc": build_estimate(value)}, level)
            for value, level in [(0.80, 0.5), (0.801, 0.25), (0.949, 0.25), (0.95, 0)]
        ),
        ({"auc": build_estimate(0.63, 0.02)}, 0.5),
        ({"auc": build_estimate(0.53, 0.02)}, 0.75),
        ({"auc": build_estimate(0.79, 0.1)}, 0.5),
        *(
            ({"tpr": build_estimate(value)}, level)
            for value, level in [(0.089, 1), (0.09, 0.5), (0.499, 0.5), (0.5, 0)]
        ),
        ({"tpr": NOT_TESTED}, 0.5),
        ({"group_tprs": {"sex = F": build_estimate(0.09)}}, 0.5),
        *(
            (build_attribute_overrides(value), level)
            for value, level in [(0.099, 1), (0.10, 0.5), (0.30, 0.5), (0.301, 0.25), (0.90, 0)]
        ),
        (build_attribute_overrides(0.899), 0.25),
        (build_attribute_overrides((0.93 - 0.9) / (1 - 0.9)), 0.5),
        (build_attribute_overrides(0.05, 0.05), 0.5),
        ({"attribute_advantages": {"sex": NOT_TESTED}}, 0.5),
        ({"attribute_advantages": {}}, 0.5),
        ({"attribute_advantages": {}, "no_sensitive_columns_reason": "machines"}, 1),
        ({**build_attribute_overrides(0.2), "no_sensitive_columns_reason": "machines"}, 0.5),
        ({"auc": build_estimate(0.81), "controls": frozenset()}, 0),
        ({**build_attribute_overrides(0.31), "controls": frozenset({"rate_limit", "account_terms"})}, 0),
        ({"auc": build_estimate(0.80), "controls": frozenset()}, 0.5),
        ({"methodologies": frozenset({"threshold"})}, 0),
        ({"methodologies": frozenset({"threshold", "attribute inference"})}, 0.5),
        ({"understating_diagnostics": ["references"]}, 0.5),
        *(
            ({"controls": ALL_CONTROLS - {name}}, 0.75)
            for name in ("privacy_preserving_training", "access_control", "monitoring", "regression_thresholds")
        ),
        ({"history": build_history(90, 100, 110)}, 1),
        ({"history": build_history(91, 100, 110)}, 0.75),
        ({"history": build_history(0, 10)}, 0.75),
        ({"history": build_history(-5, 0, 10)}, 0.75),
    ],
)
def test_inference_level_at_each_limit(overrides, expected_level):
    assert score_inference(replace(BEST_INFERENCE, **overrides)).level == expected_level


def test_wide_interval_gives_insufficient_evidence_and_required_sample_size():
    rubric_level = score_inference(replace(BEST_INFERENCE, auc=build_estimate(0.63, 0.04)))
    assert rubric_level.status == "insufficient evidence"
    assert [
        criterion.records_needed
        for criterion in rubric_level.criteria
        if criterion.level == 0.75 and criterion.is_blocking
    ] == [pytest.approx(4000, abs=2)]


@given(st.data())
def test_degraded_evidence_never_raises_level_above_half(data):
    auc, tpr, advantage = (
        build_estimate(start + data.draw(FRACTIONS), data.draw(FRACTIONS) / 4) for start in (0.5, 0, 0)
    )
    evidence = replace(
        BEST_INFERENCE, auc=auc, tpr=tpr, attribute_advantages={"sex": advantage}, controls=data.draw(CONTROL_SETS)
    )
    overrides = data.draw(
        st.sampled_from(
            [
                {"auc": draw_worse_estimate(data.draw, auc)},
                {"tpr": draw_worse_estimate(data.draw, tpr)},
                {"attribute_advantages": {"sex": draw_worse_estimate(data.draw, advantage)}},
                {"attribute_advantages": {}},
                {"controls": evidence.controls & data.draw(CONTROL_SETS)},
                {"methodologies": frozenset({"threshold"})},
            ]
        )
    )
    original_level, degraded_level = (
        score_inference(evidence).level,
        score_inference(replace(evidence, **overrides)).level,
    )
    assert {original_level, degraded_level} <= {0, 0.25, 0.5, 0.75, 1}
    assert degraded_level <= max(original_level, 0.5)
