"""Helpers for the tests that read records."""

import gzip
import io

import numpy as np
import pandas as pd
from support import build_forest, build_pipeline, fit_on_table, generate_people

from modelassay.auditing.config_merging import load_config
from modelassay.auditing.loading.inputs import InMemoryInputs, load_inputs
from modelassay.data.column_roles import RequestedColumns
from modelassay.data.input_spec import ReadOptions
from modelassay.data.parsing import open_dataset, parse_records
from modelassay.data.readers.tables import read_table
from modelassay.data.resolution import resolve_input_spec
from modelassay.models.sklearn.adapter import build_sklearn_target

PEOPLE = generate_people(120)
SIMPLE_PEOPLE = PEOPLE[["age", "score", "sex", "outcome"]]
"""Without missing values, codes, or categories that look like missing values."""
SMALL_TABLE = pd.DataFrame({"age": range(20, 30), "job": ["cook", "nurse"] * 5, "outcome": ["no", "yes"] * 5})
SMALL_CSV = SMALL_TABLE.to_csv(index=False)
SMALL_TABLE_CELLS = SMALL_TABLE.astype(str).to_dict("list")


def write_file(directory, content, name="a.csv"):
    """Write bytes unchanged, or a string or a DataFrame as UTF-8, gzipped if `name` ends with .gz."""
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False)
    if isinstance(content, str):
        content = gzip.compress(content.encode()) if name.lower().endswith(".gz") else content.encode()
    (directory / name).write_bytes(content)
    return directory / name


def build_workbook(**sheets):
    content = io.BytesIO()
    with pd.ExcelWriter(content, engine="openpyxl") as workbook:
        for name, table in sheets.items():
            table.to_excel(workbook, sheet_name=name, index=False)
    return content.getvalue()


def read_content(directory, content, expected_names=tuple(SMALL_TABLE), name="a.csv"):
    return read_table(write_file(directory, content, name), expected_names)


def get_cells(table):
    return table.cells.astype(str).to_dict("list")


def load_members(source, schema, *, label=None, sensitive=(), score_fit=None, **options):
    """Return the input spec that is resolved from `source`, and its records."""
    options = ReadOptions(requested_columns=RequestedColumns(label, sensitive), **options)
    dataset = open_dataset(source, schema, options, role="members")
    spec = resolve_input_spec(dataset, schema, options, score_fit=score_fit)
    return spec, parse_records(dataset, spec, is_training_set=True).records


def load_estimator_records(estimator, source, label="outcome", **options):
    target = build_sklearn_target(estimator)
    _, records = load_members(source, target.schema, label=label, score_fit=target.compute_negative_mse, **options)
    return records


def assert_source_matches(estimator, source, expected_table, label="outcome", **options):
    """Assert that `source` gives the predictions and the digest of `expected_table`."""
    records = load_estimator_records(estimator, source, label, **options)
    predict = getattr(estimator, "predict_proba", estimator.predict)
    np.testing.assert_allclose(predict(records.to_model_input()), predict(expected_table.drop(columns=label)))
    assert records.compute_digest() == load_estimator_records(estimator, expected_table, label).compute_digest()


def build_prediction_function(table, preprocess=lambda rows: rows):
    """Return a model that declares no schema."""
    estimator = fit_on_table(build_pipeline(build_forest(5)), preprocess(table))
    return lambda rows: estimator.predict_proba(preprocess(rows))


def load_audit_inputs(model, source, **config):
    """Load any type of model, with `source` as both the members and the non-members."""
    return load_inputs(load_config(None, {"label": "outcome", **config}), InMemoryInputs(model, source, source), False)


def predict_label_scores(model, source, **config):
    """Return the model's score for each record's true class."""
    inputs = load_audit_inputs(model, source, **config)
    members = inputs.members
    return inputs.target.predict_scores(members)[np.arange(len(members)), members.labels].tolist()
