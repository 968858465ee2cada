"""A model's score columns are matched to its classes and inputs by what it declares."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from soundness_support import fit_model, generate_table
from support import run_audit

from modelassay import InputError
from modelassay.guard.server.model import load_served_model
from modelassay.testing import assert_adapter_contract

MEMBERS, NON_MEMBERS = generate_table(200, 1), generate_table(200, 2)
MODEL = fit_model(LogisticRegression(), MEMBERS)


class ReversedModel:
    classes_ = np.array([1, 0])

    def predict_proba(self, features):
        return MODEL.predict_proba(features)[:, ::-1]


def test_audit_uses_declared_class_order():
    settings = {"label": "y", "only": "artifacts", "artifacts": __file__}
    actual, expected = (run_audit(model, MEMBERS, NON_MEMBERS, **settings) for model in (ReversedModel(), MODEL))
    assert actual.utility.score.value == expected.utility.score.value > 0.6


def test_adapter_contract_rejects_wrong_class_order():
    with pytest.raises(AssertionError, match="not in the order"):
        assert_adapter_contract("function", ReversedModel().predict_proba, MEMBERS, NON_MEMBERS, label="y")


def test_served_model_without_column_names_rejects_json_objects(tmp_path):
    (tmp_path / "unnamed_model.py").write_text(
        "from sklearn.linear_model import LinearRegression\nmodel = LinearRegression().fit([[0, 1], [1, 0]], [0, 1])"
    )
    served = load_served_model(tmp_path / "unnamed_model.py:model", trust_pickle=True)
    assert served.predict_labels([[1, 0]]) == pytest.approx([1])
    with pytest.raises(InputError, match="no column names"):
        served.predict_labels([{"b": 0, "a": 1}])
