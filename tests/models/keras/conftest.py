import pytest


@pytest.fixture(scope="session")
def keras_classifier():
    from keras_support import build_network, fit_network, layers

    return fit_network(build_network(layers.Dense(32, "relu"), layers.Dropout(0.1)), epochs=5)


@pytest.fixture(scope="session")
def keras_file(keras_classifier, tmp_path_factory):
    keras_classifier.save(file := tmp_path_factory.mktemp("keras") / "model.keras")
    return file
