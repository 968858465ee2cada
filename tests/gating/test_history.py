import pytest
from gating.gate_support import audit_forest, replace_fields, shift_report_date

import modelassay
from modelassay import InputError
from modelassay.auditing.history import load_history
from modelassay.rubric.continuous import build_history_criterion


@pytest.fixture
def history_file(tmp_path):
    return tmp_path / "runs" / "history.jsonl"


@pytest.fixture
def get_history_status(history_file, baseline):
    return lambda: build_history_criterion(load_history(history_file, baseline.conditions)).status


def test_history_requires_three_recent_comparable_passes(
    baseline, overfitted_report, weaker_attack_report, history_file, get_history_status
):
    for _ in range(3):  # one audit counts once, however often it is gated
        modelassay.gate(shift_report_date(baseline, -200), baseline, history=history_file)
    modelassay.gate(weaker_attack_report, at_most={"membership.auc": 1}, history=history_file)
    modelassay.gate(shift_report_date(baseline, -150), baseline, history=history_file)
    assert get_history_status() == "unmet"
    modelassay.gate(shift_report_date(baseline, -100), baseline, history=history_file)
    assert get_history_status() == "unmet"  # the latest run is too old
    modelassay.gate(shift_report_date(baseline, -5), baseline, history=history_file)
    criteria = audit_forest(history=history_file).rubric.inference.criteria
    assert [criterion.status for criterion in criteria if criterion.id == "history"] == ["met"]
    result = modelassay.gate(overfitted_report, baseline, history=history_file)
    assert get_history_status() == "not shown"
    assert len(result.history) == 5
    assert "membership.auc over the gated runs" in result.to_html()


@pytest.mark.slow
def test_trend_chart_has_one_marker_per_run(baseline, overfitted_report, history_file, tmp_path, page):
    for age_days in (200, 150, 100, 5):
        modelassay.gate(shift_report_date(baseline, -age_days), baseline, history=history_file)
    result = modelassay.gate(overfitted_report, baseline, history=history_file)
    page.goto(result.save(tmp_path / "gate").as_uri())
    assert page.locator("#history figure").first.locator(".series-0 circle").count() == 5


def test_history_rejects_report_gated_against_itself(baseline, history_file):
    with pytest.raises(InputError, match="against itself"):
        modelassay.gate(baseline, baseline, history=history_file)


def test_later_pass_does_not_erase_failure(baseline, overfitted_report, history_file):
    report = shift_report_date(overfitted_report, -3)
    modelassay.gate(report, baseline, history=history_file)
    assert not modelassay.gate(report, at_most={"membership.auc": 1}, history=history_file).history[0].passed


def test_distinct_reports_from_one_day_count_once(baseline, history_file, get_history_status):
    for source in "abc":
        modelassay.gate(replace_fields(baseline, "conditions", data_sources=(source,)), baseline, history=history_file)
    assert get_history_status() == "unmet"


@pytest.mark.parametrize(
    ("ages_days", "thresholds", "expected_status"),
    [
        ((20, 10, 0), {"min_inference": 0.5}, "met"),
        ((13, 5, 0), {"min_inference": 0.5}, "unmet"),
        ((20, 20, 0), {"min_inference": 0.5}, "unmet"),
        ((20, 10, 0), {"min_inference": 0, "at_most": {"membership.auc": 0.99}}, "not shown"),
    ],
)
def test_history_requires_two_weeks_of_runs_that_could_fail(
    ages_days, thresholds, expected_status, baseline, history_file, get_history_status
):
    for age_days in ages_days:
        assert modelassay.gate(shift_report_date(baseline, -age_days), history=history_file, **thresholds)
    assert get_history_status() == expected_status


def test_corrupt_history_is_rejected_and_unchanged(baseline, tmp_path):
    (history_file := tmp_path / "history.jsonl").write_text("<<<<<<< HEAD\n")
    with pytest.raises(InputError, match="Line 1"):
        modelassay.gate(baseline, at_most={"membership.auc": 1}, history=history_file)
    assert history_file.read_text() == "<<<<<<< HEAD\n"
