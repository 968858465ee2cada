import hashlib

import joblib
import pytest
import xgboost
from sklearn.linear_model import LogisticRegression
from soundness_support import audit_membership, build_booster, fit_model, generate_table
from support import run_audit

MEMBERS, NON_MEMBERS = generate_table(600, 1), generate_table(600, 2)


@pytest.mark.parametrize("file_name", ["model.joblib", "model.txt", "model.json", "model.ubj"])
@pytest.mark.parametrize("is_audited_model", [True, False])
def test_allowlist_does_not_apply_to_audited_model(file_name, is_audited_model, tmp_path):
    def train_model(table):
        is_xgboost = file_name.endswith(("json", "ubj"))
        return fit_model(xgboost.XGBClassifier(n_estimators=20, n_jobs=1) if is_xgboost else build_booster(), table)

    model, path = train_model(MEMBERS), tmp_path / file_name
    shipped_model = model if is_audited_model else train_model(NON_MEMBERS)
    if file_name.endswith("joblib"):
        joblib.dump(shipped_model, path)
    else:
        getattr(shipped_model, "booster_", shipped_model).save_model(path)
    allowlist = {hashlib.sha256(path.read_bytes()).hexdigest(): "Public"}
    result = run_audit(model, MEMBERS, NON_MEMBERS, only="artifacts", artifacts=[path], allowed_models=allowlist)
    assert result.artifacts.verdict == ("recoverable" if is_audited_model else "clean")


@pytest.fixture(scope="module")
def inference_report():
    return audit_membership(fit_model(LogisticRegression(), MEMBERS), MEMBERS, NON_MEMBERS)


def test_summary_leads_with_tested_dimension(inference_report):
    assert str(inference_report).startswith("Pr-2 inference level 0.75")


@pytest.mark.slow
def test_html_summary_shows_tested_level_and_declarations(inference_report, page):
    page.set_content(inference_report.to_html())
    assert page.locator("#summary .score").inner_text() == "0.75"
    assert "Generated data" in page.locator("#declarations").inner_text()


def test_criterion_ids_are_unique_and_not_empty(inference_report):
    for rubric_level in (inference_report.rubric.inference, inference_report.rubric.extraction):
        assert len({criterion.id for criterion in rubric_level.criteria} - {""}) == len(rubric_level.criteria)
