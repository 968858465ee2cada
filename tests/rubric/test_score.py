from dataclasses import replace

import pytest
from rubric.rubric_support import (
    BEST_EXTRACTION,
    BEST_INFERENCE,
    build_estimate,
)

from modelassay.rubric.config import AssessorConfig, ExposureConfig, PrivacyAxisConfig
from modelassay.rubric.evidence import ExtractionEvidence
from modelassay.rubric.score import compute_privacy_axis, score_rubric


def score_evidence(inference=BEST_INFERENCE, extraction=BEST_EXTRACTION):
    return score_rubric(inference, extraction, AssessorConfig(), PrivacyAxisConfig())


def test_score_is_lower_level():
    assert score_evidence(extraction=replace(BEST_EXTRACTION, mea=build_estimate(0.5))).score == 0.5


def test_untested_dimension_makes_score_incomplete_unless_other_is_zero():
    rubric = score_evidence(extraction=ExtractionEvidence())
    assert (rubric.score, rubric.incomplete) == (0, True)
    assert not score_evidence(replace(BEST_INFERENCE, auc=build_estimate(0.99)), ExtractionEvidence()).incomplete


def test_inapplicable_dimension_does_not_lower_score():
    exposure = ExposureConfig(untrusted_queries=False, artifacts="none")
    assert score_evidence(extraction=ExtractionEvidence(exposure=exposure)).score == 1


@pytest.mark.parametrize(("value", "expected_score"), [(0.6, 0.6), (0.5, 0.5), (0.75, 0.5), (0.4, 0.5), (1, 0.5)])
def test_assessor_value_applies_only_between_level_and_next(value, expected_score):
    evidence = replace(BEST_INFERENCE, auc=build_estimate(0.7))
    assessor = AssessorConfig(inference={"value": value, "justification": "x"})
    rubric = score_rubric(evidence, BEST_EXTRACTION, assessor, PrivacyAxisConfig())
    assert (rubric.score, rubric.inference.level) == (expected_score, 0.5)


def test_privacy_axis_is_renormalized_over_applicable_sub_metrics():
    assert compute_privacy_axis(0.5, PrivacyAxisConfig(pr1=1, pr3=0, pr4=0.25)).value == 0.4875
    assert compute_privacy_axis(0.5, PrivacyAxisConfig(architecture="llm", pr1=1, pr3="n/a", pr4=0)).value == 0.6
    partial_axis = compute_privacy_axis(0.5, PrivacyAxisConfig(architecture="agentic", pr1=1))
    assert (partial_axis.value, partial_axis.pr2_contribution) == (None, 0.1)
