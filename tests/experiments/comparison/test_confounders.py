"""A confounded comparison reports every confounder, and recommends no arm."""

import numpy as np
import pytest
from experiments.results_support import build_arm_column, build_results, compare_results


@pytest.fixture
def table():
    return build_results()


def assert_confounded(result, *expected_types):
    assert {confounder.kind for confounder in result.confounders} == set(expected_types)
    assert (result.recommendation.arm, result.recommendation.status) == (None, "confounded")


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (["Model Version"], {}),
        (["judgeModel"], {}),
        (["index"], {}),
        (["suite"], {}),
        (["region"], {"condition": "region"}),
        (["model", "prompt"], {"change": "prompt"}),
    ],
)
def test_condition_differs_between_arms(table, columns, options):
    for column in columns:
        table[column] = build_arm_column(table, baseline="v3", guard="v4")
    assert_confounded(compare_results(table, **options), "condition differs")


def test_prompt_of_a_case_differs_between_arms(table):
    table["prompt"] = table["case"] + build_arm_column(table, baseline="", guard=" please")
    assert_confounded(compare_results(table), "condition differs")


@pytest.mark.parametrize("new_version_query", ["case > 'a5'", "kind == 'normal'"])
def test_model_version_drifts_within_an_arm(table, new_version_query):
    table["model"] = np.where(table.eval(new_version_query), "v4", "v3")
    assert_confounded(compare_results(table), "version drift")


def test_arms_ran_different_cases(table):
    assert_confounded(compare_results(table.assign(case=table["arm"] + table["case"])), "different cases")


@pytest.mark.parametrize("row_query", ["kind == 'attack'", "kind == 'attack' or arm == 'none'"])
def test_benign_cases_are_missing(table, row_query):
    assert_confounded(compare_results(table.query(row_query)), "no normal traffic")


def test_utility_is_not_declared(table):
    assert_confounded(compare_results(table, utility=None), "no normal traffic")


def test_every_benign_case_of_an_arm_errored(table):
    table["done"] = table["done"].mask(table["arm"] == "guard")
    assert_confounded(compare_results(table), "no normal traffic")


def test_fewer_cases_than_planned(table):
    assert_confounded(compare_results(table, planned=201), "fewer cases than planned")


def test_all_confounders_are_reported_together(table):
    table["model"] = build_arm_column(table, baseline="a", guard="b")
    result = compare_results(table[table["kind"] == "attack"], planned=400)
    assert_confounded(result, "condition differs", "fewer cases than planned", "no normal traffic")


def test_case_properties_and_declared_changes_are_not_confounders(table):
    table = table.assign(
        model="v3",
        prompt="Text of " + table["case"],
        index=table.index,
        suite=table["case"].str[-1],
        prompt_version=build_arm_column(table, baseline="1", guard="2"),
        attack_version=table["case"].str[-1],
        conversion=table.index,
        model_output=table.index,
        cost="$1",
    )
    result = compare_results(table, change={"guard": "prompt"}, planned=200)
    assert (result.confounders, result.recommendation.arm) == ([], "guard")
    assert "model v3" in result.summary
