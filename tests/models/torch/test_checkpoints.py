"""Weights without their module, in memory and in files."""

import argparse
from copy import deepcopy
from functools import partial

import pytest
import torch
from model_support import load_audit_inputs, predict_members
from safetensors.torch import save_file, save_model
from tiny_networks import SHORT_RECIPE, build_mlp, train_network
from torch import nn

from modelassay import InputError
from modelassay.models import LoadOptions, load_target


def add_prefix(prefix, state):
    return {prefix + key: value for key, value in state.items()}


@pytest.mark.parametrize(
    "build_checkpoint",
    [
        dict,
        partial(add_prefix, "module._orig_mod."),
        lambda state: {"epoch": 3, "loss": torch.tensor(0.1), "model_state_dict": state},
        lambda state: {"state_dict": add_prefix("model.", state), "hyper_parameters": {"lr": 0.1}},
    ],
)
def test_checkpoint_predicts_like_its_module_without_trust(build_checkpoint, short_recipe_module, splits, tmp_path):
    checkpoint = build_checkpoint(short_recipe_module.state_dict())
    torch.save(checkpoint, tmp_path / "model.ckpt")
    expected = predict_members(short_recipe_module, splits[0])
    for model in (checkpoint, tmp_path / "model.ckpt"):
        assert predict_members(model, splits[0], architecture=build_mlp) == pytest.approx(expected)


def test_module_as_the_architecture_is_not_modified(short_recipe_module, splits, tmp_path):
    save_file(short_recipe_module.state_dict(), tmp_path / "model.safetensors")
    architecture = build_mlp()
    initial_weight = architecture[1].weight.clone()
    scores = predict_members(tmp_path / "model.safetensors", splits[0], architecture=architecture)
    assert scores == pytest.approx(predict_members(short_recipe_module, splits[0]))
    assert torch.equal(architecture[1].weight, initial_weight)


def test_tied_weights_that_are_stored_once_are_not_missing(tmp_path):
    def build_tied():
        return nn.Sequential(*[nn.Linear(4, 4)] * 2)

    save_model(module := build_tied(), tmp_path / "model.safetensors")
    restored = load_target(tmp_path / "model.safetensors", LoadOptions(architecture=build_tied)).model_object
    assert torch.equal(restored[1].weight, module[1].weight)


def test_architecture_receives_the_hyperparameters_of_a_lightning_checkpoint():
    checkpoint = {"state_dict": build_mlp(7).state_dict(), "hyper_parameters": {"output_count": 7, "lr": 0.1}}
    assert load_target(checkpoint, LoadOptions(architecture=build_mlp)).model_object[-1].out_features == 7


@pytest.mark.parametrize("is_zip", [True, False])
def test_checkpoint_with_other_objects_needs_trust(is_zip, tmp_path):
    checkpoint = {"model": build_mlp().state_dict(), "args": argparse.Namespace()}
    torch.save(checkpoint, file := tmp_path / "model.pt", _use_new_zipfile_serialization=is_zip)
    with pytest.raises(InputError, match="--trust-pickle"):
        load_target(file, LoadOptions(architecture=build_mlp))
    assert load_target(file, LoadOptions(architecture=build_mlp, trust_pickle=True)).parameter_count == 1539


@pytest.mark.parametrize(
    ("architecture", "message"),
    [
        (None, "--architecture"),
        (lambda: build_mlp(3, nn.Identity()), r"it lacks '4\.weight', '4\.bias'; the architecture lacks '3\.weight'"),
        (lambda: build_mlp(5), r"size mismatch for 3\.weight"),
        (nn.Linear, "without arguments"),
        (dict, "architecture"),
        (lambda: None, "returned a NoneType"),
    ],
)
def test_error_for_a_wrong_architecture_names_the_cause(architecture, message):
    with pytest.raises(InputError, match=message):
        load_target(build_mlp().state_dict(), LoadOptions(architecture=architecture))


def test_recipe_starts_from_pretrained_weights_with_a_new_head(splits):
    backbone = nn.Sequential(nn.Linear(20, 20), nn.Linear(20, 64), nn.ReLU())

    def build_pretrained():
        return nn.Sequential(deepcopy(backbone), nn.Linear(64, 3))

    module = build_pretrained()
    module[0][0].requires_grad_(False)
    state = train_network(module, *splits[0], recipe=SHORT_RECIPE).state_dict()
    trainer = load_audit_inputs(state, splits[0], architecture=build_pretrained, recipe=SHORT_RECIPE).target.trainer
    first, second = map(trainer.initialize_module, (1, 2))
    assert torch.equal(first[0][1].weight, backbone[1].weight)
    assert not torch.equal(first[1].weight, second[1].weight)
    assert [layer.weight.requires_grad for layer in (*first[0][:2], first[1])] == [False, True, True]


def test_recipe_starts_from_neither_random_nor_audited_weights(short_recipe_module, splits):
    state = short_recipe_module.state_dict()
    for architecture in (build_mlp, short_recipe_module):
        inputs = load_audit_inputs(state, splits[0], architecture=architecture, recipe=SHORT_RECIPE)
        assert not inputs.target.trainer.is_fine_tuning


def test_base_model_may_be_a_state_dict(short_recipe_module, splits):
    base_model = build_mlp()
    inputs = load_audit_inputs(short_recipe_module, splits[0], recipe=SHORT_RECIPE | {"start": base_model.state_dict()})
    assert torch.equal(inputs.target.trainer.initialize_module(0)[1].weight, base_model[1].weight)
