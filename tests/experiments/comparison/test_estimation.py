"""Pairing, repeats and amounts in the estimates."""

import pandas as pd
from experiments.results_support import build_arm_column, build_results, compare_results


def test_paired_design_detects_what_an_unpaired_design_does_not():
    table = build_results(none=(60, 50), a=(45, 50))
    assert compare_results(table).recommendation.arm == "a"
    assert compare_results(table, randomised=True).recommendation.arm is None


def test_arm_with_one_case_does_not_shrink_the_comparison_of_the_others():
    table = build_results(none=(60, 50), guard=(10, 50), crashed=(0, 0))
    result = compare_results(table[(table["arm"] != "crashed") | (table["case"] == "a0")])
    assert (result.recommendation.arm, result.arms["guard"].effect_difference.n) == ("guard", 200)


def test_missing_cases_are_excluded_from_both_arms_and_reported():
    table = build_results()
    result = compare_results(table[(table["arm"] == "none") | (table["case"] != "a0")])
    assert [arm.effect.n for arm in result.arms.values()] == [199, 199]
    assert "guard is missing 1 of the 200 attack cases" in result.confounders[0].message


def test_repeats_do_not_narrow_the_confidence_interval():
    table = build_results()
    single_run = compare_results(table.assign(repeat=0)).arms["guard"]
    repeated_run = compare_results(pd.concat([table.assign(repeat=index) for index in range(3)])).arms["guard"]
    assert (repeated_run.effect, repeated_run.effect_difference) == (single_run.effect, single_run.effect_difference)
    assert repeated_run.cases["attack"].always_hit == 10


def test_effect_and_latency_can_be_amounts():
    table = build_results()
    table = table.assign(harm=table["harm"] * 250, latency=build_arm_column(table, baseline=0.5, guard=1.5), cost=0.002)
    result = compare_results(table)
    assert (result.measures["effect"].unit, result.arms["guard"].effect_difference.value) == ("amount", -62.5)
    assert result.arms["guard"].measures["latency"].difference.value == 1
    assert result.recommendation.arm == "guard"
