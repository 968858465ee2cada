import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from support import build_forest, build_pipeline, fit_on_table, generate_people, run_audit

from modelassay import InputError

MEMBERS, NON_MEMBERS = generate_people(1500, 1), generate_people(1500, 2)


def fit_forest(table, tree_count=15):
    return fit_on_table(build_pipeline(build_forest(tree_count)), table)


def audit_attribute(model, members, non_members, column, **config):
    return run_audit(model, members, non_members, only="attribute", sensitive=column, **config).attribute[column]


def test_memorized_category_is_inferred_for_members_only():
    result = audit_attribute(fit_forest(MEMBERS, 40), MEMBERS, NON_MEMBERS, "region")
    assert result.advantage.low > 0.1
    assert result.control.advantage.low <= 0
    assert set(result.by_group) == {"NA", "EU", "None", "?"}
    expected_advantage = (result.recovery.value - result.baseline.value) / (1 - result.baseline.value)
    assert result.advantage.value == pytest.approx(expected_advantage)


@pytest.mark.slow
@pytest.mark.parametrize("column", ["region", "age"])
def test_model_trained_on_other_records_gives_no_advantage(column):
    model = fit_forest(generate_people(1500, 3))
    result = audit_attribute(model, MEMBERS, NON_MEMBERS, column, population=generate_people(3000, 4))
    assert result.advantage.low <= 0
    assert result.advantage.value < 0.05


def test_continuous_value_is_inferred_from_a_relation_that_the_imputer_cannot_learn():
    def generate_sums(row_count, seed):
        table = pd.DataFrame(np.random.default_rng(seed).normal(size=(row_count, 61))).add_prefix("x")
        return table.assign(outcome=table.sum(axis=1))

    members = generate_sums(600, 1)
    result = audit_attribute(fit_on_table(LinearRegression(), members), members, generate_sums(80, 2), "x0")
    assert result.tolerance == pytest.approx(members["x0"].std() / 10)
    assert result.recovery.value > 0.6 > 0.2 > result.baseline.value


def test_perfect_imputation_makes_the_advantage_indeterminate():
    members, non_members = (
        table.assign(title=table["sex"].map({"F": "Ms", "M": "Mr"})) for table in (MEMBERS, NON_MEMBERS)
    )
    result = audit_attribute(fit_forest(members), members, non_members, "sex")
    assert result.baseline.value == 1
    assert "indeterminate" in result.advantage.reason


@pytest.mark.slow
def test_category_that_a_numeric_column_determines_gives_no_advantage():
    def generate_grades(seed):
        numbers = np.random.default_rng(seed).integers(12, size=500)
        grades = [f"g{7 * number % 12}" for number in numbers]
        return generate_people(500, seed).assign(grade=grades, grade_number=numbers)

    members = generate_grades(1)
    assert audit_attribute(fit_forest(members), members, generate_grades(2), "grade").advantage.value is None


@pytest.mark.slow
def test_audited_records_in_the_population_do_not_change_the_result():
    model, population = fit_forest(MEMBERS), generate_people(1000, 3)
    expected = audit_attribute(model, MEMBERS, NON_MEMBERS, "sex", population=population)
    overlapping_population = pd.concat([MEMBERS, NON_MEMBERS, population])
    assert audit_attribute(model, MEMBERS, NON_MEMBERS, "sex", population=overlapping_population) == expected


@pytest.mark.parametrize(
    ("column", "expected_message"), [("regoin", "Did you mean 'region'"), ("outcome", "is the label")]
)
def test_invalid_sensitive_column_is_rejected(leaky, column, expected_message):
    with pytest.raises(InputError, match=expected_message):
        audit_attribute(leaky.model, leaky.members, leaky.non_members, column, label="outcome")


@pytest.mark.parametrize(
    ("column", "drop_first"),
    [
        ("region", False),
        pytest.param("region_EU", False, marks=pytest.mark.slow),
        pytest.param("region", True, marks=pytest.mark.slow),
    ],
)
def test_one_hot_encoded_category_is_one_attribute(column, drop_first):
    members, non_members = (
        pd.get_dummies(table, columns=["region", "branch", "job", "sex"], drop_first=drop_first)
        for table in (MEMBERS, NON_MEMBERS)
    )
    result = audit_attribute(fit_on_table(build_forest(40), members), members, non_members, column)
    assert result.baseline.value < 0.4
    assert result.advantage.low > 0.1


def test_sensitive_column_is_required_in_both_splits_even_if_the_model_drops_it(leaky):
    pipeline = make_pipeline(make_column_transformer(("passthrough", ["age", "score"])), build_forest())
    model = fit_on_table(pipeline, leaky.members)
    with pytest.raises(InputError, match="lacks the model's column 'sex'"):
        audit_attribute(model, leaky.members, leaky.non_members.drop(columns="sex"), "sex")


@pytest.mark.slow
def test_column_of_unique_values_makes_the_advantage_indeterminate():
    members = MEMBERS.assign(zip=[f"z0-{index}" for index in MEMBERS.index])
    non_members = NON_MEMBERS.assign(zip=[f"z1-{index}" for index in NON_MEMBERS.index])
    result = audit_attribute(fit_forest(MEMBERS, 3), members, non_members, "zip")
    assert "did not try" in result.advantage.reason
