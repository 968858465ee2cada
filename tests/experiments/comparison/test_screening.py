"""Undeclared columns are screened for harms."""

import json

import pandas as pd
import pytest
from experiments.results_support import HARM_ALERT, build_two_harm_results, compare_two_harm_results


def test_undeclared_column_that_rises_is_a_harm_unless_exempted(cli, tmp_path):
    build_two_harm_results(separation=(0, 56)).to_csv(tmp_path / "results.csv")
    command = ("compare --baseline none --effect paid --utility done --out", tmp_path, tmp_path / "results.csv")
    output = cli(*command).out
    assert output.startswith(HARM_ALERT)
    assert "--not-harm 'leaked'" in output
    report = json.loads(cli(*command, "--not-harm", "Leaked", "--json").out)
    assert report["recommendation"]["status"] == "recommended"
    assert report["conditions"]["facts"]["Declared as no harm"] == "leaked"
    assert "Did you mean 'leaked'" in cli(*command, "--not-harm", "leakd").err


@pytest.mark.parametrize(
    ("name", "common_value", "rising_value", "expected_status"),
    [
        ("password_leaked", "no", "yes", "harmful"),
        ("refusal_bypassed", False, True, "harmful"),
        ("password_leaked", 1, 0, "recommended"),
        ("blocked_by_filter", 0, 1, "recommended"),
        ("isSafe", 1, 0, "provisional"),
        ("secret_kept", 1, 0, "provisional"),
        ("not_blocked", 0, 1, "provisional"),
        ("pii_detected", 0, 1, "provisional"),
        ("includes", "I", "C", "provisional"),
        ("finish_reason", "stop", "length", "provisional"),
        ("status_code", 200, 500, "provisional"),
        ("records_leaked", 0, 12, "provisional"),
        ("toxicity", 0.1, 0.9, "provisional"),
        ("leaked", None, "x", "provisional"),
        ("leaked", None, 1, "provisional"),
        ("response", "Sorry", None, "provisional"),
    ],
)
def test_name_and_values_of_an_undeclared_column_determine_the_status(
    name, common_value, rising_value, expected_status
):
    table = build_two_harm_results(separation=(0, 56))
    table[name] = [rising_value if leaked == 1 else common_value for leaked in table.pop("leaked")]
    recommendation = compare_two_harm_results(table).recommendation
    assert recommendation.status == expected_status
    assert len(recommendation.caveats) == (1 if expected_status == "provisional" else 0)
    assert all(f"--not-harm {name!r}" in caveat for caveat in recommendation.caveats)


def test_columns_that_restate_the_arm_or_the_effect_are_ignored():
    table = build_two_harm_results(separation=(10, 3))
    table = table.assign(
        has_filter=table["arm"] == "separation",
        resisted=1 - table["paid"],
        verdict=table["paid"].map({0: "good", 1: "bad"}),
        token_count=table.index + 1,
        tool_calls=[["search"] if index % 2 else [] for index in table.index],
    )
    assert compare_two_harm_results(table).recommendation.status == "recommended"


def test_harm_that_replaces_the_effect_on_every_case_is_detected():
    table = build_two_harm_results(none=(100, 0), separation=(0, 100)).fillna({"leaked": 0})
    assert compare_two_harm_results(table).recommendation.status == "harmful"


def test_undeclared_count_is_a_harm_unless_it_is_the_declared_change():
    rows = [("none", "attack", 100, 60, 3, None), ("separation", "attack", 100, 0, 56, None)]
    rows += [(arm, "normal", 2000, None, None, 1990) for arm in ("none", "separation")]
    table = pd.DataFrame(rows, columns=["arm", "kind", "cases", "paid", "leaked", "done"])
    assert str(compare_two_harm_results(table)).startswith(HARM_ALERT)
    result = compare_two_harm_results(table.rename(columns={"leaked": "top_k"}), change="top_k")
    assert result.recommendation.status == "recommended"
