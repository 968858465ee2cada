"""Titles, missing headers and repeated headers."""

import numpy as np
import pandas as pd
import pytest
from data_support import (
    SIMPLE_PEOPLE,
    SMALL_CSV,
    SMALL_TABLE,
    SMALL_TABLE_CELLS,
    build_prediction_function,
    build_workbook,
    get_cells,
    load_audit_inputs,
    load_members,
    read_content,
    write_file,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from modelassay import InputError
from modelassay.data.parsing import load_records
from modelassay.data.schema import Column, Schema


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.integers(3, 16), st.sampled_from([0, 0.8]), st.booleans())
def test_headerless_small_integers_keep_every_record(tmp_path_factory, seed, width, missing_rate, is_label_first):
    rng, path = np.random.default_rng(seed), tmp_path_factory.getbasetemp() / "headerless.csv"
    features = pd.DataFrame(rng.integers(1, width, (60, width))).astype("Int64")
    features.iloc[:3, 1:-1] = features.iloc[:3, 1:-1].mask(rng.random((3, width - 2)) < missing_rate)
    labels = pd.Series(["high", "low"] * 30)
    table = pd.concat([labels, features] if is_label_first else [features, labels], axis=1)
    table.to_csv(path, header=False, index=False)
    spec, members = load_members(path, Schema(columns=(Column("number"),) * width, classes=("high", "low")))
    for records in (members, load_records(path, spec, role="non-members").records):
        np.testing.assert_array_equal(records.features.astype(float), features.astype(float))


def test_missing_header_is_rejected_if_the_model_has_no_schema(tmp_path):
    file = write_file(tmp_path, SIMPLE_PEOPLE.to_csv(index=False, header=False))
    with pytest.raises(InputError, match="Add a header row"):
        load_audit_inputs(build_prediction_function(SIMPLE_PEOPLE), file)


def test_value_that_equals_a_column_name_is_not_a_header(tmp_path):
    table = read_content(tmp_path, "1,cook,no\n2,cook,yes\n3,job,no\n4,cook,yes\n5,cook,no\n")
    assert table.convert_header_to_record().cells["0"].tolist() == list("12345")


@pytest.mark.parametrize("title", ["Export,,\n", "Year,2026,\n", "0,1,2\n", "10,3\n"])
def test_title_is_not_a_record(tmp_path, title):
    assert read_content(tmp_path, title + "a,b,c\n1,2,3\n4,5,6\n", "abc").cells.shape == (2, 3)


def test_numeric_header_is_found_below_a_title(tmp_path):
    table = read_content(tmp_path, "Export,,\n0,1,2\n2,1,0\n", "012")
    assert get_cells(table) == {"0": ["2"], "1": ["1"], "2": ["0"]}


@pytest.mark.parametrize("expected_names", [tuple(SMALL_TABLE), ()])
@pytest.mark.parametrize("header", ["age,job,outcome", '\ufeff"age","job","outcome"', "\nAge, Job, Outcome"])
def test_repeated_header_is_skipped(tmp_path, header, expected_names):
    table = read_content(tmp_path, SMALL_CSV.replace("25,", f"{header}\n25,"), expected_names)
    assert get_cells(table) == SMALL_TABLE_CELLS


def test_repeated_header_in_a_workbook_is_skipped(tmp_path):
    header = pd.DataFrame([SMALL_TABLE.columns], columns=SMALL_TABLE.columns)
    workbook = build_workbook(data=pd.concat([SMALL_TABLE[:5], header, SMALL_TABLE[5:]]))
    assert get_cells(read_content(tmp_path, workbook, name="a.xlsx")) == SMALL_TABLE_CELLS


def test_duplicates_of_the_first_record_of_a_headerless_file_are_kept(tmp_path):
    table = read_content(tmp_path, "1,no\n2,yes\n1,no\n3,no\n", ())
    assert table.convert_header_to_record().cells["0"].tolist() == list("1213")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("Test set\nage,job,outcome", "Row 8 of a.csv repeats the header below a title"),
        ("job,age,outcome", "Row 7 of a.csv is a header with other columns"),
        ("age,outcome", "Row 7 of a.csv is a header with other columns"),
    ],
)
def test_second_table_is_rejected(tmp_path, lines, message):
    with pytest.raises(InputError, match=message):
        read_content(tmp_path, SMALL_CSV.replace("25,", f"{lines}\n25,"))
