"""The MLflow flavors of neural networks."""

import numpy as np
import pytest
from model_support import predict_members

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


@pytest.mark.parametrize("serialization_format", ["pickle", "pt2"])
def test_pytorch_flavor_gives_the_scores_of_the_module(serialization_format, mlflow, splits, tmp_path):
    import torch

    module, (X, y) = torch.nn.Linear(20, 3), splits[0]
    settings = {"serialization_format": serialization_format, "input_example": X[:2], "pip_requirements": []}
    mlflow.pytorch.save_model(module, tmp_path / "model", **settings)
    expected = predict_members(module, (X, y))
    assert predict_members(tmp_path / "model", (X, y), trust_pickle=True) == pytest.approx(expected, abs=1e-6)


def test_keras_flavor_gives_the_scores_of_the_model(mlflow, splits, tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    import keras

    model, (X, y) = keras.Sequential([keras.Input((20,)), keras.layers.Dense(3, "softmax")]), splits[0]
    mlflow.keras.save_model(model, str(tmp_path / "model"), pip_requirements=[])
    assert predict_members(tmp_path / "model", (X, y)) == pytest.approx(model.predict(X, verbose=0), abs=1e-6)


def test_transformers_flavor_joins_the_network_and_its_tokenizer(mlflow, tmp_path):
    import transformers
    from tiny_classifiers import CLASSES, build_text_classifier, build_tokenizer, generate_texts

    network, tokenizer = build_text_classifier(id2label=dict(enumerate(CLASSES))), build_tokenizer()
    pipeline = transformers.pipeline("text-classification", network, tokenizer=tokenizer)
    mlflow.transformers.save_model(pipeline, tmp_path / "model", pip_requirements=[])
    table = generate_texts(30, seed=0)
    assert np.allclose(predict_members(tmp_path / "model", table), predict_members((network, tokenizer), table))
