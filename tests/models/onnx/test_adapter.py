import numpy as np
import pytest
from model_support import predict_members
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support import generate_people

from modelassay import InputError
from modelassay.core import extras


def build_classifier(encoder, column_names):
    columns = make_column_transformer((encoder, column_names), remainder="passthrough", sparse_threshold=0)
    return make_pipeline(columns, LogisticRegression(max_iter=500))


@pytest.mark.parametrize("zipmap", [True, False])
def test_pipeline_predicts_from_a_csv_file_as_the_original(zipmap, tmp_path):
    table, categorical_names = generate_people(300).drop(columns=["income", "job"]), ["region", "branch", "sex"]
    dtypes = {"age": "float32", "score": "float32"} | dict.fromkeys(categorical_names, object)
    X = table.drop(columns="outcome").astype(dtypes)
    model = build_classifier(OneHotEncoder(), categorical_names).fit(X, table["outcome"])
    (tmp_path / "model.bin").write_bytes(to_onnx(model, X[:1], options={"zipmap": zipmap}).SerializeToString())
    table.iloc[:, ::-1].to_csv(tmp_path / "train.csv", index=False)
    scores = predict_members(tmp_path / "model.bin", tmp_path / "train.csv")
    assert scores == pytest.approx(model.predict_proba(X), abs=1e-5)


@pytest.mark.parametrize("has_imputer", [False, True])
def test_categories_are_matched_to_those_in_the_graph(has_imputer, tmp_path):
    dtypes = {"age": "float32", "region": object, "sex": object}
    table = generate_people(300)[[*dtypes, "outcome"]].astype(dtypes)
    table.loc[::7, "region"] = "" if has_imputer else np.nan
    imputers = [SimpleImputer(missing_values="", strategy="constant", fill_value="other")] if has_imputer else []
    encoder, X = make_pipeline(*imputers, OneHotEncoder(handle_unknown="ignore")), table[list(dtypes)]
    model = build_classifier(encoder, ["region", "sex"]).fit(X, table["outcome"])
    exported = to_onnx(model, X[1:2])
    table.assign(region=table["region"].str.swapcase()).to_csv(tmp_path / "train.csv", index=False)
    assert predict_members(exported, tmp_path / "train.csv") == pytest.approx(model.predict_proba(X), abs=1e-5)
    with pytest.raises(InputError, match=r"'sex'.*never saw in training"):
        predict_members(exported, table.assign(sex=table["sex"] + " person"))


def test_regressor_with_a_fixed_batch_size_predicts_every_record(splits):
    X, class_labels = splits[0]
    y = X[:, 0] + class_labels
    model = RandomForestRegressor(5, random_state=0).fit(X, y)
    exported = to_onnx(model, X[:1])
    exported.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 7
    assert predict_members(exported, (X, y)) == pytest.approx(model.predict(X), abs=1e-5)


def test_errors_name_a_corrupt_file_and_a_missing_extra(cli, directory, monkeypatch):
    (directory / "model.onnx").write_bytes(b"\x08\x08 corrupt")
    command = "audit --model model.onnx --members train.csv --non-members test.csv"
    assert "Cannot load the ONNX model" in cli(command).err
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    result = cli(command)
    assert result.status == 2
    assert 'pip install ".[onnx]"' in result.err
