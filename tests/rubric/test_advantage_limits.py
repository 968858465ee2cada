import pytest

from modelassay.rubric.evidence import InferenceEvidence
from modelassay.rubric.inference import score_inference
from modelassay.stats.interval import IntervalEstimate


def build_exact_estimate(value):
    return IntervalEstimate(value=value, low=value, high=value, n=1000)


@pytest.mark.parametrize(
    ("advantage", "expected_level"), [(0.9, 0), (0.61, 0.25), (0.6, 0.5), (0.3, 0.5), (0.29, 0.75)]
)
def test_inversion_advantage_has_the_auc_limits_on_the_chance_corrected_scale(advantage, expected_level):
    evidence = InferenceEvidence(
        methodologies=frozenset({"threshold", "reference model"}),
        auc=build_exact_estimate(0.5),
        tpr=build_exact_estimate(0.01),
        optional_attack_advantages={"inversion": build_exact_estimate(advantage)},
        no_sensitive_columns_reason="Generated data",
        controls=frozenset({"access_control"}),
    )
    assert score_inference(evidence).level == expected_level
