import pytest
from gating.gate_support import audit_forest, list_failures, replace_fields

import modelassay
from modelassay.stats.interval import IntervalEstimate
from modelassay.testing import assert_gate


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 6))])
def test_retraining_with_another_seed_passes(seed, baseline):
    assert modelassay.gate(audit_forest(model_seed=seed), baseline)


def test_higher_leakage_fails_metric_and_level(baseline, overfitted_report):
    assert {"membership.auc", "rubric.inference"} <= set(list_failures(modelassay.gate(overfitted_report, baseline)))


def test_lower_leakage_passes_and_reports_level_change(baseline, overfitted_report):
    result = modelassay.gate(baseline, against=overfitted_report)
    assert result.passed
    assert "The inference level went from" in str(result)


def test_identical_records_use_paired_test(baseline):
    def get_auc_tolerance(report):
        [outcome] = (
            outcome for outcome in modelassay.gate(report, baseline).outcomes if outcome.name == "membership.auc"
        )
        return float(outcome.detail.rstrip(".").rpartition(" ")[2])

    report = audit_forest(min_samples_leaf=15)
    unpaired_report = replace_fields(report, "membership", auc_influence=[])
    assert get_auc_tolerance(report) < 0.9 * get_auc_tolerance(unpaired_report)


@pytest.mark.parametrize(
    ("baseline_reason", "lower_bound", "expected_outcomes"),
    [("indeterminate: no lead", 0.29, [True]), ("indeterminate: no lead", 0.30, [False]), ("not tested", 0.30, [])],
)
def test_indeterminate_baseline_requires_mea_that_may_be_immaterial(
    baseline_reason, lower_bound, expected_outcomes, full_report
):
    baseline = replace_fields(full_report, "extraction", mea=IntervalEstimate.build_unavailable(baseline_reason))
    report = replace_fields(
        full_report, "extraction", mea=IntervalEstimate(value=0.5, low=lower_bound, high=0.7, n=100)
    )
    outcomes = modelassay.gate(report, baseline).outcomes
    assert [outcome.passed for outcome in outcomes if outcome.name == "extraction.mea"] == expected_outcomes


def test_dropped_control_fails_and_new_data_source_is_flagged(baseline):
    report = replace_fields(baseline, "conditions", data_sources=("crm", "web form"))
    result = modelassay.gate(report, audit_forest(data_sources="crm", controls={"access_control": "Staff only"}))
    assert list_failures(result) == ["controls.access_control"]
    assert any("new source" in flag and "web form" in flag and "crm" not in flag for flag in result.flags)


def test_assert_gate_explains_failure(baseline, overfitted_report):
    assert_gate(baseline, baseline)
    with pytest.raises(AssertionError, match=r"FAILED membership\.auc: It went from"):
        assert_gate(overfitted_report, baseline)
