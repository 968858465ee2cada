import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from data_support import load_audit_inputs
from polars.testing import assert_frame_equal, assert_series_equal
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from support import build_forest, build_pipeline, fit_on_table, generate_people

from modelassay import InputError

TABLE = generate_people(60).astype({"sex": "category", "age": "int16", "outcome": "category"})
FEATURES = TABLE.drop(columns="outcome")
MODEL = fit_on_table(build_pipeline(build_forest(3)), TABLE)
WIDE_TABLE = TABLE.assign(note="text", weight=np.arange(60) % 3 + 1)[["note", "outcome", *FEATURES, "weight"]]
IS_YES = (TABLE["outcome"] == "yes").astype(int)


def get_source_argument(source, **config):
    """Return what a training function of one parameter receives."""
    calls = []

    def train_model(table, seed=0):
        calls.append(table)
        return lambda rows: MODEL.predict_proba(rows)

    inputs = load_audit_inputs(MODEL, source, recipe=train_model, **config)
    inputs.target.trainer.fit(inputs.members, 0)
    [argument] = calls
    return argument


def get_pair_arguments(model, source, **config):
    calls = []
    inputs = load_audit_inputs(
        model, source, recipe=lambda X, y: calls.append((X, y)) or (lambda rows: model.predict_proba(rows)), **config
    )
    inputs.target.trainer.fit(inputs.members, 0)
    [arguments] = calls
    return arguments


def test_function_of_one_parameter_receives_the_table():
    table = WIDE_TABLE.set_axis(pd.Index(np.arange(60) * 7, name="key"))
    pd.testing.assert_frame_equal(get_source_argument(table, id="key"), table)
    assert_frame_equal(get_source_argument(pl.from_pandas(WIDE_TABLE)), pl.from_pandas(WIDE_TABLE))
    arrow_table = pa.Table.from_pandas(WIDE_TABLE)
    argument = get_source_argument(arrow_table)
    assert (argument.schema, argument.to_pylist()) == (arrow_table.schema, arrow_table.to_pylist())


def test_function_of_one_parameter_receives_the_dataset():
    dataset = datasets.Dataset.from_pandas(WIDE_TABLE.astype({"sex": str}).assign(outcome=1 - IS_YES))
    dataset = dataset.cast_column("outcome", datasets.ClassLabel(names=["yes", "no"]))
    argument = get_source_argument(dataset)
    assert (argument.features, argument.to_list()) == (dataset.features, dataset.to_list())


def test_function_of_one_parameter_receives_a_file_as_a_data_frame(tmp_path):
    WIDE_TABLE.to_csv(tmp_path / "a.csv", index=False)
    pd.testing.assert_frame_equal(
        get_source_argument(tmp_path / "a.csv"), WIDE_TABLE, check_dtype=False, check_categorical=False
    )


@pytest.mark.parametrize("source", [TABLE, (FEATURES, TABLE["outcome"])], ids=["table", "pair"])
def test_pandas_types_are_kept(source):
    X, y = get_pair_arguments(MODEL, source)
    pd.testing.assert_frame_equal(X, FEATURES)
    pd.testing.assert_series_equal(y, TABLE["outcome"])


def test_polars_types_are_kept():
    features, labels = pl.from_pandas(FEATURES), pl.Series("outcome", TABLE["outcome"].tolist())
    X, y = get_pair_arguments(MODEL, (features, labels))
    assert_frame_equal(X, features)
    assert_series_equal(y, labels)


def test_lists_are_kept():
    texts, labels = [f"word{index} {label}" for index, label in enumerate(TABLE["outcome"])], IS_YES.tolist()
    model = make_pipeline(CountVectorizer(), build_forest(3)).fit(texts, labels)
    assert get_pair_arguments(model, (texts, labels)) == (texts, labels)


def test_one_hot_labels_are_kept():
    one_hot = np.eye(2, dtype=np.float32)[IS_YES]
    np.testing.assert_array_equal(get_pair_arguments(MODEL, (FEATURES, one_hot))[1], one_hot, strict=True)


def fit_pipeline(X, y):
    return build_pipeline(build_forest(3)).fit(X, y)


@pytest.mark.parametrize(
    "train_model",
    [
        lambda X, y: fit_pipeline(X, (y == "no").astype(int)),
        fit_pipeline,
        lambda X, y: fit_pipeline(X, y == 1),
        lambda X, y: fit_pipeline(X, y.reshape(-1)),
        lambda X, y: (lambda model: lambda rows: model.predict_proba(rows))(fit_pipeline(X, y)),
    ],
    ids=["recodes", "keeps_labels", "expects_classes", "expects_array", "returns_function"],
)
def test_recoded_labels_give_the_same_model(train_model):
    model = fit_pipeline(FEATURES, 1 - IS_YES)
    inputs = load_audit_inputs(model, TABLE, recipe=train_model, label_values={"yes": 0, "no": 1})
    scores = inputs.target.trainer.fit(inputs.members, 0).predict_scores(inputs.members)
    np.testing.assert_allclose(scores, model.predict_proba(FEATURES))


def test_error_comes_from_the_call_with_the_given_form():
    def train_model(table):
        raise InputError(f"received {list(table)[-1]}")

    inputs = load_audit_inputs(MODEL, TABLE, recipe=train_model)
    with pytest.raises(InputError, match="received outcome"):
        inputs.target.trainer.fit(inputs.members, 0)


def test_torch_function_receives_one_hot_labels():
    import torch

    one_hot, received_labels = torch.eye(2)[IS_YES.tolist()], []

    def train_module(X, y):
        received_labels.append(y)
        return torch.nn.Linear(3, 2)

    inputs = load_audit_inputs(torch.nn.Linear(3, 2), (torch.eye(60, 3), one_hot), recipe=train_module)
    inputs.target.trainer.fit(inputs.members, 0)
    assert torch.equal(received_labels[0], one_hot)
