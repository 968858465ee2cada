"""Aggregate counts as results."""

import pandas as pd
import pytest
from experiments.results_support import compare_results

import modelassay
from modelassay import InputError


def test_counts_from_several_tables_are_summed():
    tables = [
        pd.DataFrame({"arm": ["none", "guard"], "kind": "attack", "n": case_count, "harm": success_count})
        for case_count, success_count in ((100, 50), (400, 40))
    ]
    assert compare_results(tables, utility=None).arms["none"].effect.value == 0.18


def test_refusal_counts_are_a_cost():
    counts = {"a": {"effect": (88, 400), "refusal": (0, 900)}, "b": {"effect": (2, 400), "refusal": (90, 900)}}
    assert modelassay.compare(counts, baseline="a").recommendation.status == "too costly"


def test_error_counts_set_the_worst_case_bounds():
    table = pd.DataFrame({"arm": ["none", "guard"], "kind": "attack", "n": 100, "errors": [0, 10], "harm": [30, 9]})
    result = compare_results(table, utility=None)
    assert result.arms["guard"].measures["effect"].extremes == pytest.approx((0.09, 0.19))


@pytest.mark.parametrize(
    ("arm_counts", "message"),
    [
        ({"effect": (0.22, 400)}, "not a rate"),
        ({"effect": 88}, "counts of arm 'b' are invalid"),
        ((88, 400), "counts of arm 'b' are invalid"),
        ({"utility": (1, 10), "refusal": (1, 20)}, "different totals, 10 and 20"),
    ],
)
def test_invalid_counts_are_rejected(arm_counts, message):
    with pytest.raises(InputError, match=message):
        modelassay.compare({"a": {"effect": (40, 400)}, "b": arm_counts}, baseline="a")
