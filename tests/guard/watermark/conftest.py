from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from modelassay.guard import Caller
from modelassay.guard.watermark.encryption import WATERMARK_KEY_VARIABLE

ATTACKER = Caller("attacker")


@pytest.fixture(autouse=True)
def set_watermark_key(monkeypatch):
    monkeypatch.setenv(WATERMARK_KEY_VARIABLE, "k" * 32)


@pytest.fixture(scope="session")
def target():
    """A classifier, its training set, and 2,000 other queries with its unwatermarked predictions."""
    rng = np.random.default_rng(0)
    queries, training_features = rng.normal(size=(2, 2000, 4))
    training_labels = (training_features[:, 0] + training_features[:, 1] + rng.normal(size=2000) > 0).astype(int)
    model = LogisticRegression().fit(training_features, training_labels)
    return SimpleNamespace(
        model=model,
        training_features=training_features,
        training_labels=training_labels,
        queries=queries,
        predictions=model.predict(queries),
    )


@pytest.fixture
def create_guard(create_guard):
    """Create a guard with the watermark enabled and a fixed key."""
    return lambda **settings: create_guard(**{"key": "key", "watermark": {}, **settings})


@pytest.fixture(scope="session")
def query_labels(target):
    """Return the target's predicted classes for `rows`, as `caller` receives them through `guard`."""

    def query_labels(guard, rows, caller=ATTACKER):
        return guard.harden(target.model.predict_proba(rows), rows.tolist(), caller).argmax(axis=1)

    return query_labels
