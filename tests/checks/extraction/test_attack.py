import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from speedups import shrink_surrogates
from support import build_pipeline, fit_on_table, generate_people, run_audit
from threat_support import run_extraction_audit


class HashClassifier(ClassifierMixin, BaseEstimator):
    """Predicts a hash whose key depends on the training set, so its predictions cannot be learned."""

    def fit(self, X, y):
        self.classes_, self.key_ = np.unique(y), 1e6 * np.abs(X).sum()
        return self

    def predict(self, X):
        return self.classes_[(np.abs(X).sum(axis=1) * self.key_).astype(np.int64) % 2]


def get_binary_labels(table):
    return table["outcome"]


def build_four_class_labels(table):
    return table["outcome"] + table["sex"].shift(fill_value="F")


def build_regression_labels(table):
    return table["score"] + 3 * (table["outcome"] == "yes")


def audit_estimator(estimator, build_labels=get_binary_labels, *, budget=200, **config):
    tables = [generate_people(size, seed).assign(outcome=build_labels) for seed, size in enumerate((500, 1500, 1200))]
    return run_extraction_audit(fit_on_table(estimator, tables[0]), tables, budget=budget, **config)


@pytest.mark.parametrize(
    ("estimator", "build_labels"),
    [
        pytest.param(build_pipeline(LogisticRegression()), get_binary_labels, id="two classes"),
        pytest.param(
            build_pipeline(LogisticRegression()), build_four_class_labels, id="four classes", marks=pytest.mark.slow
        ),
        pytest.param(
            FixedThresholdClassifier(build_pipeline(LogisticRegression()), threshold=0.8, pos_label="yes"),
            get_binary_labels,
            id="tuned threshold",
            marks=pytest.mark.slow,
        ),
        pytest.param(build_pipeline(LinearRegression()), build_regression_labels, id="regression"),
    ],
)
@pytest.mark.usefixtures("small_surrogates")
def test_linear_model_is_extracted(estimator, build_labels):
    result = audit_estimator(estimator, build_labels)
    assert result.extraction.mea.value >= 0.95
    assert (result.rubric.extraction.level, result.rubric.extraction.status) == (0, "placed")


@pytest.mark.slow
def test_unlearnable_predictions_give_no_advantage():
    mea = audit_estimator(build_pipeline(HashClassifier())).extraction.mea
    assert mea.low == 0
    assert mea.value < 0.08


@pytest.mark.slow
@pytest.mark.usefixtures("small_surrogates")
def test_curve_ends_at_reported_mea_which_matches_its_formula():
    estimator = build_pipeline(LogisticRegression())
    result = audit_estimator(estimator, budget=400, extraction={"baseline_labels": 50}).extraction
    assert [point.queries for point in result.curve] == [25, 50, 100, 200, 400]
    assert (result.curve[-1].mea, result.baseline_labels) == (result.mea, 50)
    surrogate, baseline = result.surrogate_agreement.value, result.baseline_agreement.value
    assert result.mea.value == pytest.approx((surrogate - baseline) / (1 - baseline))
    assert {attempt.strategy for attempt in result.attempts} == {"natural", "uncertainty", "boundary", "marginals"}


@pytest.fixture(scope="module")
@shrink_surrogates()
def unguarded_result(leaky):
    return run_audit(leaky.model, leaky.members, leaky.non_members, only="extraction", budget=50)


def test_attacker_records_are_disjoint_from_test_set(unguarded_result, leaky):
    assert unguarded_result.conditions.set_aside
    assert unguarded_result.conditions.attacker_records + unguarded_result.extraction.mea.n == len(leaky.non_members)
