import lightgbm
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.class_weight import compute_sample_weight
from soundness_support import (
    audit_membership,
    build_booster,
    build_irreproducible_function,
    find_diagnostic,
    fit_model,
    generate_table,
    get_features,
    get_inference_level,
)
from support import build_forest, build_pipeline, fit_on_table, run_membership_audit

from modelassay import InputError

MEMBERS, NON_MEMBERS = generate_table(800, 1, offset=-1), generate_table(800, 2, offset=-1)
SAMPLE_WEIGHTS = np.where(MEMBERS["c"] > 0.5, 30.0, 1.0)


@pytest.mark.slow
def test_undeclared_balanced_weights_are_recovered():
    model = fit_model(build_booster(), MEMBERS, sample_weight=compute_sample_weight("balanced", MEMBERS["y"]))
    undeclared = audit_membership(model, MEMBERS, NON_MEMBERS)
    declared = audit_membership(model, MEMBERS, NON_MEMBERS, sample_weight="balanced")
    assert "balanced class weights" in undeclared.membership.trainer
    assert undeclared.membership.auc == declared.membership.auc
    assert find_diagnostic(undeclared, "trainer_fidelity").passed


@pytest.mark.slow
def test_sample_weights_give_insufficient_evidence_until_they_are_declared():
    model = fit_model(build_booster(num_leaves=6), MEMBERS, sample_weight=SAMPLE_WEIGHTS)
    undeclared = audit_membership(model, MEMBERS, NON_MEMBERS)
    assert get_inference_level(undeclared) == (0.5, "insufficient evidence")
    assert "--sample-weight" in find_diagnostic(undeclared, "trainer_fidelity").message
    by_column = audit_membership(model, MEMBERS.assign(w=SAMPLE_WEIGHTS), NON_MEMBERS, sample_weight="W")
    by_array = audit_membership(model, MEMBERS, NON_MEMBERS, sample_weight=SAMPLE_WEIGHTS)
    assert find_diagnostic(by_column, "trainer_fidelity").passed
    assert by_column.membership.auc == by_array.membership.auc


@pytest.mark.parametrize(
    ("estimator", "sample_weight", "expected_message"),
    [
        (KNeighborsClassifier(), "balanced", "takes no sample_weight"),
        (LogisticRegression(), "weight", "weight"),
        (LogisticRegression(), [1, 2], "800 numbers"),
        (LogisticRegression(), -SAMPLE_WEIGHTS, "negative in row 1"),
    ],
)
def test_invalid_sample_weight_is_rejected(estimator, sample_weight, expected_message):
    with pytest.raises(InputError, match=expected_message):
        audit_membership(fit_model(estimator, MEMBERS), MEMBERS, NON_MEMBERS, sample_weight=sample_weight)


@pytest.mark.slow
@pytest.mark.usefixtures("simple_proxies")
def test_high_fidelity_proxy_allows_a_high_level():
    result = audit_membership(fit_model(LogisticRegression(), MEMBERS).predict_proba, MEMBERS, NON_MEMBERS)
    assert (result.membership.stand_in, get_inference_level(result)) == ("linear", (0.75, "placed"))


@pytest.mark.slow
def test_black_box_that_no_proxy_reproduces_has_insufficient_evidence():
    assessor = {"inference": {"value": 0.7, "justification": "A"}}
    result = audit_membership(build_irreproducible_function(MEMBERS), MEMBERS, NON_MEMBERS, assessor=assessor)
    assert result.membership.auc.high < 0.6
    assert get_inference_level(result) == (0.5, "insufficient evidence")
    assert not result.rubric.inference.assessor.applied
    assert "--train" in find_diagnostic(result, "trainer_fidelity").message


@pytest.mark.slow
def test_booster_with_custom_objective_gets_a_booster_as_proxy():
    def compute_gradients(logits, dataset):
        probabilities = 1 / (1 + np.exp(-logits))
        return probabilities - dataset.get_label(), probabilities * (1 - probabilities)

    parameters = {"objective": compute_gradients, "num_leaves": 2, "verbose": -1, "num_threads": 1}
    model = lightgbm.train(parameters, lightgbm.Dataset(get_features(MEMBERS), MEMBERS["y"]), 60)
    result = audit_membership(model, MEMBERS, NON_MEMBERS)
    assert result.membership.stand_in in ("lightgbm", "xgboost", "gradient boosting")


@pytest.mark.slow
def test_hyperparameters_changed_after_the_fit_do_not_hide_the_leak(leaky):
    model = fit_on_table(build_pipeline(build_forest()), leaky.members).set_params(randomforestclassifier__max_depth=1)
    result = run_membership_audit(model, leaky.members, leaky.non_members).membership
    assert result.stand_in == "forest"
    assert result.auc.low > 0.75


@pytest.mark.slow
@pytest.mark.parametrize("passes_training_function", [False, True])
def test_early_stopped_unbalanced_booster_has_sufficient_fidelity(passes_training_function):
    members, non_members, validation_set = (generate_table(1000, seed, offset=-2.2) for seed in (1, 2, 3))

    def train_model(X, y):
        model = build_booster(is_unbalance=True, early_stopping_round=5)
        return model.fit(X, y, eval_set=[(get_features(validation_set), validation_set["y"])])

    model = train_model(get_features(members), members["y"])
    assert model.best_iteration_ < 10
    result = audit_membership(model, members, non_members, recipe=train_model if passes_training_function else None)
    assert find_diagnostic(result, "trainer_fidelity").passed
