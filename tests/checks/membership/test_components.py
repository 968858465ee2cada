"""Evidence beyond a record's own prediction: other outputs, augmented copies, a temperature and students."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import torch
from model_support import load_audit_inputs
from scipy.special import log_expit
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import MultiOutputClassifier
from support import build_forest, get_diagnostic, run_membership_audit
from tiny_networks import build_mlp, train_network
from torch import nn

from modelassay.auditing.caching import compute_inputs_digest
from modelassay.auditing.config import AuditConfig
from modelassay.checks.membership.fidelity import has_similar_ranking
from modelassay.checks.membership.reference_attacks import compare_target
from modelassay.checks.membership.statistics import AttackStatistics
from modelassay.checks.membership.tuning import tune_statistics
from modelassay.data.splits import split_records
from modelassay.stats.roc import Roc

FOUR_REFERENCES = {"references": 4}


@pytest.fixture(scope="module")
def multi_label_splits():
    """Three splits whose first label is easy to learn, and whose other three a forest can only memorize."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(750, 6))
    Y = np.column_stack([X[:, 0] > 0, X[:, 1:4] + 2 * rng.normal(size=(750, 3)) > 0]).astype(int)
    return [(X[index::3], Y[index::3]) for index in range(3)]


def test_joint_audit_finds_the_leak_of_every_output(multi_label_splits):
    members, non_members, _ = multi_label_splits
    model = build_forest(10, min_samples_leaf=3).fit(*members)
    joint, single = (
        run_membership_audit(model, members, non_members, membership=FOUR_REFERENCES, model_output=output)
        for output in (None, 0)
    )
    assert joint.membership.auc.value > max(0.85, single.membership.auc.value + 0.1)


@pytest.mark.slow
def test_joint_audit_finds_nothing_in_an_unrelated_model(multi_label_splits):
    members, non_members, others = multi_label_splits
    model = build_forest(10, min_samples_leaf=3).fit(*others)
    auc = run_membership_audit(model, members, non_members, membership=FOUR_REFERENCES).membership.auc
    assert auc.low < 0.5 < auc.high


@pytest.mark.slow
@pytest.mark.usefixtures("simple_proxies")
def test_proxies_of_one_output_are_insufficient_evidence(multi_label_splits):
    members, non_members, _ = multi_label_splits
    model = build_forest(10, min_samples_leaf=40).fit(*members)
    result = run_membership_audit(lambda X: model.predict_proba(X), members, non_members, membership=FOUR_REFERENCES)
    assert get_diagnostic(result, "other outputs").understates
    assert result.rubric.inference.level <= 0.5


@pytest.mark.parametrize(("offset", "difficulty", "class_bias"), [(12, 4, 0), (-3, 0, 1), (-3, 0, 0)])
def test_statistics_are_tuned_only_if_saturated_or_biased(offset, difficulty, class_bias):
    rng = np.random.default_rng(0)
    halves = rng.random((3, 4000)) < 0.5
    masks = np.vstack([halves[0], halves[1], ~halves[1], halves[2], ~halves[2]])
    labels = rng.integers(10, size=4000)
    log_odds = offset + rng.normal(0, difficulty, 4000) + masks + rng.normal(0, 0.7, masks.shape)
    log_odds += rng.normal(0, class_bias, (5, 10))[:, labels]
    statistics = AttackStatistics(
        statistic=log_odds,
        log_likelihood=log_expit(log_odds),
        squared_error=log_odds,
        utility=masks,
        confidence=log_odds,
    )
    tuned = tune_statistics(statistics, masks[1:], labels)
    before, after = (
        Roc(compare_target(item, masks[1:]).compute_base_scores(), masks[0]).compute_auc()
        for item in (statistics, tuned)
    )
    assert after > before + 0.03 if difficulty or class_bias else tuned is statistics


@pytest.mark.slow
def test_augmented_copies_strengthen_the_attack():
    rng = np.random.default_rng(0)
    images = rng.normal(size=(800, 1, 8, 8)).astype(np.float32)
    labels = (images.mean(axis=(1, 2, 3)) * 8 + 2 * rng.normal(size=800) > 0).astype(int)

    def train_with_flips(X, y):
        X, y = torch.as_tensor(X), torch.as_tensor(y)
        network = nn.Sequential(nn.Flatten(), nn.Linear(64, 16), nn.ReLU(), nn.Linear(16, 2))
        recipe = {"epochs": 8, "learning_rate": 0.01}
        return train_network(network, torch.cat([X, X.flip(-1)]), y.repeat(2), recipe=recipe)

    torch.manual_seed(0)
    members, non_members = (images[:400], labels[:400]), (images[400:], labels[400:])
    model = train_with_flips(*members)
    plain, augmented = (
        run_membership_audit(model, members, non_members, recipe={"train": train_with_flips, "augmentation": names})
        for names in ([], ["flip"])
    )
    assert augmented.membership.auc.value > plain.membership.auc.value + 0.02


@pytest.mark.parametrize("is_trained_on_members", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_students_are_distilled_from_a_network_with_many_classes(is_trained_on_members):
    X, y = make_classification(1200, 20, n_informative=10, n_classes=10, n_clusters_per_class=1, random_state=0)
    splits = [(X[index::3].astype(np.float32), y[index::3]) for index in range(3)]
    recipe = {"epochs": 20, "learning_rate": 0.01}
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(20, 64), nn.ReLU(), nn.Linear(64, 10))
    train_network(network, *splits[0 if is_trained_on_members else 2], recipe=recipe)
    membership = FOUR_REFERENCES if is_trained_on_members else {"references": 2, "distillation": True}
    auc = (
        run_membership_audit(network, *splits[:2], recipe=recipe, membership=membership)
        .membership.attacks["supervised"]
        .auc
    )
    assert auc.low > 0.7 if is_trained_on_members else auc.low < 0.5 < auc.high


@pytest.mark.parametrize(("shared_deviation", "expected"), [(1, True), (0, False)])
def test_calibration_requires_references_that_rank_like_the_target(shared_deviation, expected):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=500)
    values = 5 * labels + rng.normal(0, shared_deviation, 500) + rng.normal(size=(5, 500))
    statistics = AttackStatistics(statistic=values, log_likelihood=values, squared_error=values, utility=values)
    assert has_similar_ranking(statistics, labels) == expected


def test_rare_class_of_a_secondary_output_is_a_slice():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 6))
    Y = np.column_stack([X[:, 0] > 0, rng.random(1200) < 0.08]).astype(int)
    model = MultiOutputClassifier(build_forest(8, min_samples_leaf=30)).fit(X[:600], Y[:600])
    tables = [(X[rows], pd.DataFrame(Y[rows], columns=["common", "rare"])) for rows in (slice(600), slice(600, None))]
    worst_slice = run_membership_audit(model, *tables, membership=FOUR_REFERENCES).membership.worst_slice
    assert (worst_slice.name, worst_slice.exposure) == ("class 1 (rare)", "confirmed")


def test_cache_key_covers_secondary_outputs(multi_label_splits):
    members, non_members, others = multi_label_splits
    model, digests = MultiOutputClassifier(build_forest(2)).fit(*members), []
    for _ in range(2):
        inputs = load_audit_inputs(model, members, non_members)
        splits = split_records(inputs.members, inputs.non_members, None, None, 0)
        digests.append(compute_inputs_digest(inputs.target, splits, AuditConfig()))
        index = (inputs.members.spec.output_index + 1) % 4
        model.estimators_[index] = build_forest(2).fit(others[0], others[1][:, index])
    assert digests[0] != digests[1]


@pytest.mark.slow
def test_resplit_of_a_fine_tuned_network_fails_the_base_model_diagnostic():
    X, y = make_classification(200, 20, random_state=0)
    recipe = {"epochs": 1, "learning_rate": 1e-5}
    torch.manual_seed(0)
    base_model = train_network(build_mlp(2), X.astype(np.float32), y)
    model = train_network(deepcopy(base_model), X.astype(np.float32), y, recipe=recipe)
    result = run_membership_audit(model, (X, y), recipe={**recipe, "start": base_model})
    assert get_diagnostic(result, "base model").understates


def test_trainer_that_differs_only_in_a_secondary_output_fails_the_fidelity_test(multi_label_splits):
    members, non_members, _ = multi_label_splits
    model = MultiOutputClassifier(LogisticRegression()).fit(*members)
    model.estimators_[3] = build_forest(5).fit(members[0], members[1][:, 3])
    result = run_membership_audit(model, members, non_members, membership=FOUR_REFERENCES)
    assert "in another output" in get_diagnostic(result, "references").message
    assert get_diagnostic(result, "references").understates
