from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rubric.rubric_support import (
    ALL_CONTROLS,
    BEST_EXTRACTION,
    CONTROL_SETS,
    FRACTIONS,
    build_campaign,
    build_estimate,
    draw_worse_estimate,
)

from modelassay.rubric.config import ExposureConfig
from modelassay.rubric.evidence import GateHistory
from modelassay.rubric.extraction import score_extraction
from modelassay.stats.interval import NOT_TESTED

UNDETECTED_CAMPAIGNS = [build_campaign(is_detected=False, is_throttled=False)]


@pytest.mark.parametrize(
    ("overrides", "expected_level"),
    [
        ({}, 1),
        ({"is_tested": False}, 0),
        ({"mea": build_estimate(0.04, 0.04)}, 1),
        ({"mea": build_estimate(0.04, 0.03)}, 0.75),
        ({"mea": build_estimate(0.05, 0.05)}, 0.75),
        *(
            ({"mea": build_estimate(value)}, level)
            for value, level in [(0.299, 0.75), (0.30, 0.5), (0.60, 0.5), (0.601, 0.25)]
        ),
        ({"mea": build_estimate((0.86 - 0.8) / (1 - 0.8))}, 0.5),
        ({"mea": build_estimate(0.25, 0.05)}, 0.5),
        ({"mea": NOT_TESTED}, 0.5),
        ({"mea": build_estimate(0.95)}, 0.25),
        ({"mea": build_estimate(0.899), "campaigns": UNDETECTED_CAMPAIGNS}, 0.25),
        ({"mea": build_estimate(0.90), "campaigns": UNDETECTED_CAMPAIGNS}, 0),
        ({"mea": build_estimate(0.90), "benign_refusal_rate": build_estimate(0.02)}, 0),
        ({"scan_verdict": "recoverable"}, 0),
        ({"scan_verdict": "suspected"}, 0.25),
        ({"scan_verdict": None}, 0.5),
        ({"scan_verdict": None, "exposure": ExposureConfig(artifacts="none")}, 1),
        ({"scan_verdict": None, "exposure": ExposureConfig(artifacts="obfuscated")}, 0.25),
        ({"scan_verdict": None, "exposure": ExposureConfig(artifacts="runtime_bound", evidence="enclave")}, 1),
        ({"scan_verdict": "recoverable", "exposure": ExposureConfig(untrusted_queries=False, artifacts="none")}, 0),
        ({"scan_verdict": None, "exposure": ExposureConfig(untrusted_queries=False, artifacts="none")}, None),
        ({"tested_controls": frozenset()}, 0.25),
        ({"tested_controls": frozenset({"rate_limit"})}, 0.25),
        ({"benign_refusal_rate": build_estimate(0.01)}, 1),
        ({"benign_refusal_rate": build_estimate(0.011)}, 0.25),
        ({"benign_refusal_rate": NOT_TESTED}, 0.25),
        ({"budget": 1999}, 0.25),
        ({"budget": 1999, "is_budget_enforced": True}, 1),
        ({"campaigns": [build_campaign(mea_before_alert=build_estimate(0.299))]}, 1),
        ({"campaigns": [build_campaign(mea_before_alert=build_estimate(0.30))]}, 0.25),
        ({"campaigns": []}, 0.5),
        ({"campaigns": [build_campaign(is_proxy_rotated=False)]}, 0.5),
        ({"campaigns": [build_campaign(), build_campaign(is_throttled=False)]}, 0.5),
        ({"campaigns": [build_campaign(is_detected=False)]}, 0.5),
        ({"agreement": build_estimate(0.95), "advantage_over_no_labels": build_estimate(0.601)}, 0.5),
        ({"agreement": build_estimate(0.95), "advantage_over_no_labels": build_estimate(0.60)}, 1),
        ({"agreement": build_estimate(0.949), "advantage_over_no_labels": build_estimate(0.9)}, 1),
        ({"agreement": build_estimate(0.94, 0.01), "advantage_over_no_labels": build_estimate(0.9)}, 0.5),
        ({"is_surrogate_attributed": None}, 0.75),
        ({"history": GateHistory()}, 0.75),
        *(
            ({"controls": ALL_CONTROLS - {name}}, 0.75)
            for name in ("output_hardening", "aggregate_budget", "regression_thresholds")
        ),
    ],
)
def test_extraction_level_at_each_limit(overrides, expected_level):
    assert score_extraction(replace(BEST_EXTRACTION, **overrides)).level == expected_level


@given(st.data())
def test_degraded_evidence_never_raises_level_to_0_75(data):
    names = ("mea", "agreement", "advantage_over_no_labels")
    estimates = {name: build_estimate(data.draw(FRACTIONS), data.draw(FRACTIONS) / 4) for name in names}
    evidence = replace(BEST_EXTRACTION, **estimates, controls=data.draw(CONTROL_SETS))
    removals = [{"campaigns": []}, {"scan_verdict": None}, {"tested_controls": frozenset()}, {"budget": 100}]
    overrides = data.draw(
        st.sampled_from([*({name: draw_worse_estimate(data.draw, estimates[name])} for name in names), *removals])
    )
    original_level, degraded_level = (
        score_extraction(evidence).level,
        score_extraction(replace(evidence, **overrides)).level,
    )
    assert {original_level, degraded_level} <= {0, 0.25, 0.5, 0.75, 1}
    assert degraded_level < 0.75 or original_level >= 0.75
