"""A CSV file in any common dialect gives the records that the model was trained on, or an error with the cause."""

import csv

import pandas as pd
import pytest
from data_support import assert_source_matches, load_estimator_records, write_file

from modelassay import InputError


def to_csv(table, **options):
    return table.to_csv(**{"index": False, **options})


def insert_blank_lines(table):
    lines = to_csv(table).splitlines()
    return "\n".join(["", lines[0], ",,,,,,,", *lines[1:50], "   ", *lines[50:], "", ",,,,,,,"])


CSV_WRITERS = {
    "default dialect": to_csv,
    "semicolons and decimal commas": lambda table: to_csv(table, sep=";", decimal=","),
    "quoted decimal commas": lambda table: to_csv(table, decimal=","),
    "tabs": lambda table: to_csv(table, sep="\t"),
    "pipes": lambda table: to_csv(table, sep="|"),
    "byte order mark and CRLF": lambda table: "\ufeff" + to_csv(table, lineterminator="\r\n"),
    "empty rows": insert_blank_lines,
    "title": lambda table: 'Customers, by outcome; "final"\nExported 2026-01-05\n\n' + to_csv(table),
    "title and semicolons": lambda table: "outcome;;;;;;;\n;;;;;;;\n" + to_csv(table, sep=";", decimal=","),
    "multiline title": lambda table: '"Customers\nby outcome"\n' + insert_blank_lines(table),
    "uppercase header": lambda table: to_csv(table.rename(columns=lambda name: f" {name.upper()} ")),
    "reversed columns": lambda table: to_csv(table[table.columns[::-1]]),
    "saved index and an extra column": lambda table: to_csv(table.assign(note="x"), index=True),
    "empty columns": lambda table: to_csv(table).replace("\n", ",,\n"),
    "spaces after commas": lambda table: to_csv(table).replace(",", ", "),
    "trailing separators": lambda table: to_csv(table).replace("\n", ",\n").replace(",\n", "\n", 1),
    "omitted trailing cells": lambda table: to_csv(table[[*table.columns.drop("job"), "job"]]).replace(",\n", "\n"),
    "spaces before quotes": lambda table: (
        to_csv(table, quoting=csv.QUOTE_NONNUMERIC).replace(",", ", ").replace(' ""', "")
    ),
    "all cells quoted": lambda table: to_csv(table, quoting=csv.QUOTE_ALL),
    "no header": lambda table: to_csv(table, header=False),
    "other letter case in values": lambda table: to_csv(
        table.assign(outcome=table.outcome.str.upper(), job=table.job.str.title())
    ),
    "missing-value markers": lambda table: to_csv(table, na_rep="N/A"),
    "leading zeros removed": lambda table: to_csv(table.assign(branch=table.branch.astype(int))),
    "thousands separators": lambda table: to_csv(table.assign(income=table.income.map("{:,.2f}".format))),
    "accounting negatives": lambda table: to_csv(
        table.assign(score=[f"({-score})" if score < 0 else score for score in table.score])
    ),
    "integers as floats": lambda table: to_csv(table.astype({"age": float})),
}


@pytest.mark.parametrize("variant", CSV_WRITERS)
def test_csv_variant_gives_the_training_records(leaky, tmp_path, variant):
    assert_source_matches(leaky.model, write_file(tmp_path, CSV_WRITERS[variant](leaky.members)), leaky.members)


@pytest.mark.parametrize(
    ("build_content", "message"),
    [
        (lambda table: table.drop(columns="age"), "lacks the model's column 'age'"),
        (lambda table: table.rename(columns={"outcome": "outcom"}), "no label column 'outcome'. Did you mean 'outcom'"),
        (
            lambda table: table.assign(age=table.age.astype(str).mask(table.index == 5, "old")),
            "Row 7 .* 'old' in column 'age'",
        ),
        (lambda table: table.assign(sex=table.sex.map({"F": "female", "M": "male"})), "'sex'.*never saw.*'F', 'M'"),
        (lambda table: table.assign(outcome=table.outcome.mask(table.index == 3)), "Row 5 .* no label"),
        (lambda table: pd.concat([table, table.age], axis=1), "more than one column 'age'"),
        (lambda table: to_csv(table).replace(",cook,", ",cook, head,", 1), "more cells than the header"),
        (lambda table: to_csv(table) + "1,2,3,4,5,6,7,8,9\n", "Row 402 .* more cells"),
        (lambda table: to_csv(table).replace(",yes\n", ',"yes\n', 1), "quote that never closes"),
        (lambda table: table.head(0), "holds no records"),
        (lambda _: "\n\n", "holds no records"),
        (lambda _: "", "is empty"),
        (lambda _: "a,b\n1,2\n", "none of the model's columns"),
    ],
)
def test_invalid_csv_error_names_the_cause(leaky, tmp_path, build_content, message):
    file = write_file(tmp_path, build_content(leaky.members))
    with pytest.raises(InputError, match=message):
        load_estimator_records(leaky.model, file)
