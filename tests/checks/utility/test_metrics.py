from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics
from soundness_support import audit_membership, build_booster, fit_model, generate_table

from modelassay import InputError
from modelassay.checks.utility.metrics import compute_utility_values

SKLEARN_METRICS = {
    "accuracy": lambda y, scores: metrics.accuracy_score(y, scores.argmax(1)),
    "balanced_accuracy": lambda y, scores: metrics.balanced_accuracy_score(y, scores.argmax(1)),
    "f1": lambda y, scores: metrics.f1_score(y, scores.argmax(1)),
    "roc_auc": lambda y, scores: metrics.roc_auc_score(y, scores[:, 1]),
    "average_precision": lambda y, scores: metrics.average_precision_score(y, scores[:, 1]),
}


def generate_scores(seed, record_count=400):
    """Return imbalanced binary labels, and probabilities with many ties."""
    rng = np.random.default_rng(seed)
    labels = (rng.random(record_count) < 0.2).astype(int)
    return labels, softmax((np.eye(2)[labels] + rng.normal(size=(record_count, 2))).round(1), axis=1).round(6)


def compute_values(metric, labels, scores):
    target = SimpleNamespace(predict_scores=lambda _: scores, predict_labels=lambda _: scores.argmax(1))
    records = SimpleNamespace(labels=labels, spec=SimpleNamespace(classes=(0, 1)))
    return compute_utility_values(metric, target, records)


@given(metric=st.sampled_from(list(SKLEARN_METRICS)), seed=st.integers(0, 1000))
def test_mean_of_the_values_matches_scikit_learn(metric, seed):
    labels, scores = generate_scores(seed)
    assert compute_values(metric, labels, scores).mean() == pytest.approx(SKLEARN_METRICS[metric](labels, scores))


@pytest.mark.slow
@pytest.mark.parametrize("metric", SKLEARN_METRICS)
def test_standard_error_matches_the_variation_between_samples(metric):
    samples = [compute_values(metric, *generate_scores(seed)) for seed in range(400)]
    expected = np.std([values.mean() for values in samples])
    assert np.mean([values.std() / np.sqrt(len(values)) for values in samples]) == pytest.approx(expected, rel=0.12)


def test_metric_defaults_to_roc_auc_for_imbalanced_classes_and_must_suit_the_task():
    members, non_members = (generate_table(400, seed, offset=-2) for seed in (1, 2))
    model = fit_model(build_booster(), members)
    assert audit_membership(model, members, non_members).utility.metric == "roc_auc"
    result = audit_membership(model, members, non_members, metric="Balanced Accuracy")
    assert result.utility.metric == "balanced_accuracy"
    with pytest.raises(InputError, match="does not suit a classifier"):
        audit_membership(model, members, non_members, metric="r2")
