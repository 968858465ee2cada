import json

import numpy as np
import pandas as pd
import pytest
from image_support import generate_images, load_model_inputs, save_images
from keras_support import MEMBERS, build_network, fit_network, generate_records, keras, layers
from support import run_membership_audit

from modelassay import InputError
from modelassay.models.keras.cloning import clone_model
from modelassay.training.weighting import Weighting

X, Y = MEMBERS
LEARNABLE_LABELS = X[:, :3].argmax(axis=1)


def assert_refit_learns(inputs, **hyperparameters):
    """The fit has enough steps for a linear relation, which it can learn only from correctly encoded labels."""
    members = inputs.members
    trainer = inputs.target.trainer.with_hyperparameters({"epochs": 8, "learning_rate": 0.1, **hyperparameters})
    predictions = trainer.fit(members, seed=0).predict_labels(members)
    if members.spec.classes:
        assert (predictions == members.labels).mean() > 0.8
    else:
        assert np.corrcoef(predictions, members.labels)[0, 1] > 0.8


@pytest.mark.parametrize(
    ("units", "activation", "loss", "fit_labels", "labels", "expected_type"),
    [
        (3, "softmax", "categorical_crossentropy", np.eye(3)[LEARNABLE_LABELS], LEARNABLE_LABELS, "probabilities"),
        (3, None, keras.losses.SparseCategoricalCrossentropy(True), LEARNABLE_LABELS, LEARNABLE_LABELS, "margins"),
        (1, "sigmoid", "binary_crossentropy", X[:, 0] > 0, np.where(X[:, 0] > 0, "yes", "no"), "probabilities"),
        (1, None, "mae", X[:, 0], X[:, 0], "values"),
    ],
    ids=["one_hot", "logits", "sigmoid", "regressor"],
)
def test_labels_are_encoded_for_the_loss(units, activation, loss, fit_labels, labels, expected_type):
    model = fit_network(build_network(units=units, activation=activation), X, fit_labels * 1.0, loss=loss)
    inputs = load_model_inputs(model, (X, labels))
    assert inputs.target.output_type == expected_type
    assert_refit_learns(inputs)


def test_dict_inputs_take_the_columns_with_their_names():
    table = pd.DataFrame({"note": "a", "width": X[:, 0], "age": X[:, 1], "y": (X[:, 0] > 0) * 1})
    tensors = {name: keras.Input((1,)) for name in ("width", "age")}
    model = keras.Model(tensors, layers.Dense(1, "sigmoid")(layers.Concatenate()(list(tensors.values()))))
    columns = {name: table[[name]].to_numpy() for name in tensors}
    inputs = load_model_inputs(fit_network(model, columns, table["y"], loss="binary_crossentropy"), table, label="y")
    scores = inputs.target.predict_scores(inputs.members)
    np.testing.assert_allclose(scores[:, 1:], model.predict_on_batch(columns), atol=1e-6)
    assert_refit_learns(inputs)


def test_wide_inputs_take_consecutive_columns():
    tensors, arrays = [keras.Input((2,)), keras.Input((10,))], [X[:, :2], X[:, 2:]]
    model = fit_network(keras.Model(tensors, layers.Dense(3, "softmax")(layers.Concatenate()(tensors))), arrays)
    inputs = load_model_inputs(model, MEMBERS)
    np.testing.assert_allclose(inputs.target.predict_scores(inputs.members), model.predict_on_batch(arrays), atol=1e-6)


def test_subclassed_model_is_retrained():
    class Classifier(keras.Model):
        def __init__(self, **keywords):
            super().__init__(**keywords)
            self.normalization, self.head = layers.Normalization(), layers.Dense(3, "softmax")

        def call(self, inputs):
            return self.head(self.normalization(inputs))

    model = Classifier()
    model.normalization.adapt(X + 50)
    assert_refit_learns(load_model_inputs(fit_network(model, X + 50, LEARNABLE_LABELS), (X + 50, LEARNABLE_LABELS)))


@pytest.mark.parametrize("has_heads", [False, True])
def test_several_labels_are_trained_jointly(has_heads):
    labels, tensor = (X[:, :2] > [0, 0.3]) * 1, keras.Input((12,))
    outputs = (
        [layers.Dense(1, "sigmoid")(tensor) for _ in range(2)] if has_heads else layers.Dense(2, "sigmoid")(tensor)
    )
    fit_labels, loss = (list(labels.T), ["binary_crossentropy"] * 2) if has_heads else (labels, "binary_crossentropy")
    inputs = load_model_inputs(fit_network(keras.Model(tensor, outputs), X, fit_labels, loss=loss), (X, labels))
    assert len(inputs.members.spec.outputs) == 2
    assert_refit_learns(inputs)


def test_clone_keeps_frozen_and_adapted_layers_and_nothing_else():
    normalization = layers.Normalization()
    normalization.adapt(X)
    backbone = keras.Sequential([keras.Input((12,)), layers.Dense(8), layers.BatchNormalization()])
    backbone.set_weights([weight + 0.5 for weight in backbone.get_weights()])
    backbone.trainable = False
    activation = layers.Lambda(lambda values: keras.ops.tanh(values))
    model = fit_network(build_network(normalization, backbone, activation, layers.BatchNormalization()))
    assert load_model_inputs(model, MEMBERS).target.trainer.resources.seconds_per_cell == 0
    clone = clone_model(model, X)
    assert list(map(np.array_equal, model.get_weights(), clone.get_weights(), strict=True)) == [True] * 9 + [False] * 6
    assert [weight.trainable for weight in clone.weights] == [weight.trainable for weight in model.weights]


def test_class_weights_shift_the_predictions(keras_classifier):
    inputs = load_model_inputs(keras_classifier, MEMBERS)
    trainer = inputs.target.trainer.with_weighting(Weighting(class_weights=(0.01, 0.01, 1)))
    assert trainer.fit(inputs.members, seed=0).predict_scores(inputs.members)[:, 2].mean() > 0.7


def test_recipe_overrides_the_stored_settings(keras_classifier):
    recipe = {"batch_size": 64, "optimizer": "sgd", "momentum": 0.9}
    trainer = load_model_inputs(keras_classifier, MEMBERS, recipe=recipe).target.trainer
    assert (trainer.recipe.batch_size, trainer.build_optimizer().momentum) == (64, 0.9)


def test_history_gives_the_batch_size_and_the_initial_learning_rate():
    scheduler = keras.callbacks.LearningRateScheduler(lambda epoch: 0.1 / 10**epoch)
    trainer = load_model_inputs(
        fit_network(build_network(), batch_size=16, callbacks=[scheduler]), MEMBERS
    ).target.trainer
    assert (trainer.recipe.epochs, trainer.recipe.batch_size) == (2, 16)
    assert trainer.build_optimizer().get_config()["learning_rate"] == pytest.approx(0.1)


def test_fine_tuning_starts_from_the_base_model():
    base_model, model = build_network(), fit_network(build_network())
    inputs = load_model_inputs(model, MEMBERS, recipe={"start": base_model, "learning_rate": 1e-9})
    scores = inputs.target.trainer.fit(inputs.members, seed=1).predict_scores(inputs.members)
    np.testing.assert_allclose(scores, base_model.predict_on_batch(X), atol=1e-5)
    with pytest.raises(InputError, match="has the audited model's weights"):
        load_model_inputs(model, MEMBERS, recipe={"start": model})


def test_model_without_an_optimizer_needs_epochs():
    inputs = load_model_inputs(build_network(), (X, LEARNABLE_LABELS))
    assert inputs.target.trainer is None
    assert "Set recipe.epochs" in inputs.diagnostics[-1].message
    assert_refit_learns(load_model_inputs(build_network(), (X, LEARNABLE_LABELS), recipe={"epochs": 1}))


@pytest.mark.parametrize(
    ("recipe", "message"),
    [({"patience": 3}, "cannot be retrained with 'patience'"), ({"momentum": 0.9}, "cannot be retrained .*momentum")],
)
def test_inapplicable_recipe_is_refused(keras_classifier, recipe, message):
    with pytest.raises(InputError, match=message):
        load_model_inputs(keras_classifier, MEMBERS, recipe=recipe)


def test_image_directory_gets_the_declared_shape_and_augmentation(tmp_path):
    images, labels = generate_images(48, size=(10, 8))
    pixels = np.array(images, dtype=np.float32)
    model = build_network(layers.Rescaling(1 / 127.5, -1), layers.Flatten(), shape=(8, 10, 3))
    directory = save_images(tmp_path, images, labels)
    inputs = load_model_inputs(
        fit_network(model, pixels, labels, epochs=5), directory, recipe={"augmentation": ["flip"]}
    )
    np.testing.assert_array_equal(inputs.members.features, pixels.reshape(48, -1))
    refit = inputs.target.trainer.with_hyperparameters({"epochs": 10}).fit(inputs.members, seed=0).query.model
    assert (refit.predict_on_batch(pixels[:, :, ::-1].copy()).argmax(axis=1) == labels).mean() > 0.8


def generate_wide_records(seed=0):
    return generate_records(200, seed, shape=(150,))


def train_memorizing_network(X, y, **arguments):
    return fit_network(build_network(shape=(150,)), X, y, epochs=20, batch_size=256, **arguments)


@pytest.mark.slow
def test_validation_split_among_the_members_is_reported():
    members = generate_wide_records()
    diagnostics = load_model_inputs(train_memorizing_network(*members, validation_split=0.2), members).diagnostics
    assert "first 160 records" in next(item.message for item in diagnostics if item.understates)


@pytest.mark.slow
def test_command_finds_the_leak_of_a_saved_model(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, seed in (("train", 0), ("test", 1)):
        np.savez(name, **dict(zip("Xy", generate_wide_records(seed), strict=True)))
    train_memorizing_network(*generate_wide_records()).save("model.keras")
    command = "audit --model model.keras --members train.npz --non-members test.npz --only membership --references 4"
    (tmp_path / "plan.toml").write_text("recipe.batch_size = 256")
    assert cli(f"{command} plan.toml --jobs 1 --out report").status == 0
    report = json.loads((tmp_path / "report" / "report.json").read_text())
    assert report["membership"]["auc"]["value"] > 0.7
    assert next(item for item in report["self_checks"] if item["id"] == "trainer_fidelity")["passed"]


@pytest.mark.slow
def test_model_that_cannot_memorize_shows_no_leak():
    members, non_members = ((X, (X[:, 0] > 0) * 1) for X, _ in (generate_records(200, seed) for seed in (0, 1)))
    model = fit_network(build_network(units=1, activation="sigmoid"), *members, loss="binary_crossentropy", epochs=5)
    assert run_membership_audit(model, members, non_members, membership={"references": 4}).membership.auc.low < 0.55
