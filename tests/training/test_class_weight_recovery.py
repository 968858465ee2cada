import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from soundness_support import generate_table, get_features

from modelassay.training.weighting import solve_class_weights

FEATURES = get_features(generate_table(800, 1))


@settings(max_examples=10)
@given(st.lists(st.floats(0.2, 8), min_size=2, max_size=4))
def test_class_weights_are_recovered_from_probabilities(weights):
    labels = np.digitize(FEATURES["a"] + np.sin(99 * FEATURES["b"]), np.linspace(-1, 1, len(weights) - 1))
    model = LogisticRegression(tol=1e-8).fit(FEATURES, labels, sample_weight=np.array(weights)[labels])
    class_counts = np.bincount(labels)
    expected = np.array(weights) / weights[class_counts.argmax()]
    assert solve_class_weights(model.predict_proba(FEATURES), labels, class_counts) == pytest.approx(expected, rel=0.01)
