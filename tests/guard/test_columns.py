"""The monitor reads each request's columns, or rejects the request."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelassay import InputError
from modelassay.guard import Caller, RefusedError
from modelassay.guard.columns import ColumnMatcher, match_columns
from modelassay.guard.rows import extract_rows

CALLER = Caller("account")
MATCHING_FORMATS = {
    "upper case": lambda row: {name.upper(): cell for name, cell in row.items()},
    "spaces and hyphens": lambda row: {f" {name[0]}-{name[1:]}": cell for name, cell in row.items()},
    "extra column": lambda row: {"timestamp": str(row["score"]), **row},
    "list": lambda row: list(row.values()),
    "array": lambda row: np.array(list(row.values()), dtype=object),
}
MISMATCHING_FORMATS = {
    "leading timestamp": (lambda row: ["2024-01-01", *row.values()], "8 values, not 7"),
    "short list": (lambda row: list(row.values())[1:], "6 values, not 7"),
    "nested list": (lambda row: [list(row.values())], "1 values, not 7"),
    "reversed list": (lambda row: list(row.values())[::-1], "must be numbers"),
    "wrapped cells": (lambda row: {name: [cell] for name, cell in row.items()}, "must be numbers"),
    "other names": (lambda row: dict(enumerate(row.values())), "lack 'age'"),
    "one renamed column": (lambda row: {name.replace("age", "years"): cell for name, cell in row.items()}, "'age'"),
    "one column only": (lambda row: {"age": row["age"]}, "lack 'income'"),
    "decoy column": (lambda row: row | {"AGE": 40}, "More than one column matches 'age'"),
}


@pytest.mark.parametrize("name", MATCHING_FORMATS)
def test_monitor_blocks_perturbed_rows_in_every_matching_format(name, create_guard, traffic, caplog):
    guard, format_row = create_guard(traffic.profile), MATCHING_FORMATS[name]
    guard.admit([format_row(row) for row in traffic.benign_rows[:300]], Caller("client"))
    with pytest.raises(RefusedError):
        guard.admit([format_row(row) for row in traffic.attack_rows], CALLER)
    assert caplog.messages == []


@pytest.mark.parametrize("name", MISMATCHING_FORMATS)
def test_mismatching_rows_are_rejected(name, create_guard, traffic):
    format_row, message = MISMATCHING_FORMATS[name]
    with pytest.raises(InputError, match=message):
        create_guard(traffic.profile).admit([format_row(row) for row in traffic.benign_rows[:3]], CALLER)


def test_metadata_and_an_omitted_field_are_accepted(create_guard, traffic):
    guard, row = (
        create_guard(traffic.profile),
        {name: cell for name, cell in traffic.benign_rows[0].items() if name != "age"},
    )
    guard.admit(extract_rows({"metadata": {"id": 7}, "instances": [row]}), CALLER)
    assert 'outcome="answered"} 2' in guard.metrics()


def test_exact_names_take_precedence_between_features():
    assert match_columns(["a_b", "ab"], ["ab", "a_b"]) == {"a_b": "a_b", "ab": "ab"}


@given(st.permutations(range(7)), st.sampled_from([str.upper, str.title, "_".join]))
def test_values_do_not_depend_on_key_order_or_format(traffic, order, format_name):
    matcher, items = ColumnMatcher(traffic.profile), list(traffic.benign_rows[0].items())
    row = {format_name(items[index][0]): items[index][1] for index in order}
    assert matcher.get_values(row) == matcher.get_values(list(traffic.benign_rows[0].values()))
