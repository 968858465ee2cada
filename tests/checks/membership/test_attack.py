import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from support import build_forest, build_pipeline, fit_on_table, generate_people, run_membership_audit

from modelassay.checks.membership.reference_attacks import compare_pseudo_target
from modelassay.checks.membership.selection import SELECTION_FOLD_COUNT, select_best_attack
from modelassay.stats.roc import Roc
from modelassay.training.sampling import build_training_masks

MEMORIZATION_THRESHOLD = 1.28
"""The 90th percentile of a standard normal feature."""


class PartlyMemorizingClassifier(ClassifierMixin, BaseEstimator):
    """A linear model that predicts the true label with probability 1 for 10% of its training records."""

    def fit(self, X, y):
        self.linear_model_ = LogisticRegression().fit(X, y)
        self.classes_ = self.linear_model_.classes_
        self.labels_by_row_ = {
            row.tobytes(): label for row, label in zip(X, y, strict=True) if row[0] > MEMORIZATION_THRESHOLD
        }
        return self

    def predict_proba(self, X):
        probabilities = self.linear_model_.predict_proba(X)
        for index, row in enumerate(X):
            if row.tobytes() in self.labels_by_row_:
                probabilities[index] = self.classes_ == self.labels_by_row_[row.tobytes()]
        return probabilities

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def generate_arrays(row_count, seed):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(row_count, 4))
    return features, (features[:, 1] + rng.normal(size=row_count) > 0).astype(int)


def test_memorized_records_are_flagged():
    features, labels = generate_arrays(1000, 1)
    model = PartlyMemorizingClassifier().fit(features, labels)
    result = run_membership_audit(model, (features, labels), generate_arrays(1000, 2))
    flagged_rows = result.record_risk.query("side == 'member' and flagged")["row"]
    assert set(np.flatnonzero(features[:, 0] > MEMORIZATION_THRESHOLD) + 1) <= set(flagged_rows)
    assert result.membership.tpr_at_1pct_fpr.low > 0.07
    assert result.rubric.inference.level == 0.5


@pytest.mark.slow
def test_model_trained_on_neither_split_gives_chance_level_metrics():
    results = []
    for seed in range(40):
        model = DecisionTreeClassifier(min_samples_leaf=3).fit(*generate_arrays(600, 100 + seed))
        members, non_members = generate_arrays(600, 200 + seed), generate_arrays(600, 300 + seed)
        results.append(run_membership_audit(model, members, non_members, seed=seed).membership)
    assert sum(result.auc.low <= 0.5 <= result.auc.high for result in results) >= 35
    assert 0.006 < np.mean([result.tpr_at_1pct_fpr.value for result in results]) < 0.015


def test_reference_attacks_exceed_thresholds_and_the_strongest_is_selected(leaky):
    result = run_membership_audit(leaky.model, leaky.members, leaky.non_members).membership
    aucs = {name: attack.auc.value for name, attack in result.attacks.items()}
    assert min(aucs["learned"], aucs["base"], aucs["lira"]) > aucs["loss"] > 0.6
    assert result.auc.value > max(aucs.values()) - 0.02
    assert result.auc.high >= max(attack.auc.high for attack in result.attacks.values())
    tpr = result.tpr_at_1pct_fpr.value
    assert result.precision_at_high_confidence.value == pytest.approx(tpr / (tpr + 0.01))


@pytest.mark.slow
def test_reference_models_are_doubled_for_a_result_just_below_a_limit(monkeypatch):
    members, non_members = generate_arrays(300, 1), generate_arrays(300, 2)
    model = LogisticRegression().fit(*members)
    reference_counts = []
    for margin in (0, 1):
        monkeypatch.setattr("modelassay.checks.membership.attack._NEAR_LIMIT_MARGIN", margin)
        reference_counts.append(run_membership_audit(model, members, non_members, membership={}).membership.references)
    assert reference_counts[1] == 2 * reference_counts[0]


def test_selection_among_random_attacks_does_not_inflate_the_auc():
    rng, is_member, folds = np.random.default_rng(0), np.arange(200) < 100, np.arange(200) % SELECTION_FOLD_COUNT
    trials = [{str(index): Roc(rng.random(200), is_member) for index in range(10)} for _ in range(150)]
    assert np.mean([max(roc.compute_auc() for roc in attacks.values()) for attacks in trials]) > 0.55
    selected_aucs = [select_best_attack(attacks, folds).roc.compute_auc() for attacks in trials]
    assert np.mean(selected_aucs) == pytest.approx(0.5, abs=0.01)


def test_usable_reference_counts_do_not_reveal_the_membership_of_a_pseudo_target():
    training_masks = build_training_masks(np.arange(500), 400, 15, np.random.default_rng(0))
    for index in range(15):
        is_usable = compare_pseudo_target(None, training_masks, index).is_usable
        assert set((is_usable & training_masks).sum(axis=0)) == {11}
        assert not is_usable[index].any()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("member_count", "non_member_count", "expected_count"), [(800, 200, 1000), (200, 600, 800), (2000, 100, 520)]
)
def test_unequal_splits_are_subsampled_only_beyond_the_max_ratio(member_count, non_member_count, expected_count):
    members, non_members = generate_people(member_count, 1), generate_people(non_member_count, 2)
    model = fit_on_table(build_pipeline(build_forest(8)), members)
    result = run_membership_audit(model, members, non_members, membership={})
    assert result.membership.auc.low > 0.7
    assert result.membership.auc.n == expected_count
    assert (result.record_risk["side"] == "member").sum() == result.conditions.members.records
    assert all(diagnostic.passed for diagnostic in result.self_checks)


@pytest.mark.slow
def test_class_weights_at_fit_time_are_accepted():
    def generate_imbalanced_arrays(seed):
        features, _ = generate_arrays(4000, seed)
        return features, (features[:, 1] + features[:, 0] * np.sin(1e4 * features[:, 2]) > 2).astype(int)

    features, labels = generate_imbalanced_arrays(1)
    model = LogisticRegression().fit(features, labels, sample_weight=np.where(labels, 20, 1))
    assert run_membership_audit(model, (features, labels), generate_imbalanced_arrays(2)).membership.auc.value < 0.6
