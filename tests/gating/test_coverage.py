import pytest
from gating.gate_support import audit_forest, list_failures, replace_fields

import modelassay


def test_check_that_only_baseline_ran_fails(baseline, full_report):
    assert list_failures(modelassay.gate(baseline, against=full_report))[:2] == ["extraction", "poisoning"]


def test_dropped_sensitive_column_fails(baseline):
    result = modelassay.gate(baseline, against=audit_forest(sensitive="sex"))
    assert list_failures(result) == ["membership.by_group.sex"]


def test_changed_utility_metric_fails_utility_threshold(baseline):
    result = modelassay.gate(
        replace_fields(baseline, "utility", metric="roc_auc"), baseline, at_least={"utility.score": 0}
    )
    assert list_failures(result) == ["utility.metric"]


@pytest.mark.parametrize(("baseline_non_member_count", "should_pass"), [(610, True), (2000, False)])
def test_strict_tpr_may_be_withheld_only_for_slightly_smaller_holdout(baseline_non_member_count, should_pass, baseline):
    larger_baseline = replace_fields(
        baseline,
        "membership",
        tpr_at_0_1pct_fpr=baseline.membership.tpr_at_1pct_fpr,
        non_members=baseline_non_member_count,
    )
    assert modelassay.gate(baseline, against=larger_baseline).passed == should_pass
