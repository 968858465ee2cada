"""Small labelled images, their directories, and a model whose preprocessing is known."""

import numpy as np
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from modelassay.auditing.config_merging import load_config
from modelassay.auditing.loading.inputs import InMemoryInputs, load_inputs

CLASS_NAMES = ("bird", "cat", "dog")


def generate_images(count, seed=0, *, size=(8, 8), class_count=3):
    """Return RGB noise, of the width and height `size`, with random labels that a model can only memorize."""
    pixels = np.random.default_rng(seed).integers(0, 256, (count, size[1], size[0], 3), dtype=np.uint8)
    return [Image.fromarray(image) for image in pixels], np.sort(np.arange(count) % class_count)


def save_images(directory, images, labels, class_names=CLASS_NAMES, **options):
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        (directory / class_names[label]).mkdir(parents=True, exist_ok=True)
        image.save(directory / class_names[label] / f"{index:03}.png", **options)
    return directory


def fit_linear_model(images, labels, preprocessing):
    features = np.array([np.ravel(preprocessing(image)) for image in images])
    return make_pipeline(StandardScaler(), LogisticRegression()).fit(features, labels)


def build_image_function(images, labels, preprocessing):
    """Return a model that declares nothing, and accepts only the shape of `preprocessing`."""
    estimator, shape = fit_linear_model(images, labels, preprocessing), np.shape(preprocessing(images[0]))

    def predict_scores(batch):
        if batch.shape[1:] != shape:
            raise ValueError(f"expected shape {shape}")
        return estimator.predict_proba(batch.reshape(len(batch), -1))

    return predict_scores


def load_model_inputs(model, members, non_members=None, *, trust_pickle=False, **settings):
    config = load_config(None, {"jobs": 1, **settings})
    return load_inputs(config, InMemoryInputs(model, members, non_members), trust_pickle)
