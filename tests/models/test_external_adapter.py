"""The adapter in examples/plugin, which another package registers."""

import numpy as np
import pytest
from starlette.testclient import TestClient
from support import get_diagnostic, get_results, run_audit, run_membership_audit

from modelassay import InputError
from modelassay.guard.server.app import create_guarded_app
from modelassay.testing import assert_adapter_contract

CLASSES = np.array(["high", "low", "medium"])


@pytest.fixture(scope="module")
def wide_splits():
    """Members and non-members with so many features that the centroids memorize the members."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 60))
    y = CLASSES[(X[:, :3] + rng.normal(size=(300, 3))).argmax(axis=1)]
    return (X[:150], y[:150]), (X[150:], y[150:])


@pytest.fixture
def model(example_plugin, wide_splits):
    from modelassay_example.centroid import CentroidModel

    return CentroidModel.train(*wide_splits[0], shrinkage=0.2)


@pytest.fixture
def model_file(model, tmp_path):
    model.save(tmp_path / "model.centroid")
    return tmp_path / "model.centroid"


def test_object_and_file_pass_the_contract(model, model_file, wide_splits):
    for source in (model, model_file):
        assert assert_adapter_contract("centroid", source, *wide_splits).trainer.shrinkage == 0.2


def test_object_and_file_are_audited_with_the_registered_trainer(model, model_file, wide_splits):
    result = run_membership_audit(model, *wide_splits)
    assert result.conditions.model.description == "A nearest-centroid classifier"
    assert result.membership.stand_in is None
    assert get_diagnostic(result, "references").passed
    assert result.membership.auc.low > 0.7
    assert get_results(run_membership_audit(model_file, *wide_splits)) == get_results(result)


def test_trainer_allows_an_audit_without_non_members(model_file, wide_splits):
    result = run_membership_audit(model_file, wide_splits[0])
    assert result.membership.basis == "resplit"
    assert result.membership.auc.value > 0.7


def test_sample_weight_is_rejected_since_the_trainer_does_not_support_it(model, wide_splits):
    with pytest.raises(InputError, match="supports no sample weights"):
        run_audit(model, *wide_splits, sample_weight="balanced")


def test_file_is_served_behind_the_guard(model, model_file, wide_splits, tmp_path):
    (tmp_path / "guard.toml").write_text("[hardening]\ndecimals = 2\n")
    client = TestClient(create_guarded_app(model_file, tmp_path / "guard.toml", trust_pickle=False))
    rows = wide_splits[1][0][:5]
    response, expected = client.post("/predict", json=rows.tolist()).json(), model.compute_probabilities(rows)
    assert response["classes"] == CLASSES.tolist()
    assert response["predictions"] == CLASSES[expected.argmax(axis=1)].tolist()
    assert response["probabilities"] == expected.round(2).tolist()
