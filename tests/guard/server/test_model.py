"""`guard serve` loads every type of classifier and regressor that the audit does."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from scipy.special import softmax
from skl2onnx import to_onnx
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from starlette.testclient import TestClient

from modelassay import InputError
from modelassay.guard.server.app import create_guarded_app

X = np.random.default_rng(0).normal(size=(90, 4)).astype(np.float32)
Y = X[:, :3].argmax(axis=1)
CLASSES = np.array(["a", "b", "c"])
CLASSES_CONFIG = '[web]\nclasses = ["a", "b", "c"]\n'
ROWS = X[:6].tolist()


@pytest.fixture
def post_rows(tmp_path):
    """A function that serves a model from `tmp_path` behind a guard, and returns the response to `rows`."""

    def send_request(model_name, rows=ROWS, config="", trust_pickle=False):
        (tmp_path / "guard.toml").write_text(config or "# The defaults.")
        app = create_guarded_app(tmp_path / model_name, tmp_path / "guard.toml", trust_pickle=trust_pickle)
        return TestClient(app).post("/predict", json={"instances": rows})

    return send_request


def assert_classifier_response(response, classes, probabilities):
    body = response.json()
    assert body["classes"] == list(classes)
    assert np.array(body["probabilities"]) == pytest.approx(probabilities, abs=1e-5)
    assert body["predictions"] == [classes[index] for index in probabilities.argmax(axis=1)]


@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize("classes", [["a", "b", "c"], [10, 20, 30]])
def test_onnx_classifier_is_served_with_the_labels_in_its_graph(zipmap, classes, post_rows, tmp_path):
    model = LogisticRegression().fit(X, np.array(classes)[Y])
    (tmp_path / "model.onnx").write_bytes(to_onnx(model, X[:1], options={"zipmap": zipmap}).SerializeToString())
    assert_classifier_response(post_rows("model.onnx"), classes, model.predict_proba(X[:6]))


def test_onnx_regressor_is_served(post_rows, tmp_path):
    model = LinearRegression().fit(X, X.sum(axis=1))
    (tmp_path / "model.onnx").write_bytes(to_onnx(model, X[:1]).SerializeToString())
    assert post_rows("model.onnx").json() == {"predictions": pytest.approx(model.predict(X[:6]), abs=1e-5)}


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_booster_file_is_served_with_class_indices_or_configured_classes(library, class_count, post_rows, tmp_path):
    table, labels = pd.DataFrame(X, columns=list("wxyz")), Y % class_count
    if library == "lightgbm":
        model = lightgbm.LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1).fit(table, labels)
        model.booster_.save_model(tmp_path / "model.json")
    else:
        model = xgboost.XGBClassifier(n_estimators=3, n_jobs=1).fit(table, labels)
        model.save_model(tmp_path / "model.json")
    rows, expected = table.iloc[:6, ::-1].to_dict("records"), model.predict_proba(table[:6])
    assert_classifier_response(post_rows("model.json", rows), range(class_count), expected)
    classes = CLASSES[:class_count].tolist()
    assert_classifier_response(post_rows("model.json", rows, f"[web]\nclasses = {classes}"), classes, expected)


def test_torch_file_requires_trust_and_its_logits_are_served_as_probabilities(post_rows, tmp_path):
    import torch

    torch.manual_seed(0)
    torch.save(module := torch.nn.Linear(4, 3), tmp_path / "model.pt")
    expected = module(torch.tensor(X[:6])).softmax(dim=1).detach().numpy()
    with pytest.raises(InputError, match="--trust-pickle"):
        post_rows("model.pt")
    assert_classifier_response(post_rows("model.pt", config=CLASSES_CONFIG, trust_pickle=True), CLASSES, expected)


def test_weights_file_is_served_with_its_architecture(tmp_path, cli, monkeypatch):
    import torch

    monkeypatch.chdir(tmp_path)
    torch.save((module := torch.nn.Linear(4, 3)).state_dict(), "weights.pt")
    (tmp_path / "network.py").write_text("import torch\ndef build_module():\n    return torch.nn.Linear(4, 3)\n")
    (tmp_path / "guard.toml").write_text(CLASSES_CONFIG)
    apps = []
    monkeypatch.setattr("modelassay.guard.server.app.run_server", lambda app, **address: apps.append(app))
    command = "guard serve weights.pt --settings guard.toml --trust-pickle"
    assert "--architecture" in cli(command).err
    assert cli(command, "--architecture", "network.py:build_module").status == 0
    expected = module(torch.tensor(X[:6])).softmax(dim=1).detach().numpy()
    assert_classifier_response(TestClient(apps[0]).post("/predict", json={"instances": ROWS}), CLASSES, expected)


@pytest.fixture
def serve_function(post_rows, tmp_path):
    """A function that serves a Python function of `X` that returns `expression`."""

    def send_request(expression, config=CLASSES_CONFIG, rows=ROWS):
        (tmp_path / "served.py").write_text(f"import numpy as np\ndef predict(X):\n    return {expression}\n")
        return post_rows("served.py:predict", rows, config, trust_pickle=True)

    return send_request


def test_logits_between_0_and_1_are_not_taken_for_probabilities(serve_function):
    rows = [[0.1, 0.9, 0.8, 0], [-1, 2, 3, 0]]
    for count in (1, 2):
        expected = softmax(np.array(rows)[:count, :3], axis=1)
        assert_classifier_response(serve_function("X[:, :3]", rows=rows[:count]), CLASSES, expected)


def test_function_that_returns_class_indices_is_served_with_labels(serve_function):
    assert_classifier_response(serve_function("X[:, :3].argmax(axis=1)"), CLASSES, np.eye(3)[Y[:6]])


def test_function_without_classes_is_served_unchanged_and_cannot_get_class_hardening(serve_function):
    assert serve_function("X[:, 0]", config="").json() == {"predictions": [row[0] for row in ROWS]}
    with pytest.raises(InputError, match=r"list its classes in web\.classes"):
        serve_function("X[:, :3]", config="[hardening]\nlabel_only = true")


def test_hardening_applies_to_a_function(serve_function):
    response = serve_function("X[:, :3]", config=CLASSES_CONFIG + "[hardening]\nlabel_only = true")
    assert_classifier_response(response, CLASSES, np.eye(3)[Y[:6]])


def test_only_the_scores_among_several_outputs_are_served(serve_function):
    assert_classifier_response(serve_function("X, X[:, :3]"), CLASSES, softmax(X[:6, :3], axis=1))
    response = serve_function("X, X[:, :3]", config="")
    assert response.status_code == 422
    assert "has 2 outputs" in response.text


def test_single_logit_is_rejected_since_it_is_ambiguous(serve_function):
    response = serve_function("10 * X[:, 0]", config='[web]\nclasses = ["no", "yes"]')
    assert response.status_code == 422
    assert "sigmoid" in response.text


def test_exception_of_the_model_is_not_sent_to_the_client(serve_function):
    response = serve_function("float('TRAINING-VALUE')")
    assert response.status_code == 422
    assert "TRAINING-VALUE" not in response.text


@pytest.mark.parametrize(
    ("model", "rows", "labels"),
    [
        (LinearRegression(), X.tolist(), X[:, :2]),
        (FixedThresholdClassifier(LogisticRegression(), threshold=0.99), X.tolist(), Y == 0),
        (make_pipeline(CountVectorizer(), LogisticRegression()), ["red car", "blue sky"] * 3, [0, 1] * 3),
        (
            make_pipeline(DictVectorizer(), LogisticRegression()),
            [{"a": 1, "b": "x"}, {"a": 2, "b": "y"}] * 3,
            [0, 1] * 3,
        ),
    ],
    ids=["several outputs", "threshold", "texts", "dictionaries"],
)
def test_estimator_serves_the_results_of_its_predict_method(model, rows, labels, post_rows, tmp_path):
    skops.io.dump(model.fit(rows, labels), tmp_path / "model.skops")
    assert post_rows("model.skops", rows[:6]).json()["predictions"] == model.predict(rows[:6]).tolist()


def test_language_model_is_rejected_before_it_is_loaded(cli, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    result = cli("guard serve", tmp_path)
    assert result.status == 2
    assert "is a language model" in result.err


def test_mistyped_path_is_not_taken_for_a_hub_name(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "does not exist" in cli("guard serve models/forest").err
