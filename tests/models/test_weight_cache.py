"""Cached reference models are not reused after the sample weights change."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier
from soundness_support import fit_model, generate_table
from support import run_audit

TRAINING_FUNCTION = """
from sklearn.tree import DecisionTreeClassifier

def train(X, y, sample_weight=None):
    with open("fits.log", "a") as log:
        print(sample_weight is not None, file=log)
    return DecisionTreeClassifier(random_state=0).fit(X, y, sample_weight=sample_weight)
"""


@pytest.mark.slow
def test_new_sample_weights_retrain_cached_reference_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("weighted_recipe.py").write_text(TRAINING_FUNCTION)
    members, non_members = generate_table(150, 1), generate_table(150, 2)
    model = fit_model(DecisionTreeClassifier(random_state=0), members)
    settings = {"recipe": "weighted_recipe.py:train", "trust_pickle": True, "out": "out", "only": "membership"}
    for sample_weight in (None, "balanced", np.full(150, 2.0), np.full(150, 3.0)):
        Path("fits.log").write_text("")
        run_audit(model, members, non_members, sample_weight=sample_weight, membership={"references": 4}, **settings)
        assert Path("fits.log").read_text().split().count(str(sample_weight is not None)) >= 4
