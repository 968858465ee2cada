"""Small data sets, models and audit helpers for the extraction, poisoning and evasion tests."""

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import run_audit

from modelassay.auditing.config import AuditConfig
from modelassay.auditing.loading.inputs import InMemoryInputs, load_inputs


def generate_messages(record_count, seed):
    """Return texts of eight words, two of which determine the class."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(["ham", "spam"], record_count)
    word_lists = [[f"{stem}{rng.integers(9)}" for stem in (label, label, *"abcdef")] for label in labels]
    return pd.DataFrame({"text": [" ".join(rng.permutation(words)) for words in word_lists], "label": labels})


def fit_text_model(table):
    return make_pipeline(CountVectorizer(), LogisticRegression(alpha=0.1)).fit(table["text"], table["label"])


def generate_images(record_count, seed, shape=(8, 8)):
    """Return noise images that span 0 to 255, and their labels. The first quarter is brighter in class 1."""
    rng = np.random.default_rng(seed)
    labels, pixels = rng.integers(2, size=record_count), rng.normal(50, 50, (record_count, np.prod(shape)))
    pixels[:, : pixels.shape[1] // 4] += 70 * labels[:, None]
    pixels[:, 0] = 255
    return pixels.clip(0, 255).astype(np.uint8).reshape(record_count, *shape), labels


def flatten_images(images):
    return np.reshape(images, (len(images), -1)) / 255


def fit_image_model(images, labels):
    return make_pipeline(FunctionTransformer(flatten_images), LogisticRegression(alpha=0.1)).fit(images, labels)


def load_test_inputs(model, members):
    """Return the loaded target and the parsed members."""
    inputs = load_inputs(AuditConfig(), InMemoryInputs(model, members, members), trust_pickle=False)
    return inputs.target, inputs.members


def run_trigger_test(model, members, non_members, **trigger):
    """Return the result for one trigger, without the sweeps."""
    config = {"sweep": False, "triggers": {"trigger": trigger}}
    return run_audit(model, members, non_members, only="poisoning", poisoning=config).poisoning.triggers["trigger"]


def run_extraction_audit(model, tables, *, budget=400, **config):
    """Audit only extraction. `tables` are the members, the non-members and the population."""
    members, non_members, population = tables
    return run_audit(
        model, members, non_members, population=population, only="extraction", budget=budget, label="outcome", **config
    )
