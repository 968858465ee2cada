import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from soundness_support import audit_membership, fit_model, generate_table, get_inference_level
from support import build_forest, fit_on_table, generate_people, get_diagnostic, run_membership_audit

from modelassay import InputError


class NoisyLogisticRegression(LogisticRegression):
    """Adds noise to each fit's intercept, as differentially private training does."""

    def fit(self, X, y):
        super().fit(X, y).intercept_ += np.random.normal()  # noqa: NPY002
        return self


def generate_numeric_splits(row_count):
    return [generate_people(row_count, seed)[["age", "score", "outcome"]] for seed in (1, 2)]


@pytest.mark.parametrize(
    "build_non_members",
    [
        lambda members: members,
        lambda members: members.sample(frac=0.5, random_state=0),
        lambda members: pd.concat([members, generate_people(99, 5)]),
    ],
    ids=["identical", "subset", "superset"],
)
def test_members_passed_as_non_members_are_rejected(leaky, build_non_members):
    with pytest.raises(InputError, match="the same records"):
        run_membership_audit(leaky.model, leaky.members, build_non_members(leaky.members))


@pytest.mark.slow
def test_records_in_both_splits_are_counted_and_do_not_lower_the_auc(leaky):
    disjoint = run_membership_audit(leaky.model, leaky.members, leaky.non_members)
    overlapping = run_membership_audit(leaky.model, leaky.members, pd.concat([leaky.non_members, leaky.members[:200]]))
    assert "200 members and 200 non-members" in get_diagnostic(overlapping, "overlap").message
    assert overlapping.membership.auc.value > disjoint.membership.auc.value - 0.03


@pytest.mark.slow
def test_distribution_shift_is_reported(leaky):
    non_members = leaky.non_members.assign(income=leaky.non_members["income"] + 800)
    html = run_membership_audit(leaky.model, leaky.members, non_members).to_html()
    assert "confound that distribution shift with leakage" in html


@pytest.mark.slow
@pytest.mark.parametrize("estimator", [LogisticRegression(), NoisyLogisticRegression()], ids=["exact", "noisy"])
def test_shifted_intercept_is_accepted(estimator):
    members, non_members = generate_numeric_splits(2000)
    model = fit_on_table(estimator, members)
    model.intercept_ = fit_on_table(LogisticRegression(), members).intercept_ + 2
    assert run_membership_audit(model, members, non_members, membership={}).membership.auc.high < 0.56


@pytest.mark.slow
def test_wrong_members_give_insufficient_evidence(leaky):
    result = run_membership_audit(
        leaky.model, generate_people(2000, 7), generate_people(2000, 8), attribute={"none_because": "Generated data"}
    )
    assert result.membership.auc.high < 0.56
    assert not get_diagnostic(result, "expected leak").passed
    assert get_inference_level(result) == (0.5, "insufficient evidence")
    assert "may reveal much more" in str(result)


@pytest.mark.parametrize("check_name", ["membership", "attribute", pytest.param("extraction", marks=pytest.mark.slow)])
def test_swapped_splits_are_rejected_by_any_check(check_name):
    members, non_members = generate_numeric_splits(1000)
    model = fit_on_table(build_forest(), members)
    with pytest.raises(InputError, match="swapped"):
        run_membership_audit(model, non_members, members, only=check_name, sensitive="age")


@pytest.mark.parametrize("check_name", ["membership", "attribute", pytest.param("extraction", marks=pytest.mark.slow)])
def test_missing_feature_scaling_is_rejected_by_any_check(check_name):
    members, non_members = generate_numeric_splits(1000)
    model = fit_on_table(build_forest(), members.assign(age=members["age"] / 50))
    with pytest.raises(InputError, match="does not fit"):
        run_membership_audit(model, members, non_members, only=check_name, sensitive="age")


@pytest.mark.parametrize(
    "transform_scores",
    [lambda scores: scores[:, ::-1], lambda scores: np.full_like(scores, 0.5)],
    ids=["reversed", "constant"],
)
def test_black_box_without_skill_is_rejected(transform_scores):
    members, non_members = generate_table(300, 1), generate_table(300, 2)
    model = fit_model(LogisticRegression(), members)
    with pytest.raises(InputError, match="does not fit the members"):
        audit_membership(lambda rows: transform_scores(model.predict_proba(rows)), members, non_members)
