import pytest
from gating.gate_support import list_failures

import modelassay


def test_upper_limit_applies_to_whole_confidence_interval(baseline):
    auc = baseline.membership.auc
    assert modelassay.gate(baseline, at_most={"membership.auc": auc.high + 1e-6})
    assert not modelassay.gate(baseline, at_most={"membership.auc": auc.value + 1e-6})


def test_lower_limit_applies_to_whole_confidence_interval(baseline):
    utility = baseline.utility.score
    assert modelassay.gate(baseline, at_least={"utility.score": utility.low - 0.001})
    assert not modelassay.gate(baseline, at_least={"utility.score": utility.value})


def test_incomplete_score_fails_any_min_score(baseline, full_report):
    assert not modelassay.gate(baseline, min_score=0)
    assert modelassay.gate(full_report, min_score=0)
    assert not modelassay.gate(full_report, min_score=0.5)


def test_each_dimension_has_separate_min_level(baseline):
    assert modelassay.gate(baseline, min_inference=0.5)
    assert list_failures(modelassay.gate(baseline, min_inference=1)) == ["rubric.inference.level"]
    assert list_failures(modelassay.gate(baseline, min_extraction=0)) == ["rubric.extraction.level"]


@pytest.mark.parametrize("metric_name", ["extraction.mea", "attribute.sex.advantage", "membership.tpr_at_0_1pct_fpr"])
def test_limit_on_unmeasured_metric_fails(metric_name, baseline):
    assert list_failures(modelassay.gate(baseline, at_most={metric_name: 1})) == [metric_name]
