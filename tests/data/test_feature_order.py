"""The plan's `features` reorders every split in the same way."""

import numpy as np
from sklearn.tree import DecisionTreeClassifier
from support import run_audit


def test_permuted_array_columns_are_reordered_in_non_members_too():
    features = np.random.default_rng(0).normal(size=(400, 3))
    labels = (features[:, 0] > 0).astype(int)
    model = DecisionTreeClassifier().fit(features[:200, [2, 0, 1]], labels[:200])
    splits = (features[:200], labels[:200]), (features[200:], labels[200:])
    assert (
        run_audit(model, *splits, features=[2, 0, 1], only="artifacts", artifacts=__file__).utility.score.value > 0.95
    )
