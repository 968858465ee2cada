"""Loading MLflow model directories by their flavor."""

import sys

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xgboost
import yaml
from model_support import load_audit_inputs, predict_members
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression
from support import run_membership_audit

from modelassay import InputError
from modelassay.core.files import compute_file_digest
from modelassay.models import LoadOptions, ModelSource, load_target
from modelassay.models.registry import is_language_model

X = np.random.default_rng(0).normal(size=(100, 3)).astype(np.float32)
Y = (X[:, 0] + np.random.default_rng(1).normal(size=100) > 0).astype(int)
TABLE = pd.DataFrame(X, columns=["a", "b", "c"])
LINEAR_MODEL = LogisticRegression().fit(X, Y)
CUSTOM_CODE = """
from sklearn.linear_model import LogisticRegression

class PackagedClassifier(LogisticRegression):
    pass
"""


def write_manifest(directory, flavors):
    directory.mkdir(exist_ok=True)
    (directory / "MLmodel").write_text(yaml.safe_dump({"flavors": flavors}))
    return directory


@pytest.mark.parametrize(
    ("flavor", "estimator", "settings"),
    [
        ("sklearn", LogisticRegression(), {"serialization_format": "pickle"}),
        ("sklearn", LogisticRegression(), {"serialization_format": "cloudpickle"}),
        ("xgboost", xgboost.XGBClassifier(n_estimators=3, n_jobs=1), {}),
        ("lightgbm", lightgbm.LGBMClassifier(n_estimators=3, n_jobs=1, verbose=-1), {"serialization_format": "pickle"}),
        ("catboost", catboost.CatBoostClassifier(3, verbose=0, allow_writing_files=False), {}),
    ],
)
def test_estimator_keeps_its_scores_and_its_trainer(flavor, estimator, settings, mlflow, tmp_path):
    getattr(mlflow, flavor).save_model(estimator.fit(X, Y), tmp_path / "model", pip_requirements=[], **settings)
    is_pickle = "serialization_format" in settings
    if is_pickle:
        with pytest.raises(InputError, match="--trust-pickle"):
            load_target(tmp_path / "model")
    inputs = load_audit_inputs(tmp_path / "model", (X, Y), trust_pickle=is_pickle)
    assert inputs.target.predict_scores(inputs.members) == pytest.approx(estimator.predict_proba(X), abs=1e-6)
    assert inputs.target.trainer


def test_statsmodels_and_onnx_flavors_keep_their_scores(mlflow, tmp_path):
    results = sm.Logit(Y, X).fit(disp=False)
    mlflow.statsmodels.save_model(results, tmp_path / "logit", pip_requirements=[])
    assert predict_members(tmp_path / "logit", (X, Y), trust_pickle=True)[:, 1] == pytest.approx(results.predict())
    mlflow.onnx.save_model(to_onnx(LINEAR_MODEL, X[:1]), tmp_path / "onnx", pip_requirements=[])
    assert predict_members(tmp_path / "onnx", (X, Y)) == pytest.approx(LINEAR_MODEL.predict_proba(X), abs=1e-5)


def test_signature_names_the_columns_of_a_model_that_was_fitted_on_an_array(mlflow, tmp_path):
    settings = {"signature": mlflow.models.infer_signature(TABLE), "serialization_format": "skops"}
    mlflow.sklearn.save_model(LINEAR_MODEL, tmp_path / "model", pip_requirements=[], **settings)
    scores = predict_members(tmp_path / "model" / "MLmodel", TABLE[["c", "a", "b"]].assign(y=Y, note="unused"))
    assert scores == pytest.approx(LINEAR_MODEL.predict_proba(X), abs=1e-6)


@pytest.mark.filterwarnings("ignore")
def test_python_function_requires_trust_and_receives_the_dtypes_of_its_signature(mlflow, tmp_path):
    class Scorer(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return 1 / (1 + np.exp(-model_input["a"]))

    directory, signature = tmp_path / "model", mlflow.models.infer_signature(TABLE)
    mlflow.pyfunc.save_model(directory, python_model=Scorer(), signature=signature, pip_requirements=[])
    TABLE.assign(y=Y).to_csv(tmp_path / "train.csv", index=False)
    with pytest.raises(InputError, match=r"python_function model.*--trust-pickle"):
        load_target(directory)
    for model in (directory, mlflow.pyfunc.load_model(directory)):
        scores = predict_members(model, tmp_path / "train.csv", trust_pickle=True)
        assert scores[:, 1] == pytest.approx(1 / (1 + np.exp(-X[:, 0])), abs=1e-6)


def test_saved_code_is_imported_only_with_trust(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    directory = write_manifest(tmp_path / "model", {"sklearn": {"pickled_model": "model.pkl", "code": "code"}})
    (directory / "code").mkdir()
    (directory / "code" / "packaged_classifier.py").write_text(CUSTOM_CODE)
    (directory / "model.pkl").write_bytes(b"cpackaged_classifier\nPackagedClassifier\n.")  # the class itself
    digest = compute_file_digest(directory)
    with pytest.raises(InputError, match="--trust-pickle"):
        load_target(directory)
    assert str(directory / "code") not in sys.path
    with pytest.raises(InputError, match="The model is the class PackagedClassifier"):
        load_target(directory, LoadOptions(trust_pickle=True))
    assert compute_file_digest(directory) == digest
    (directory / "code" / "packaged_classifier.py").write_text("")
    assert compute_file_digest(directory) != digest


@pytest.mark.parametrize(
    ("flavors", "message"),
    [
        ({"sklearn": {"pickled_model": "../outside.pkl"}}, "outside its directory"),
        ({"sklearn": {"pickled_model": "link.pkl"}}, "outside its directory"),
        ({"sklearn": {"pickled_model": "model.pkl", "code": ".."}}, "outside its directory"),
        ({"xgboost": {"data": "absent.ubj"}}, "absent.ubj does not exist, but MLmodel refers to it"),
        ({"spark": {"model_data": "sparkml"}}, r"flavors \('spark'\) no adapter loads.*--train"),
        ({"transformers": {"source_model_name": "owner/model"}}, "not the complete weights"),
        ({"transformers": {"model_binary": "model", "peft_adaptor": "peft"}}, "not the complete weights"),
        (["sklearn"], "not a valid MLmodel file"),
    ],
)
def test_invalid_manifest_is_rejected(flavors, message, tmp_path):
    directory = write_manifest(tmp_path / "model", flavors)
    (tmp_path / "outside.pkl").touch()
    (directory / "link.pkl").symlink_to(tmp_path / "outside.pkl")
    with pytest.raises(InputError, match=message):
        load_target(directory, LoadOptions(trust_pickle=True))


@pytest.mark.parametrize("uri", ["runs:/0123abcd/model", "models:/churn/3", "models:/churn@champion"])
def test_uri_is_rejected_with_the_download_command(uri):
    assert not is_language_model(ModelSource.from_value(uri))
    with pytest.raises(InputError, match="mlflow artifacts download"):
        load_target(uri)


@pytest.mark.slow
def test_report_records_the_digest_of_the_directory(mlflow, splits, tmp_path):
    directory, model = tmp_path / "model", LogisticRegression().fit(*splits[0])
    mlflow.sklearn.save_model(model, directory, serialization_format="skops", pip_requirements=[])
    result = run_membership_audit(directory, *splits[:2], membership={"references": 4})
    assert result.conditions.model.file_digest == compute_file_digest(directory)
