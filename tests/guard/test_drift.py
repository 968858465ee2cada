import json

import pytest

from modelassay.guard import Caller


@pytest.mark.parametrize(
    ("change_row", "expected_columns"),
    [
        (lambda row: row | {"income": row["income"] * 100}, ["income"]),
        (lambda row: row | {"sex": {"F": "female", "M": "male"}[row["sex"]]}, ["sex"]),
        (lambda row: {name: cell for name, cell in row.items() if name != "age"}, ["age"]),
        (lambda row: list((row | {"age": row["score"], "score": row["age"]}).values()), ["score"]),
    ],
    ids=["units", "categories", "missing", "swapped numbers"],
)
def test_columns_that_differ_from_the_profile_are_logged(change_row, expected_columns, create_guard, traffic, caplog):
    guard = create_guard(traffic.profile)
    for index, row in enumerate(traffic.benign_rows[:200]):
        guard.admit([change_row(row)], Caller(f"account {index}"))
    assert [json.loads(message)["columns"] for message in caplog.messages] == [expected_columns]
