"""Modules that still have the wrappers and the hooks of their training."""

import pytest
import torch
from model_support import load_audit_inputs, predict_members
from opacus import GradSampleModule
from tiny_networks import build_mlp
from torch import nn

from modelassay import InputError
from modelassay.models.torch.cloning import clone_module


class Scale(nn.Module):
    """Opacus has no rule for this layer, and so stores a closure in it."""

    def __init__(self):
        super().__init__()
        self.factors = nn.Parameter(torch.rand(64))

    def forward(self, X):
        return X * self.factors


@pytest.mark.parametrize("is_wrapped", [True, False])
def test_opacus_module_is_retrained_with_dp_sgd_and_keeps_its_hooks(is_wrapped, splits):
    module = build_mlp(3, Scale())
    module[1].register_forward_hook(lambda layer, inputs, output: 2 * output)
    expected, wrapper = predict_members(module, splits[0]), GradSampleModule(module)
    X = torch.tensor(splits[0][0][:5])
    wrapper(X).sum().backward()

    inputs = load_audit_inputs(wrapper if is_wrapped else module, splits[0], recipe={"epochs": 1, "epsilon": 0.5})
    assert inputs.target.predict_scores(inputs.members) == pytest.approx(expected)
    assert inputs.target.description == "The torch module Sequential"
    assert inputs.target.trainer.fit(inputs.members, 0).predict_scores(inputs.members) != pytest.approx(expected)
    wrapper.zero_grad()
    wrapper(X).sum().backward()
    assert module[1].weight.grad_sample.shape == (5, 64, 20)


def test_clone_has_no_wrapper_at_any_depth():
    module = nn.DataParallel(nn.Sequential(torch.compile(nn.Linear(2, 2), backend="eager")))
    assert list(clone_module(module).state_dict()) == ["0.weight", "0.bias"]
    assert list(module.state_dict()) == ["module.0._orig_mod.weight", "module.0._orig_mod.bias"]


def test_module_without_a_forward_method_is_rejected(splits):
    with pytest.raises(InputError, match="ModuleDict has no forward method"):
        load_audit_inputs(nn.ModuleDict({"model": build_mlp()}), splits[0])
