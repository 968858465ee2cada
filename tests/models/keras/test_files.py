import json
import sys
import zipfile

import numpy as np
import pytest
from image_support import load_model_inputs
from keras_support import MEMBERS, build_network, keras, layers

from modelassay import InputError
from modelassay.guard.server.model import load_served_model
from modelassay.models.base import LoadOptions
from modelassay.models.registry import load_target

CUSTOM_LAYER_SOURCE = """
import keras

class Doubling(keras.layers.Layer):
    def call(self, inputs):
        return 2 * inputs
"""


@pytest.mark.parametrize("name", ["model.h5", "legacy.keras", "unzipped"])
def test_other_formats_keep_the_predictions_and_the_step_count(keras_classifier, tmp_path, name):
    if name == "unzipped":
        keras_classifier.save(tmp_path / name, zipped=False)
    else:
        keras_classifier.save(tmp_path / "model.h5")
        (tmp_path / "model.h5").rename(tmp_path / name)
    inputs = load_model_inputs(tmp_path / name, MEMBERS)
    expected = keras_classifier.predict_on_batch(MEMBERS[0])
    np.testing.assert_allclose(inputs.target.predict_scores(inputs.members), expected, atol=1e-6)
    assert inputs.target.trainer.recipe.epochs == 5


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_lambda_layer_needs_trust(tmp_path, suffix):
    build_network(layers.Lambda(lambda values: 2 * values, output_shape=(12,))).save(file := tmp_path / f"a{suffix}")
    with pytest.raises(InputError, match=r"refers to 'Lambda'.*--trust-pickle"):
        load_target(file)
    assert load_target(file, LoadOptions(trust_pickle=True)).parameter_count == 39


def test_module_of_a_custom_layer_is_imported_only_with_trust(tmp_path, monkeypatch):
    (tmp_path / "doubling_layer.py").write_text(CUSTOM_LAYER_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    build_network(__import__("doubling_layer").Doubling()).save(file := tmp_path / "model.keras")
    del sys.modules["doubling_layer"]
    with pytest.raises(InputError, match=r"refers to 'doubling_layer\.Doubling'"):
        load_target(file)
    assert "doubling_layer" not in sys.modules
    assert load_target(file, LoadOptions(trust_pickle=True)).parameter_count == 39


@pytest.mark.parametrize(
    ("settings", "expected_name"),
    [
        ({"activation": {"module": "keras.utils", "class_name": "function", "config": "normalize"}}, "normalize"),
        ({"vocabulary": "words.txt"}, "words.txt"),
    ],
)
def test_configuration_outside_the_allowlist_needs_trust(keras_file, tmp_path, settings, expected_name):
    with zipfile.ZipFile(keras_file) as original, zipfile.ZipFile(tmp_path / "edited.keras", "w") as edited:
        config = json.loads(original.read("config.json"))
        config["config"]["layers"][1]["config"] |= settings
        edited.writestr("config.json", json.dumps(config))
        edited.writestr("model.weights.h5", original.read("model.weights.h5"))
    with pytest.raises(InputError, match=f"{expected_name}.*--trust-pickle"):
        load_target(tmp_path / "edited.keras")


def test_older_keras_needs_trust(keras_file, monkeypatch):
    monkeypatch.setattr(keras, "__version__", "3.9.2")
    with pytest.raises(InputError, match="or upgrade Keras"):
        load_target(keras_file)


def test_weights_file_names_the_fix(keras_classifier, tmp_path):
    keras_classifier.save_weights(tmp_path / "a.weights.h5")
    with pytest.raises(InputError, match=r"without a Keras architecture.*FILE\.py:NAME"):
        load_target(tmp_path / "a.weights.h5")


def test_saved_model_names_the_fix(tmp_path):
    (tmp_path / "saved_model.pb").touch()
    with pytest.raises(InputError, match=r"is a TensorFlow SavedModel.*model\.keras"):
        load_target(tmp_path)


def test_unknown_class_is_named(tmp_path):
    custom_class = type("Unimportable", (layers.Identity,), {"__module__": "__main__"})
    build_network(custom_class()).save(file := tmp_path / "model.keras")
    with pytest.raises(InputError, match=r"Keras cannot load.*'Unimportable'.*FILE\.py:NAME"):
        load_target(file, LoadOptions(trust_pickle=True))


def test_guard_serves_probabilities(keras_classifier, keras_file):
    response = load_served_model(keras_file, trust_pickle=False).predict_response(MEMBERS[0][:2].tolist())
    assert response["classes"] == [0, 1, 2]
    np.testing.assert_allclose(response["probabilities"], keras_classifier.predict_on_batch(MEMBERS[0][:2]), atol=1e-6)
