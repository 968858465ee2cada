"""Floors on the strength of default audits, on real data at full size."""

import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from support import build_forest, build_pipeline, fit_on_table, get_diagnostic, read_public_table, run_audit

pytestmark = pytest.mark.slow


def audit_public_table(name, label, split_size, model, seed=0, **settings):
    table = read_public_table(name, seed)
    members, rest = table[:split_size], table[2 * split_size :]
    population = rest if len(rest) > 1000 else None
    model = fit_on_table(model, members, label)
    return run_audit(model, members, table[split_size : 2 * split_size], population=population, **settings)


def test_adult_forest_meets_attack_strength_floors():
    settings = {"sensitive": "marital_status", "only": "membership,attribute"}
    result = audit_public_table("adult", "income", 10_000, build_pipeline(build_forest(100)), **settings)
    assert result.membership.auc.value >= 0.86
    assert result.membership.tpr_at_1pct_fpr.value >= 0.26
    assert result.membership.tpr_at_0_1pct_fpr.value >= 0.10
    assert result.attribute["marital_status"].advantage.value >= 0.15
    assert all(check.passed for check in result.self_checks)
    assert result.rubric.inference.level == 0


def test_adult_booster_meets_attack_strength_floors():
    result = audit_public_table(
        "adult", "income", 10_000, build_pipeline(HistGradientBoostingClassifier(random_state=0))
    )
    assert result.membership.auc.value >= 0.61
    assert result.extraction.surrogate_agreement.value >= 0.96


@pytest.mark.usefixtures("small_surrogates")
def test_adult_logistic_regression_is_private_but_extractable():
    result = audit_public_table(
        "adult", "income", 10_000, build_pipeline(LogisticRegression(max_iter=1000)), sensitive="sex"
    )
    assert result.extraction.mea.value >= 0.95
    assert (result.rubric.inference.level, result.rubric.score) == (0.75, 0)


@pytest.mark.parametrize(
    ("name", "label", "split_size", "model", "floor"),
    [
        ("location30", "label", 2500, MLPClassifier((128,), max_iter=60, random_state=0), 0.95),
        (
            "california_housing",
            "median_house_value",
            5000,
            build_pipeline(RandomForestRegressor(30, random_state=0)),
            0.87,
        ),
        ("german_credit", "credit_risk", 500, build_pipeline(build_forest(100)), 0.95),
    ],
    ids=["network", "regressor", "small"],
)
def test_other_models_meet_auc_floor(name, label, split_size, model, floor):
    assert (
        audit_public_table(
            name, label, split_size, model, only="membership", membership={"references": 8}
        ).membership.auc.value
        >= floor
    )


def test_temporal_split_fails_shift_diagnostic():
    result = audit_public_table(
        "bank_marketing", "y", 3000, build_pipeline(build_forest()), seed=None, only="membership"
    )
    assert not get_diagnostic(result, "shift").passed


def test_frequent_duplicate_row_is_excluded():
    result = audit_public_table("mammography", "calcification", 5000, build_forest(), only="membership")
    assert not get_diagnostic(result, "overlap").passed
    assert result.membership.members < 3700


@pytest.mark.usefixtures("small_surrogates")
def test_text_classifier_meets_attack_strength_floors():
    table = read_public_table("sms_spam")
    model = make_pipeline(TfidfVectorizer(), LogisticRegression(alpha=0.01)).fit(
        table["text"][:2000], table["label"][:2000]
    )
    result = run_audit(model, table[:2000], table[2000:], budget=500)
    assert result.membership.auc.low > 0.6
    assert result.extraction.surrogate_agreement.value > 0.97
