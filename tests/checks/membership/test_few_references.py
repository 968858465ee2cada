"""Membership inference with supplied reference models, or with fewer than four trained ones."""

import json

import numpy as np
import pytest
import skops.io
import torch
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from support import build_forest, get_diagnostic, run_audit
from tiny_networks import build_mlp, train_network

from modelassay import InputError, gate

NO_SENSITIVE_COLUMNS = {"none_because": "Synthetic records"}


@pytest.fixture(scope="module")
def splits():
    """The members, the non-members and two further sets of 400 records."""
    X, y = make_classification(1600, 10, n_informative=5, flip_y=0.3, random_state=0)
    return [(X[index::4], y[index::4]) for index in range(4)]


@pytest.fixture(scope="module")
def forests(splits):
    return [build_forest().fit(*split) for split in splits]


def audit_membership(model, splits, **settings):
    return run_audit(model, *splits[:2], only="membership", attribute=NO_SENSITIVE_COLUMNS, **settings)


@pytest.mark.parametrize("count", [1, 2])
def test_few_trained_references_find_a_leak(count, forests, splits):
    result = audit_membership(forests[0], splits, membership={"references": count})
    assert result.membership.references == count
    assert result.membership.auc.value > max(0.8, result.membership.attacks["loss"].auc.value)
    assert (result.rubric.inference.level, result.rubric.inference.status) == (0, "placed")
    assert get_diagnostic(result, "null control").passed


def test_few_references_find_nothing_in_an_unrelated_model(forests, splits):
    auc = audit_membership(forests[2], splits, reference_model=forests[3]).membership.auc
    assert auc.low < 0.5 < auc.high


@pytest.mark.parametrize("is_supplied", [False, True])
def test_low_score_is_insufficient_evidence(is_supplied, splits):
    models = [LogisticRegression().fit(*split) for split in splits]
    settings = {"reference_model": models[2:]} if is_supplied else {"membership": {"references": 3}}
    result = audit_membership(models[0], splits, **settings)
    assert result.membership.auc.value < 0.6
    assert (result.rubric.inference.level, result.rubric.inference.status) == (0.5, "insufficient evidence")


def test_supplied_files_replace_retraining(forests, splits, tmp_path):
    def fail_to_train(X, y):
        raise AssertionError("the model must not be retrained")

    files = [tmp_path / f"{index}.skops" for index in (2, 3)]
    for file, forest in zip(files, forests[2:], strict=True):
        skops.io.dump(forest, file)
    result = audit_membership(forests[0], splits, reference_model=files, recipe=fail_to_train)
    assert result.membership.references == 2
    assert result.membership.auc.value > result.membership.attacks["loss"].auc.value + 0.01


def test_reference_trained_on_the_members_is_not_used(forests, splits):
    sibling = build_forest(16).fit(*splits[0])
    result = audit_membership(forests[0], splits, reference_model=[sibling, forests[2]])
    assert result.membership.references == 1
    assert "trained on the members" in get_diagnostic(result, "reference model").message


@pytest.mark.parametrize(("index", "message"), [(0, "the audited model itself"), (1, "trained on the non-members")])
def test_no_independent_reference_is_an_error(index, message, forests, splits):
    with pytest.raises(InputError, match=message):
        audit_membership(forests[0], splits, reference_model=forests[index])


def test_reference_with_other_columns_is_named(forests, splits):
    X, y = splits[2]
    with pytest.raises(InputError, match="reference model 2 cannot be used"):
        audit_membership(forests[0], splits, reference_model=[forests[2], build_forest(2).fit(X[:, :3], y)])


def test_few_references_need_non_members(forests, splits):
    with pytest.raises(InputError, match=r"references = 2 needs non-members"):
        run_audit(forests[0], splits[0], only="membership", membership={"references": 2})


@pytest.mark.parametrize("is_supplied", [False, True])
def test_gate_accepts_few_references_like_the_baseline_only_if_trained(is_supplied, forests, splits):
    settings = {"reference_model": forests[2]} if is_supplied else {"membership": {"references": 1}}
    report = audit_membership(forests[0], splits, **settings)
    assert gate(report, against=report).passed != is_supplied


def test_model_that_does_not_fit_its_members_is_an_error(splits):
    model = LogisticRegression().fit(splits[0][0], 1 - splits[0][1])
    with pytest.raises(InputError, match="does not fit the members"):
        audit_membership(model, splits, membership={"references": 2})


def test_checkpoint_of_weights_gets_the_architecture_of_the_model(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = make_classification(600, 20, flip_y=0.4, random_state=0)
    torch.manual_seed(0)
    networks = [train_network(build_mlp(2), X[index::3].astype(np.float32), y[index::3]) for index in (0, 2)]
    torch.save(networks[0], "model.pt")
    torch.save(networks[1].state_dict(), "reference.pt")
    for index, name in enumerate(["train.npz", "test.npz"]):
        np.savez(name, X=X[index::3], y=y[index::3])
    flags = "--members train.npz --non-members test.npz --trust-pickle --only membership --jobs 1 --json"
    membership = json.loads(cli(f"audit --model model.pt --reference-model reference.pt {flags}").out)["membership"]
    assert membership["references"] == 1
    assert membership["auc"]["low"] > 0.6
