"""Calibration data parses to the same table however it was saved, or the error names the cause."""

import json

import numpy as np
import pandas as pd
import pytest

from modelassay import InputError
from modelassay.data.readers.tables import read_table
from modelassay.guard.calibration_data import parse_traffic

ROW_COUNT = 300
RNG = np.random.default_rng(0)
TRAFFIC = pd.DataFrame(
    {
        "age": RNG.integers(18, 80, ROW_COUNT),
        "income": np.where(RNG.random(ROW_COUNT) < 0.1, np.nan, RNG.normal(2500, 700, ROW_COUNT).round(2)),
        "city": pd.Series(RNG.choice(["Zürich", "Lyon"], ROW_COUNT)).mask(RNG.random(ROW_COUNT) < 0.1),
        "active": RNG.random(ROW_COUNT) < 0.5,
        "day": pd.to_datetime(RNG.choice(["2024-01-02", "2024-03-15"], ROW_COUNT)),
    }
)
WRITERS = {
    "plain.csv": lambda path: TRAFFIC.to_csv(path, index=False),
    "index.csv": TRAFFIC.to_csv,
    "index_twice.csv": lambda path: TRAFFIC.rename_axis("Unnamed: 0").to_csv(path),
    "r.csv": lambda path: TRAFFIC.to_csv(path, index=False, na_rep="NA"),
    "sql.csv": lambda path: TRAFFIC.to_csv(path, index=False, na_rep="NULL"),
    "uci.csv": lambda path: TRAFFIC.to_csv(path, index=False, na_rep="?"),
    "german.csv": lambda path: TRAFFIC.to_csv(path, index=False, sep=";", decimal=","),
    "mixed_case.csv": lambda path: TRAFFIC.assign(
        city=TRAFFIC["city"].mask(TRAFFIC.index % 9 == 0, TRAFFIC["city"].str.upper())
    ).to_csv(path),
    "book.xlsx": lambda path: TRAFFIC.to_excel(path, index=False),
    "categories.parquet": TRAFFIC.astype({"city": "category", "age": "Int64"}).to_parquet,
    "strings.jsonl": lambda path: TRAFFIC.astype(str).to_json(path, orient="records", lines=True),
}


def read_traffic(path):
    return parse_traffic(read_table(path), [], None)


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_table(name, tmp_path):
    WRITERS[name](tmp_path / name)
    expected = TRAFFIC.astype({"age": float, "active": float, "day": str})
    pd.testing.assert_frame_equal(read_traffic(tmp_path / name).reset_index(drop=True), expected, check_dtype=False)


def test_several_markers_in_one_column_are_categories(tmp_path):
    (tmp_path / "traffic.csv").write_text("size,region\n1,NA\n2,None\n3,\n4,EU\n-,\n")
    assert read_traffic(tmp_path / "traffic.csv")["region"].fillna("").tolist() == ["NA", "None", "", "EU"]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (TRAFFIC.to_csv(index=False, header=False), "looks like a record"),
        (TRAFFIC.to_csv(index=False) + "Total,750000,,,\n", "Row 302 .* 'Total' in column 'age'"),
        (TRAFFIC.assign(income=TRAFFIC["income"].map("${:,.2f}".format, na_action="ignore")).to_csv(), "'income'"),
        (TRAFFIC.assign(age=TRAFFIC["age"].map("{} yrs".format)).to_csv(), "yrs' in column 'age'"),
    ],
    ids=["no header", "totals row", "currency", "units"],
)
def test_ambiguous_file_is_rejected_with_its_cause(content, expected_message, tmp_path):
    (tmp_path / "traffic.csv").write_text(content, encoding="utf-8")
    with pytest.raises(InputError, match=expected_message):
        read_traffic(tmp_path / "traffic.csv")


def test_numbered_columns_are_a_header(tmp_path):
    pd.DataFrame(np.eye(3)).to_csv(tmp_path / "traffic.csv", index=False)
    assert read_traffic(tmp_path / "traffic.csv").to_numpy().tolist() == np.eye(3).tolist()


def test_calibrate_takes_an_encoding_and_a_decimal_separator(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    lines = [f"{1 + index // 1000},{index % 1000:03}|Zürich" for index in range(2000)]
    (tmp_path / "traffic.csv").write_text("\n".join(["weight|city", *lines]), encoding="cp1252")
    assert "--encoding" in cli("guard calibrate traffic.csv").err
    assert "--decimal" in cli("guard calibrate traffic.csv --encoding cp1252").err
    weight, city = json.loads(cli("guard calibrate traffic.csv --encoding cp1252 --decimal , --json").out)["features"]
    assert 1 < min(weight["edges"]) < max(weight["edges"]) < 3
    assert city["levels"] == ["Zürich"]
