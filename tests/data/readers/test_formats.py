"""Each supported file format gives the same records, and is detected from the content."""

import bz2
import gzip
import io
import json
import zipfile

import numpy as np
import pytest
from data_support import (
    SIMPLE_PEOPLE,
    SMALL_CSV,
    SMALL_TABLE,
    SMALL_TABLE_CELLS,
    assert_source_matches,
    build_prediction_function,
    build_workbook,
    get_cells,
    load_audit_inputs,
    load_estimator_records,
    read_content,
    write_file,
)

from modelassay import InputError

MISNAMED_FILES = {
    "workbook.csv": build_workbook(data=SMALL_TABLE),
    "workbook.xls": build_workbook(data=SMALL_TABLE),
    "parquet.csv": SMALL_TABLE.to_parquet(),
    "gzip.csv": gzip.compress(SMALL_CSV.encode()),
    "text.csv.gz": SMALL_CSV.encode(),
    "text.xls": SMALL_CSV.replace(",", "\t").encode(),
}


def build_zip_archive():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("a.csv", SMALL_CSV)
    return content.getvalue()


def test_gzipped_csv_gives_the_training_records(leaky, tmp_path):
    assert_source_matches(leaky.model, write_file(tmp_path, leaky.members, "a.CSV.GZ"), leaky.members)


def test_parquet_gives_the_training_records(leaky, tmp_path):
    assert_source_matches(leaky.model, write_file(tmp_path, leaky.members.to_parquet(), "a.parquet"), leaky.members)


def test_list_in_a_parquet_cell_is_rejected(leaky, tmp_path):
    leaky.members.assign(job=[["cook"]] * 400).to_parquet(tmp_path / "a.parquet", row_group_size=100)
    with pytest.raises(InputError, match=r"Row 1 of a\.parquet has a list in the column 'job'"):
        load_estimator_records(leaky.model, tmp_path / "a.parquet")


def test_json_lines_and_json_array_give_the_training_records(tmp_path):
    table = SIMPLE_PEOPLE.assign(outcome=(SIMPLE_PEOPLE.outcome == "yes").astype(int))
    model, records = build_prediction_function(table), table.to_dict("records")
    records[1] = {name.upper(): value for name, value in records[1].items()}
    records[2]["outcome"] = str(records[2]["outcome"])
    lines = "\n".join(map(json.dumps, records))
    expected_digest = load_audit_inputs(model, table).members.compute_digest()
    for name, text in {"a.jsonl.gz": lines, "a.json": lines, "b.json": json.dumps(records, indent=1)}.items():
        assert load_audit_inputs(model, write_file(tmp_path, text, name)).members.compute_digest() == expected_digest


@pytest.mark.parametrize("name", MISNAMED_FILES)
def test_misnamed_file_is_read_by_its_content(tmp_path, name):
    assert get_cells(read_content(tmp_path, MISNAMED_FILES[name], name=name)) == SMALL_TABLE_CELLS


@pytest.mark.parametrize(
    ("content", "description"),
    [
        (build_zip_archive(), "a ZIP archive"),
        (bz2.compress(SMALL_CSV.encode()), "compressed with bzip2"),
        (SMALL_TABLE.to_html(), "an HTML"),
    ],
    ids=["zip", "bzip2", "html"],
)
def test_unsupported_format_is_named(tmp_path, content, description):
    with pytest.raises(InputError, match=f"a.csv is {description}"):
        read_content(tmp_path, content)


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.parquet", "a.xlsx", "a.npz"])
def test_random_bytes_are_rejected(leaky, tmp_path, name):
    file = write_file(tmp_path, np.random.default_rng(0).bytes(3000), name)
    with pytest.raises(InputError, match=name):
        load_estimator_records(leaky.model, file)
