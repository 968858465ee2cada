"""Decimal separators and digit grouping."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelassay import InputError
from modelassay.data.numbers import NumberParser
from modelassay.data.readers.tables import Table


def parse_numbers(cells, separator=",", decimal=None, **other_columns):
    frame = pd.DataFrame({"x": cells, **other_columns}, dtype=object)
    table = Table(frame, "a.csv", is_typed=False, separator=separator)
    return NumberParser(table, decimal).parse_cells(table.cells["x"]).tolist()


@given(st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=20), st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_numbers_round_trip(cents, separators):
    cells = [f"{value / 100:,.2f}".translate(str.maketrans(",.", separators)) for value in cents]
    assert parse_numbers(cells, ";") == [value / 100 for value in cents]


def test_ambiguous_separator_is_resolved_by_the_table_or_the_option():
    assert parse_numbers(["1.234", "5"]) == [1.234, 5]
    assert parse_numbers(["1.234", "5"], ";", y=["0,5", "2"]) == [1234, 5]
    assert parse_numbers(["1,234", "5"], y=["0.5", "2"]) == [1234, 5]
    assert parse_numbers(["1,234", "5"], ";", decimal=",") == [1.234, 5]


@pytest.mark.parametrize(("cell", "separator"), [("1,234", ","), ("1.234", ";")])
def test_ambiguous_separator_without_evidence_is_rejected(cell, separator):
    with pytest.raises(InputError, match="--decimal"):
        parse_numbers([cell], separator)
