"""A prediction function as the model."""

import numpy as np
import pandas as pd
import pytest
from model_support import load_audit_inputs, predict_members
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from support import build_forest, get_results, run_membership_audit

from modelassay import InputError


@pytest.fixture(scope="module")
def unrelated_forest(splits):
    return build_forest(30).fit(*splits[2])


@pytest.mark.slow
def test_proxy_reference_models_detect_a_leak_and_none_in_an_unrelated_model(leaky_forest, unrelated_forest, splits):
    result = run_membership_audit(leaky_forest.predict_proba, *splits[:2])
    assert result.membership.auc.low > 0.9
    assert result.membership.stand_in == "forest"
    assert "a proxy of the forest family" in result.to_html()
    auc = run_membership_audit(unrelated_forest.predict_proba, *splits[:2]).membership.auc
    assert auc.low < 0.5 < auc.high


@pytest.mark.slow
def test_proxy_family_matches_the_model(splits):
    model = LogisticRegression().fit(*splits[0])
    assert run_membership_audit(model.predict_proba, *splits[:2]).membership.stand_in == "linear"


@pytest.mark.slow
def test_label_only_attack_detects_a_leak_and_none_in_an_unrelated_model(leaky_forest, unrelated_forest, splits):
    attacks = run_membership_audit(leaky_forest.predict, *splits[:2]).membership.attacks
    assert attacks["label_only"].methodology == "label-only"
    assert attacks["label_only"].auc.low > attacks["loss"].auc.value > 0.6
    auc = run_membership_audit(unrelated_forest.predict, *splits[:2]).membership.attacks["label_only"].auc
    assert auc.low < 0.5 < auc.high


def test_classes_declares_the_order_of_the_score_columns(leaky_forest, splits):
    inputs = load_audit_inputs(lambda X: leaky_forest.predict_proba(X)[:, ::-1], splits[0], classes=[2, 1, 0])
    assert (inputs.target.predict_labels(inputs.members) == inputs.members.labels).mean() > 0.99


@pytest.mark.slow
@pytest.mark.parametrize("check_name", ["membership", "extraction"])
@pytest.mark.usefixtures("small_surrogates", "simple_proxies")
def test_reversed_score_columns_are_rejected_unless_classes_declares_their_order(check_name, leaky):
    def predict_reversed(rows):
        return leaky.model.predict_proba(rows)[:, ::-1]

    arguments = predict_reversed, leaky.members, leaky.non_members
    settings = {"label": "outcome", "only": check_name, "budget": 50}
    with pytest.raises(InputError, match="does not fit the members"):
        run_membership_audit(*arguments, **settings)
    assert get_results(run_membership_audit(*arguments, classes=["yes", "no"], **settings))


@pytest.fixture(scope="module")
def interpolating_case(splits):
    """A function whose score is 0 or 1 on every member, with its members and non-members."""
    members, non_members = ((X, (y > 0).astype(int)) for X, y in splits[:2])
    model = ExtraTreesClassifier(20, random_state=0).fit(*members)
    return (lambda X: model.predict_proba(X)[:, 1]), members, non_members


def test_scores_of_0_or_1_on_every_member_are_not_taken_for_labels(interpolating_case):
    assert load_audit_inputs(*interpolating_case).target.output_type == "probabilities"


@pytest.mark.slow
@pytest.mark.usefixtures("simple_proxies")
def test_scores_of_0_or_1_on_every_member_reveal_the_members(interpolating_case):
    assert run_membership_audit(*interpolating_case).membership.auc.low > 0.95


def test_interpolating_regressor_of_integer_labels_is_not_taken_for_a_classifier(splits):
    assert predict_members(ExtraTreesRegressor(3, random_state=0).fit(*splits[0]).predict, splits[0]).ndim == 1


def test_predicted_labels_may_be_class_indices(splits, leaky_forest):
    X, y = splits[0]
    assert predict_members(leaky_forest.predict, (X, y + 1)).argmax(axis=1).tolist() == leaky_forest.predict(X).tolist()


def test_function_of_texts_receives_a_single_column_as_texts():
    messages = [f"word{index} thing{index % 7}" for index in range(60)]
    table = pd.DataFrame({"message": messages, "spam": np.arange(60) % 2})
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(messages, table["spam"])
    assert predict_members(model.predict_proba, table, label="spam") == pytest.approx(model.predict_proba(messages))
