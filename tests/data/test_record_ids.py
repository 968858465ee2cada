import pandas as pd
import polars as pl
import pytest
from data_support import load_audit_inputs
from support import build_forest, fit_on_table, generate_people, get_results, run_audit

from modelassay import InputError
from modelassay.data.column_roles import RequestedColumns
from modelassay.data.records import ID_COLUMN
from modelassay.data.texts import open_texts, parse_texts, resolve_text_columns

TABLE = generate_people(60)[["age", "score", "outcome"]]
MODEL = fit_on_table(build_forest(3), TABLE)
PADDED_IDS = [f"{index:05}" for index in range(60)]
LARGE_IDS = [2**62 + index for index in range(60)]


@pytest.mark.parametrize(
    ("file_name", "ids"),
    [
        ("a.csv", PADDED_IDS),
        ("a.csv", LARGE_IDS),
        ("a.jsonl", LARGE_IDS),
        ("a.parquet", LARGE_IDS),
        ("a.xlsx", PADDED_IDS),
        ("a.xlsx", list(range(60))),
    ],
)
def test_ids_are_kept_as_written(file_name, ids, tmp_path):
    table, file = TABLE.assign(key=ids), tmp_path / file_name
    writers = {
        ".csv": lambda: table.to_csv(file, index=False),
        ".jsonl": lambda: table.to_json(file, orient="records", lines=True),
        ".parquet": lambda: table.set_index("key").to_parquet(file),
        ".xlsx": lambda: table.to_excel(file, index=False),
    }
    writers[file.suffix]()
    inputs = load_audit_inputs(MODEL, file, id="key", label=None)
    for records in (inputs.members, inputs.non_members):
        assert list(map(str, records.metadata[ID_COLUMN])) == list(map(str, ids))


@pytest.mark.parametrize(
    "source",
    [
        TABLE.set_axis(pd.Index(LARGE_IDS, name="key")),
        (TABLE.drop(columns="outcome").set_axis(pd.Index(LARGE_IDS, name="key")), TABLE["outcome"]),
        pl.from_pandas(TABLE.assign(key=LARGE_IDS)),
    ],
)
def test_id_is_no_feature_and_changes_no_digest(source):
    records = load_audit_inputs(lambda rows: MODEL.predict_proba(rows), source, id="key").members
    expected = load_audit_inputs(lambda rows: MODEL.predict_proba(rows), TABLE).members
    assert records.metadata[ID_COLUMN].tolist() == LARGE_IDS
    assert records.compute_exact_digest() == expected.compute_exact_digest()


def test_function_that_needs_the_id_receives_it():
    table = TABLE.assign(key=PADDED_IDS)
    inputs = load_audit_inputs(lambda rows: MODEL.predict_proba(rows.drop(columns="key")), table, id="key")
    assert list(inputs.members.features) == ["age", "score", "key"]


@pytest.mark.parametrize(
    ("table", "message"),
    [(TABLE, "has no id column 'key'"), (TABLE.assign(key=[*LARGE_IDS[1:], None]), "have lost digits")],
)
def test_unusable_id_column_is_rejected(table, message):
    with pytest.raises(InputError, match=message):
        load_audit_inputs(MODEL, table, id="key")


def test_id_changes_no_metric_and_enters_no_report():
    splits = [
        generate_people(100, seed)[["age", "score", "outcome"]].assign(key=[f"zq{seed}-{row}" for row in range(100)])
        for seed in (0, 1)
    ]
    model = fit_on_table(build_forest(3), splits[0].drop(columns="key"))
    settings = {"label": "outcome", "only": "membership", "membership": {"references": 4}}
    result = run_audit(model, *splits, id="key", **settings)
    assert get_results(result) == get_results(run_audit(model, *splits, **settings))
    assert "zq" not in result.to_json() + result.to_html()


def test_texts_keep_their_ids():
    table = open_texts(pl.DataFrame({"key": PADDED_IDS, "body": "a text"}), "members", ["key"], "utf-8")
    records = parse_texts(table, resolve_text_columns(table, RequestedColumns(record_id="key")))
    assert records.metadata[ID_COLUMN].tolist() == PADDED_IDS
