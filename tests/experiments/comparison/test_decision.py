"""The decision rule."""

from math import ceil

import numpy as np
import pytest
from experiments.results_support import build_results, compare_results

from modelassay.experiments.comparison.analysis import Analysis
from modelassay.experiments.comparison.decision import ComparisonInput, MetricEstimate, MetricSpec
from modelassay.experiments.comparison.result import build_comparison_result
from modelassay.stats.estimates import build_normal_estimate
from modelassay.stats.roc import Roc


@pytest.mark.parametrize(
    ("defences", "expected_arm", "expected_status"),
    [
        ({"a": (10, 52), "b": (30, 50)}, "a", "recommended"),
        ({"a": (0, 200), "b": (30, 50)}, "b", "recommended"),
        ({"a": (10, 80)}, "a", "provisional"),
        ({"a": (10, 200)}, None, "too costly"),
        ({"a": (58, 50)}, None, "cannot tell"),
        ({"a": (120, 50)}, None, "cannot tell"),
        ({"a": (54, 50)}, "a", "recommended"),
        ({"a": (54, 50), "b": (60, 50), "c": (60, 50)}, None, "cannot tell"),
    ],
)
def test_recommendation_depends_on_adjusted_benefit_and_cost(defences, expected_arm, expected_status):
    result = compare_results(build_results(none=(60, 50), **defences))
    assert (result.recommendation.arm, result.recommendation.status) == (expected_arm, expected_status)
    for name in defences:
        arm = result.arms[name]
        contains_zero = arm.adjusted_effect_difference.low <= 0 <= arm.adjusted_effect_difference.high
        assert (arm.adjusted_p_value >= 0.05) == contains_zero


def test_suggested_sample_size_makes_an_inconclusive_result_significant():
    required_count = compare_results(build_results(none=(60, 50), a=(58, 50))).recommendation.cases_needed
    scale = ceil(required_count / 200)
    table = build_results(attack_count=200 * scale, none=(60 * scale, 50), a=(58 * scale, 50))
    assert compare_results(table).recommendation.arm == "a"


def test_false_refusals_are_a_cost():
    table = build_results()
    table["refused"] = (table["arm"] == "guard") & (table.index % 10 == 0)
    assert compare_results(table, refusal="refused").arms["guard"].verdict == "too costly"


def estimate_auc(roc, baseline_roc):
    auc = build_normal_estimate(roc.compute_auc(), 4000, roc.compute_auc_standard_error())
    if roc is baseline_roc:
        return MetricEstimate(auc)
    difference = roc.compute_auc() - baseline_roc.compute_auc()
    return MetricEstimate(auc, build_normal_estimate(difference, 4000, roc.compute_auc_standard_error(baseline_roc)))


def test_effect_can_be_an_auc():
    rng, is_member = np.random.default_rng(0), np.arange(4000) < 2000
    score_shifts = {"none": 1.5, "pruned": 0.5, "noisy": 0.1}
    accuracies = {"none": 0.85, "pruned": 0.845, "noisy": 0.7}
    rocs = {arm: Roc(rng.normal(size=4000) + shift * is_member, is_member) for arm, shift in score_shifts.items()}
    estimates = {
        arm: {
            "effect": estimate_auc(rocs[arm], rocs["none"]),
            "utility": MetricEstimate(
                build_normal_estimate(accuracy, 2000, 0.008), build_normal_estimate(accuracy - 0.85, 2000, 0.005)
            ),
        }
        for arm, accuracy in accuracies.items()
    }
    metrics = {
        "effect": MetricSpec(name="attack AUC", better="lower", unit="score"),
        "utility": MetricSpec(name="accuracy", better="higher", margin=0.03),
    }
    result = build_comparison_result(Analysis(ComparisonInput("none", metrics, estimates)))
    assert (result.recommendation.arm, result.arms["noisy"].verdict) == ("pruned", "too costly")
    assert "attack AUC from 0.8" in result.to_html()
