"""Modules of many types, their records and their files."""

import tarfile
from copy import deepcopy

import numpy as np
import pytest
import torch
from model_support import load_audit_inputs
from support import ROOT, get_results, run_audit, run_membership_audit
from tiny_networks import RECIPE, SHORT_RECIPE, build_mlp, train_network
from torch import nn
from torch.utils.data import DataLoader, Dataset, SubsetRandomSampler, TensorDataset

from modelassay import InputError
from modelassay.models import LoadOptions, load_target

DYNAMIC_BATCH = [{0: torch.export.Dim("rows")}]


class ClosureModule(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.norm, self.last = nn.Linear(20, 8), nn.BatchNorm1d(8), nn.Linear(8, 3)
        self.block = lambda X: self.norm(self.first(X)).relu()

    def forward(self, X):
        return {"logits": self.last(self.block(X))}


class AugmentedDataset(Dataset):
    def __len__(self):
        return 50

    def __getitem__(self, index):
        return torch.randn(20), index % 3


def has_state(module, state):
    return all(torch.equal(state[name], values) for name, values in module.state_dict().items())


def test_audit_does_not_modify_the_module_or_the_global_state(splits):
    module = train_network(build_mlp(3, nn.BatchNorm1d(64), nn.Dropout(0.1)), *splits[0], recipe=SHORT_RECIPE)
    module[3].eval()
    state, rng_state, thread_count = deepcopy(module.state_dict()), torch.get_rng_state(), torch.get_num_threads()
    settings = {"only": "membership,inversion", "budget": 100, "membership": {"references": 4}}
    run_audit(module, *splits[:2], recipe=SHORT_RECIPE, **settings)
    assert has_state(module, state)
    assert [layer.training for layer in module] == [True, True, True, False, True, True]
    assert torch.equal(rng_state, torch.get_rng_state())
    assert torch.get_num_threads() == thread_count


def test_retraining_does_not_modify_a_module_that_holds_a_closure(splits):
    module = ClosureModule()
    state = deepcopy(module.state_dict())
    inputs = load_audit_inputs(module, *splits[:2], recipe={"epochs": 3, "lr": 0.01})
    reference_model = inputs.target.trainer.fit(inputs.members, 0)
    assert (reference_model.predict_labels(inputs.members) == inputs.members.labels).mean() > 0.5
    assert has_state(module, state)


@pytest.mark.slow
def test_arrays_tensors_datasets_and_loaders_give_the_same_metrics(short_recipe_module, splits):
    tensors = [tuple(map(torch.as_tensor, split)) for split in splits[:2]]
    datasets = [TensorDataset(*pair) for pair in tensors]
    loaders = [DataLoader(dataset, 7, shuffle=True) for dataset in datasets]
    expected, *results = (
        get_results(run_membership_audit(short_recipe_module, *sources, recipe=SHORT_RECIPE))
        for sources in (splits[:2], tensors, datasets, loaders)
    )
    assert results == [expected] * 3


@pytest.mark.parametrize(
    "activation", [pytest.param(nn.Identity(), marks=pytest.mark.slow), nn.Sigmoid()], ids=["logit", "sigmoid"]
)
def test_binary_classifier_with_one_output_unit_and_float_labels_leaks(activation, splits):
    members, non_members = ((X, (y > 0).astype(np.float32)[:, None]) for X, y in splits[:2])
    network = train_network(build_mlp(1), *members, nn.functional.binary_cross_entropy_with_logits)
    result = run_membership_audit(nn.Sequential(network, activation), members, non_members, recipe=RECIPE)
    assert result.membership.auc.low > 0.65


def test_regressor_leaks(splits):
    members, non_members = ((X, (X[:, :1] + y[:, None]).astype(np.float32)) for X, y in splits[:2])
    regressor = train_network(build_mlp(1), *members, nn.functional.mse_loss)
    result = run_membership_audit(regressor, members, non_members, recipe=RECIPE)
    assert result.conditions.model.output == "values"
    assert result.membership.auc.low > 0.7


@pytest.mark.slow
def test_labels_may_count_from_one(leaky_module, splits):
    result = run_membership_audit(leaky_module, *((X, y + 1) for X, y in splits[:2]), recipe=RECIPE)
    assert result.membership.auc.low > 0.7


@pytest.mark.slow
@pytest.mark.usefixtures("small_surrogates")
def test_convolutional_network_passes_through_every_default_check(splits):
    members, non_members = ((X.reshape(-1, 1, 4, 5), y) for X, y in splits[:2])
    network = nn.Sequential(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.Flatten(), nn.Linear(320, 3))
    train_network(network, *members)
    result = run_audit(network, members, non_members, recipe=RECIPE, budget=100, membership={"references": 4})
    assert result.membership.auc.low > 0.6
    assert result.extraction.surrogate_agreement.low > 0.4


@pytest.mark.slow
def test_half_precision_and_compiled_modules_leak(leaky_module, splits):
    for module in (deepcopy(leaky_module).half(), torch.compile(leaky_module, backend="eager")):
        assert run_membership_audit(module, *splits[:2], recipe=RECIPE).membership.auc.low > 0.7


@pytest.mark.parametrize("is_exported", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_module_with_an_embedding_receives_integers(is_exported, splits):
    members, non_members = (((X > 0).astype(np.int64), y) for X, y in splits[:2])
    module = train_network(nn.Sequential(nn.Embedding(2, 1), build_mlp()), *members).eval()
    if is_exported:
        module = torch.export.export(module, (torch.tensor(members[0]),), dynamic_shapes=DYNAMIC_BATCH).module()
    inputs = load_audit_inputs(module, members, non_members)
    assert (inputs.target.predict_labels(inputs.members) == members[1]).mean() > 0.6


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        (AugmentedDataset(), "without random augmentation"),
        (DataLoader(AugmentedDataset(), sampler=SubsetRandomSampler([1])), "has a sampler"),
        (TensorDataset(torch.zeros(50, 20)), "must be a pair"),
        ((np.zeros((50, 7)), np.arange(50) % 3), "cannot predict"),
    ],
)
def test_error_for_unusable_records_names_the_cause(members, cause, leaky_module, splits):
    with pytest.raises(InputError, match=cause):
        run_membership_audit(leaky_module, members, splits[1])


@pytest.fixture
def audit_file(short_recipe_module, splits, cli, tmp_path, monkeypatch):
    """A function that audits a model file in the working directory, with a declared recipe."""
    monkeypatch.chdir(tmp_path)
    for name, (X, y) in zip(("members", "non_members"), splits, strict=False):
        np.savez(name, X=X, y=y)
    (tmp_path / "plan.toml").write_text("[recipe]\nepochs = 3\nlearning_rate = 0.01\n[membership]\nreferences = 4\n")
    command = "audit plan.toml --members members.npz --non-members non_members.npz --only membership --jobs 1 --model"
    return lambda *arguments: cli(command, *arguments)


def test_module_file_and_python_file_require_trust_and_give_the_same_report(audit_file, short_recipe_module, tmp_path):
    torch.save(short_recipe_module, "module.pt")
    (tmp_path / "loader.py").write_text(
        "import torch\ndef load():\n    return torch.load('module.pt', weights_only=False)"
    )
    assert "--trust-pickle" in audit_file("module.pt").err
    assert "--trust-pickle" in audit_file("loader.py:load").err
    from_file, from_code = (audit_file(model, "--trust-pickle") for model in ("module.pt", "loader.py:load"))
    assert (from_file.status, from_file.out) == (0, from_code.out)


def test_state_dict_file_needs_an_architecture_which_needs_trust(audit_file, short_recipe_module, tmp_path):
    torch.save(short_recipe_module.state_dict(), "weights.pt")
    (tmp_path / "network.py").write_text("from tiny_networks import build_mlp")
    assert "--architecture" in audit_file("weights.pt").err
    assert "--trust-pickle" in audit_file("weights.pt", "--architecture", "network.py:build_mlp").err
    assert audit_file("weights.pt", "--architecture", "network.py:build_mlp", "--trust-pickle").status == 0


def test_exported_program_loads_but_cannot_be_retrained(audit_file, short_recipe_module, splits):
    example = (torch.tensor(splits[0][0]),)
    program = torch.export.export(deepcopy(short_recipe_module).eval(), example, dynamic_shapes=DYNAMIC_BATCH)
    torch.export.save(program, "exported.pt2")
    assert "cannot be retrained" in audit_file("exported.pt2", "--trust-pickle").err


def test_torchscript_file_is_loaded_only_if_torch_has_the_loader(tmp_path, monkeypatch):
    with tarfile.open(ROOT / "tests" / "scanner" / "samples.tar.xz") as archive:
        archive.extract("script.pt", tmp_path, filter="data")
    file, options = tmp_path / "script.pt", LoadOptions(trust_pickle=True)
    monkeypatch.delattr(torch.jit, "load", raising=False)
    with pytest.raises(InputError, match=r"script\.pt is a TorchScript file, .* no torch\.jit\.load\. Save"):
        load_target(file, options)
    monkeypatch.setattr(torch.jit, "load", torch.jit._serialization.load, raising=False)
    assert load_target(file, options).model_object(torch.zeros(1, 4)).shape == (1, 8)
