"""Saved predictions in place of a model."""

import numpy as np
import pandas as pd
import pytest
from model_support import load_audit_inputs, predict_members
from sklearn.ensemble import ExtraTreesClassifier
from support import get_diagnostic, run_audit, run_membership_audit

from modelassay import InputError

SETTINGS = {"label": "outcome", "membership": {"references": 4}}


@pytest.fixture(scope="module")
def tables(leaky):
    """The members and the non-members, with the probabilities in the columns `yes` and `no`."""

    def add_predictions(table):
        no, yes = leaky.model.predict_proba(table.drop(columns="outcome")).T
        return table.assign(yes=yes, no=no)

    return add_predictions(leaky.members), add_predictions(leaky.non_members)


def test_one_score_column_and_one_for_each_class_give_the_same_scores(tables):
    members, expected = tables[0], tables[0][["no", "yes"]].to_numpy()
    assert predict_members(None, members, predictions=["yes", "no"], **SETTINGS) == pytest.approx(expected)
    assert predict_members(None, members.drop(columns="no"), predictions="yes", **SETTINGS) == pytest.approx(expected)


@pytest.mark.slow
def test_one_score_column_and_one_for_each_class_give_the_same_metrics(tables):
    two_columns = run_audit(None, *tables, predictions=["yes", "no"], **SETTINGS)
    one_column = run_audit(None, *(table.drop(columns="no") for table in tables), predictions="yes", **SETTINGS)
    assert two_columns.conditions.checks == ("membership",)
    assert two_columns.membership.auc.low > 0.75
    assert one_column.membership.auc.value == pytest.approx(two_columns.membership.auc.value, abs=0.01)


def test_check_with_new_queries_and_missing_prediction_are_rejected(tables):
    members, non_members = tables
    with pytest.raises(InputError, match="no new queries"):
        run_audit(None, members, non_members, predictions="yes", only="extraction")
    with pytest.raises(InputError, match="Row 1 of non-members has no prediction"):
        run_audit(None, members, non_members.assign(no=np.nan), predictions=["yes", "no"], **SETTINGS)


@pytest.fixture(scope="module")
def interpolated_tables(splits):
    """The members, whose `score` is always 0 or 1, and the non-members."""
    pairs = [(X, (y > 0).astype(int)) for X, y in splits[:2]]
    model = ExtraTreesClassifier(20, random_state=0).fit(*pairs[0])
    return [pd.DataFrame(X).assign(y=y, score=model.predict_proba(X)[:, 1]) for X, y in pairs]


def test_scores_of_0_or_1_on_every_member_are_not_taken_for_labels(interpolated_tables):
    inputs = load_audit_inputs(None, *interpolated_tables, label="y", predictions="score")
    assert inputs.target.output_type == "probabilities"


@pytest.mark.slow
def test_scores_of_0_or_1_on_every_member_reveal_the_members(interpolated_tables):
    assert run_membership_audit(None, *interpolated_tables, label="y", predictions="score").membership.auc.low > 0.95


def test_score_column_together_with_a_label_column_is_rejected(interpolated_tables):
    tables = (table.assign(predicted=table["score"].round()) for table in interpolated_tables)
    with pytest.raises(InputError, match="give only the score"):
        run_membership_audit(None, *tables, label="y", predictions=["score", "predicted"])


def generate_scores(seed, *, confidence):
    """A label and a score with few distinct values, which is closer to the label with a higher `confidence`."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=200)
    scores = 0.5 + (labels - 0.5) * confidence + rng.normal(0, 0.2, 200)
    return pd.DataFrame({"y": labels, "score": scores.clip(0, 1).round(1)})


@pytest.mark.parametrize(("member_confidence", "has_leak"), [(0.9, True), (0.3, False)])
def test_equal_scores_without_features_are_distinct_records(member_confidence, has_leak):
    members, non_members = generate_scores(0, confidence=member_confidence), generate_scores(1, confidence=0.3)
    result = run_membership_audit(None, members, non_members, label="y", predictions="score")
    assert (result.membership.auc.low > 0.5) == has_leak
    assert get_diagnostic(result, "overlap").message == "No record is both a member and a non-member."
    # No reference model can be trained, so a low AUC is not evidence of safety.
    assert any(diagnostic.understates and not diagnostic.passed for diagnostic in result.self_checks)


def test_same_table_without_features_is_rejected_as_both_splits():
    table = generate_scores(0, confidence=0.9)
    with pytest.raises(InputError, match="the same records"):
        run_membership_audit(None, table, table, label="y", predictions="score")
