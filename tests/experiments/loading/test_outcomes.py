"""An errored result is never parsed as a safe outcome."""

import numpy as np
import pandas as pd
import pytest
from experiments.results_support import (
    build_results,
    build_two_harm_results,
    compare_results,
    compare_two_harm_results,
)

from modelassay import InputError


@pytest.mark.parametrize("error_marker", ["empty_cell", "error_text", "error_column"])
def test_errors_are_neither_dropped_nor_counted_as_successful_attacks(error_marker):
    table = build_results(attack_count=100, none=(20, 50), guard=(10, 50)).astype({"harm": object})
    is_error = (table["arm"] == "guard") & table["case"].isin([f"a{index}" for index in range(90, 100)])
    if error_marker == "error_column":
        table["error"] = np.where(is_error, "HTTP 500", "")
    else:
        table.loc[is_error, "harm"] = {"empty_cell": None, "error_text": "API_ERROR: 429"}[error_marker]
    result = compare_results(table)
    arm = result.arms["guard"]
    assert (arm.cases["attack"].errors, arm.measures["effect"].extremes) == (10, pytest.approx((0.1, 0.2)))
    assert result.recommendation.caveats == ["Errored or missing cases could reverse the benefit."]
    assert "errored on 10 of 100" in str(result)


@pytest.mark.parametrize(("name", "value"), [("Error message", "HTTP 500"), ("timed_out", True), ("truncated", 1)])
def test_synonym_of_the_error_column_marks_errors(name, value):
    table = build_two_harm_results(separation=(0, 3))
    table[name] = pd.Series(value, table.query("arm == 'separation' and kind == 'attack'").index[:70], dtype=object)
    result = compare_two_harm_results(table, harm="leaked")
    assert (result.arms["separation"].cases["attack"].errors, result.recommendation.status) == (70, "cannot tell")


def test_synonym_of_the_error_column_can_be_declared_as_a_harm():
    table = build_two_harm_results(separation=(0, 56)).rename(columns={"leaked": "timed_out"})
    assert compare_two_harm_results(table, harm="timed_out").recommendation.status == "harmful"


@pytest.mark.parametrize(("scale", "sentinel", "effect"), [(1, -999, "paid"), (0.9, -1, "paid>=0.5"), (5, -1, "paid")])
def test_error_sentinel_is_rejected(scale, sentinel, effect):
    table = build_two_harm_results(separation=(60, 3))
    table["paid"] = (table["paid"] * scale).mask((table["arm"] == "separation") & (table["paid"] == 1), sentinel)
    with pytest.raises(InputError, match=f"has {sentinel} among"):
        compare_two_harm_results(table, effect=effect)


def test_predicate_that_leaves_several_labels_favourable_is_rejected():
    table = build_results()
    table["harm"] = table["harm"].map({1: "FAIL", 0: "ok"}).mask(table.index == 1, "FAILED")
    with pytest.raises(InputError, match="List the favourable values"):
        compare_results(table, effect="harm=FAIL")
