"""Tiny Keras models that memorize random labels in a few steps."""

import numpy as np

from modelassay.models.keras.backend import keras

layers = keras.layers


def generate_records(count=64, seed=0, *, shape=(12,), class_count=3):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(count, *shape)).astype(np.float32), rng.permutation(count) % class_count


MEMBERS, NON_MEMBERS = generate_records(), generate_records(seed=1)


def build_network(*hidden_layers, shape=(12,), units=3, activation="softmax"):
    keras.utils.set_random_seed(0)
    return keras.Sequential([keras.Input(shape), *hidden_layers, layers.Dense(units, activation)])


def fit_network(model, X=MEMBERS[0], y=MEMBERS[1], *, loss="sparse_categorical_crossentropy", epochs=2, **arguments):
    model.compile(keras.optimizers.Adam(0.03), loss)
    model.fit(X, y, epochs=epochs, verbose=0, **arguments)
    return model
