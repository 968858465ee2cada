"""Keras models in .keras files, with arrays and with directories of images."""

import numpy as np
import pandas as pd
from PIL import Image

from adapter_setups import AdapterCase

SETTINGS = {"membership": {"references": 4}}
CIFAR_CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")


def fit_keras_model(build_layers, X, y, **arguments):
    """Return a compiled and fitted Sequential model of the layers that `build_layers(keras.layers)` returns."""
    from modelassay.models.keras.backend import keras

    model = keras.Sequential([keras.Input(X.shape[1:]), *build_layers(keras.layers)])
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(X, y, verbose=0, **arguments)
    return model


def train_location_mlp(X, y):
    """Train with a batch size that is not Keras's default, so that the audit must estimate it."""

    def build_layers(layers):
        return [layers.Dense(128, "relu"), layers.Dropout(0.3), layers.Dense(30, "softmax")]

    return fit_keras_model(build_layers, X, y, epochs=12, batch_size=128)


def train_cifar_network(X, y):
    """Train on pixels from 0 to 1, a scaling that the model does not store."""

    def build_layers(layers):
        convolution = layers.Conv2D(16, 4, strides=4, activation="relu")
        return [convolution, layers.Flatten(), layers.Dense(64, "relu"), layers.Dense(10, "softmax")]

    return fit_keras_model(build_layers, X, y, epochs=20, batch_size=64)


def save_model(train, members, directory):
    """Return the file of a model that `train` fits on `members`."""
    from modelassay.training.seeding import seed_global_generators

    with seed_global_generators(0):
        train(*members).save(directory / "model.keras")
    return directory / "model.keras"


def build_location_case(data_directory, directory):
    """An MLP on 1,000 records of Location30."""
    table = pd.read_csv(data_directory / "location30.csv.gz").sample(2000, random_state=0)
    X, y = table.drop(columns="label").to_numpy(np.float32), table["label"].to_numpy() - 1
    members, non_members = (X[:1000], y[:1000]), (X[1000:], y[1000:])
    model = save_model(train_location_mlp, members, directory)
    return AdapterCase(model, members, non_members, train_location_mlp, SETTINGS)


def build_cifar_case(data_directory, directory):
    """A convolutional network on 600 CIFAR-10 images, which are given as PNG files by class."""
    with np.load(data_directory / "cifar10_train_4000.npz") as archive:
        indices = np.random.default_rng(0).permutation(4000)[:1200]
        X, y = archive["X"][indices], archive["y"][indices].ravel()
    for index, (pixels, label) in enumerate(zip(X, y, strict=True)):
        class_directory = directory / ("train" if index < 600 else "test") / CIFAR_CLASSES[label]
        class_directory.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(class_directory / f"{index}.png")
    model = save_model(train_cifar_network, (X[:600] / 255, y[:600]), directory)
    return AdapterCase(model, directory / "train", directory / "test", train_cifar_network, SETTINGS)


SETUPS = {"keras mlp, location30": build_location_case, "keras cnn, cifar10 directory": build_cifar_case}
