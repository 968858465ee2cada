"""A model that no adapter loads gets one message that names it and what to pass instead."""

import joblib
import numpy as np
import pytest
from sklearn.cluster import DBSCAN, KMeans
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from modelassay import InputError
from modelassay.models import LoadOptions, load_target

X = np.arange(20.0).reshape(10, 2)


class CustomClusterer(KMeans):
    pass


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"model": LogisticRegression(), "scaler": StandardScaler()}, "dict of 'model: Logi.*make_pipeline.*--train"),
        ((StandardScaler(), LogisticRegression()), "tuple of '0: StandardScaler', '1: Logi.*--train"),
        (LogisticRegression, "the class LogisticRegression. Pass a trained instance"),
        (LogisticRegression(), "LogisticRegression is not fitted"),
        (make_pipeline(StandardScaler(), LogisticRegression()), "Pipeline is not fitted"),
        (GridSearchCV(LogisticRegression(), {}), "GridSearchCV is not fitted"),
        (KMeans(2).fit(X), "KMeans is neither a classifier nor a regressor.*--train"),
        (IsolationForest(n_estimators=2).fit(X), "IsolationForest is neither a classifier nor a regressor.*--train"),
        (CustomClusterer(2).fit(X), "CustomClusterer is neither a classifier nor a regressor"),
        (DBSCAN().fit(X), "sklearn.DBSCAN, which has no predict method.*--train"),
        (X, "numpy.ndarray, which has no predict method.*--train"),
    ],
)
def test_object_and_its_pickle_are_rejected_by_type(model, message, tmp_path):
    joblib.dump(model, tmp_path / "model.pkl")
    for source in (model, tmp_path / "model.pkl"):
        with pytest.raises(InputError, match=message):
            load_target(source, LoadOptions(trust_pickle=True))


@pytest.mark.parametrize(
    ("file_names", "message"),
    [
        ([], "It contains nothing. Pass the model's file.*--train"),
        (["model.pkl", "scaler.pkl"], "It contains 'model.pkl', 'scaler.pkl'. Pass the model's file"),
        (["saved_model.pb"], "TensorFlow SavedModel.*model.keras.*--train"),
        (["0/run/artifacts/model/MLmodel"], r"contains MLflow models.*0.run.artifacts.model \(the newest of 1\)"),
        (["meta.yaml", "artifacts/plot.png"], "MLflow run without a model.*models/MODEL_ID/artifacts"),
    ],
)
def test_directory_is_rejected_by_its_content(file_names, message, tmp_path):
    for name in file_names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    with pytest.raises(InputError, match=message):
        load_target(tmp_path)
