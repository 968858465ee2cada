"""Campaigns without a defence, and against an in-process guard."""

import pytest
from support import build_forest, build_pipeline, fit_on_table
from threat_support import run_extraction_audit

from modelassay.checks.extraction.campaigns import defence
from modelassay.guard.calibration import calibrate_profile


def get_campaigns_by_name(result):
    return {campaign.name: campaign for campaign in result.extraction.campaigns}


@pytest.fixture
def select_campaigns(monkeypatch):
    """Run only the campaigns that a test asserts on, since each one sends every query through a new guard."""

    def select_campaigns(*names):
        patterns = {name: defence.CAMPAIGN_PATTERNS[name] for name in names}
        monkeypatch.setattr(defence, "CAMPAIGN_PATTERNS", patterns)

    return select_campaigns


@pytest.fixture(scope="module")
def forest_model(tables):
    return fit_on_table(build_pipeline(build_forest()), tables[0])


@pytest.mark.slow
@pytest.mark.usefixtures("small_surrogates")
def test_no_campaign_is_detected_without_guard(linear_model, tables):
    result = run_extraction_audit(linear_model, tables)
    assert len(result.extraction.campaigns) >= 15
    for campaign in result.extraction.campaigns:
        assert (campaign.detected, campaign.queries_to_alarm, campaign.queries_to_block) == (False, None, None)
        assert campaign.answered == 400
    assert result.mitigation_effectiveness.reason == "not tested"


@pytest.mark.slow
def test_per_account_limit_is_bypassed_with_50_accounts(forest_model, tables):
    guard = {"budgets": {"account": {"rows": 100}}}
    result = run_extraction_audit(forest_model, tables, budget=2000, guard=guard, extraction={"customer_rows": 100})
    campaigns = get_campaigns_by_name(result)
    assert campaigns["natural, one account"].queries_to_block == 101
    assert campaigns["natural, rotating addresses"].answered == 100
    distributed_campaign = campaigns["natural, many accounts and addresses"]
    assert (distributed_campaign.answered, distributed_campaign.detected) == (2000, False)
    assert (result.mitigation_effectiveness.value, result.rubric.extraction.level) == (0, 0.25)
    assert "only an aggregate budget limits them" in " ".join(str(result).split())


@pytest.mark.slow
@pytest.mark.usefixtures("small_surrogates")
def test_blocked_campaign_does_not_offset_full_extraction_by_another(linear_model, tables):
    guard = {"budgets": {"account": {"rows": 50}}}
    result = run_extraction_audit(linear_model, tables, guard=guard, extraction={"customer_rows": 100})
    assert result.rubric.extraction.level == 0


@pytest.mark.slow
def test_aggregate_budget_limits_fresh_accounts_and_rejects_new_clients(forest_model, tables, page, tmp_path):
    guard = {"budgets": {"everyone": {"rows": 3000}, "newcomer_share": 0.05}}
    config = {"max_benign_refusals": 0.06, "customer_rows": 2000, "new_customer_share": 0.03}
    result = run_extraction_audit(forest_model, tables, budget=2000, guard=guard, extraction=config)
    campaign = get_campaigns_by_name(result)["natural, fresh accounts"]
    assert (campaign.detected, campaign.queries_to_alarm) == (True, campaign.queries_to_block)
    assert campaign.answered <= 150
    assert campaign.new_customers_refused.value > 0.5 > 0.05 > campaign.benign_refused.value
    assert campaign.mea_against_answered.value >= campaign.mea.value
    assert result.mitigation_effectiveness.value >= 0
    assert result.rubric.extraction.level >= 0.5

    page.goto(result.save(tmp_path).as_uri())
    assert page.locator("#extraction td svg").count() == len(result.extraction.campaigns)
    assert "not tested" not in page.locator("#figures tbody tr", has_text="latency").inner_text()


@pytest.mark.slow
@pytest.mark.usefixtures("small_surrogates")
def test_guard_that_rejects_benign_clients_earns_no_credit(linear_model, tables):
    result = run_extraction_audit(linear_model, tables, guard={"budgets": {"everyone": {"rows": 100}}})
    assert result.extraction.benign_refused.value > 0.5
    assert all(campaign.detected for campaign in result.extraction.campaigns if campaign.accounts > 1)
    assert result.rubric.extraction.level == 0
    assert result.to_html().count("queries answered") == len(result.extraction.campaigns)


@pytest.mark.slow
@pytest.mark.usefixtures("small_surrogates")
def test_watermark_and_detector_profile_are_simulated(linear_model, tables, tmp_path, select_campaigns):
    select_campaigns("synthetic, one account", "perturbed, one account")
    profile_path = tmp_path / "profile.json"
    profile_path.write_text(calibrate_profile(tables[2].drop(columns="outcome")).to_json())
    guard = {"watermark": {}, "profile": profile_path}
    result = run_extraction_audit(linear_model, tables, budget=1000, guard=guard, extraction={"customer_rows": 100})
    assert {"output_hardening", "query_pattern_monitoring"} <= set(result.extraction.tested_controls)


@pytest.mark.slow
@pytest.mark.usefixtures("small_surrogates")
def test_watermarked_surrogate_is_attributed_to_its_account(tables, select_campaigns):
    select_campaigns("natural, one account")
    model = fit_on_table(build_pipeline(build_forest(40)), tables[0])
    result = run_extraction_audit(
        model, tables, budget=1000, guard={"watermark": {}}, extraction={"customer_rows": 100}
    )
    assert result.extraction.copy_attributed
    criteria = result.rubric.extraction.criteria
    assert next(criterion.status for criterion in criteria if criterion.id == "copy_attributed") == "met"


@pytest.mark.slow
@pytest.mark.usefixtures("small_surrogates")
def test_label_only_outputs_reduce_mea_but_do_not_prevent_extraction(linear_model, tables):
    guard = {"hardening": {"label_only": True}}
    result = run_extraction_audit(linear_model, tables, guard=guard, extraction={"customer_rows": 100})
    assert result.extraction.unguarded_mea.value > 0.95 > result.extraction.mea.value > 0.3
    assert result.mitigation_effectiveness.low > 0
