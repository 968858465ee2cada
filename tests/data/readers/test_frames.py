import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from data_support import assert_source_matches, load_audit_inputs, predict_label_scores
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import build_forest, build_pipeline, fit_on_table, generate_people

from modelassay import InputError
from modelassay.data.readers.sources import open_source

TABLE = generate_people(80)
MODEL = fit_on_table(build_pipeline(build_forest(3)), TABLE)
NUMBERS = TABLE[["age", "score", "outcome"]]


@pytest.mark.parametrize(
    "convert_table",
    [
        pl.from_pandas,
        lambda table: pl.from_pandas(table).lazy(),
        lambda table: pl.from_pandas(table).with_columns(pl.col("region", "outcome").cast(pl.Categorical)),
        lambda table: (pl.from_pandas(table).drop("outcome"), pl.from_pandas(table)["outcome"]),
        lambda table: (pl.from_pandas(table).drop("outcome"), pl.from_pandas(table).select("outcome")),
        pa.Table.from_pandas,
        lambda table: (pa.Table.from_pandas(table.drop(columns="outcome")), pa.array(table["outcome"])),
        datasets.Dataset.from_pandas,
        lambda table: datasets.Dataset.from_pandas(table[::-1], preserve_index=False).select(range(79, -1, -1)),
        lambda table: datasets.Dataset.from_pandas(table).with_format("numpy"),
    ],
)
def test_table_of_another_library_matches_the_data_frame(convert_table):
    assert_source_matches(MODEL, convert_table(TABLE), TABLE)


def test_saved_dataset_matches_the_data_frame(tmp_path):
    splits = datasets.DatasetDict(train=datasets.Dataset.from_pandas(TABLE), test=datasets.Dataset.from_pandas(TABLE))
    splits.save_to_disk(tmp_path)
    assert_source_matches(MODEL, tmp_path / "train", TABLE)
    for source in (splits, tmp_path):
        with pytest.raises(InputError, match=r"has the splits 'train', 'test'. Pass one of them"):
            open_source(source, "members", (), None)


def test_streamed_dataset_is_rejected():
    with pytest.raises(InputError, match="without streaming=True"):
        open_source(datasets.Dataset.from_pandas(TABLE).to_iterable_dataset(), "members", (), None)


@pytest.mark.parametrize("classes", [("yes", "no"), (0, 1)])
def test_class_label_column_matches_the_names_or_the_integers(classes):
    indices = (NUMBERS["outcome"] == "no").astype(int)
    table = NUMBERS.assign(outcome=np.array(classes)[indices])
    model = fit_on_table(build_forest(3), table)
    dataset = datasets.Dataset.from_pandas(NUMBERS.assign(outcome=indices))
    dataset = dataset.cast_column("outcome", datasets.ClassLabel(names=["yes", "no"]))
    assert predict_label_scores(model, dataset) == predict_label_scores(model, table)


def test_dataset_with_an_array_column_is_read_as_a_matrix():
    X, y = NUMBERS[["age", "score"]].to_numpy(), (NUMBERS["outcome"] == "yes").to_numpy(int)
    model, dataset = build_forest(3).fit(X, y), datasets.Dataset.from_dict({"x": X.tolist(), "outcome": y})
    assert predict_label_scores(model, dataset) == predict_label_scores(model, (X, y))


@pytest.mark.parametrize("convert_table", [pl.from_pandas, pd.DataFrame])
def test_model_that_needs_polars_receives_it(convert_table):
    step = FunctionTransformer(lambda frame: frame.with_columns(pl.col("age") * 2))
    features = pl.from_pandas(NUMBERS).drop("outcome")
    model = make_pipeline(step, build_forest(3)).fit(features, NUMBERS["outcome"])
    inputs = load_audit_inputs(model, convert_table(NUMBERS))
    np.testing.assert_array_equal(inputs.target.predict_scores(inputs.members), model.predict_proba(features))
    refit = inputs.target.trainer.fit(inputs.members, 0)
    np.testing.assert_array_equal(refit.predict_scores(inputs.members), model.predict_proba(features))


def test_function_receives_the_polars_types():
    source = pl.from_pandas(TABLE).with_columns(pl.col("sex").cast(pl.Enum(["M", "F"])), pl.col("age").cast(pl.Int8))
    schemas = []

    def predict_scores(frame):
        schemas.append(frame.schema)
        return MODEL.predict_proba(frame.to_pandas())

    load_audit_inputs(predict_scores, source)
    assert schemas and all(schema == source.drop("outcome").schema for schema in schemas)


def test_function_of_pandas_frames_accepts_a_polars_source():
    def predict_scores(frame):
        return MODEL.predict_proba(frame.loc[:, :])

    assert predict_label_scores(predict_scores, pl.from_pandas(TABLE)) == predict_label_scores(MODEL, TABLE)
