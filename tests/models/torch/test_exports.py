"""Exported programs, whose graphs fix the batch size and the mode."""

import numpy as np
import pytest
import torch
from model_support import load_audit_inputs, predict_members
from tiny_networks import SHORT_RECIPE, build_mlp, train_network
from torch import nn
from torch.export import Dim, export

from modelassay import InputError
from modelassay.models.capabilities import Differentiable


class Attention(nn.Module):
    def forward(self, X):
        tokens = X.reshape(-1, 8, 8)
        return nn.functional.scaled_dot_product_attention(*[tokens] * 3, dropout_p=0.5 * self.training).flatten(1)


class Noise(nn.Module):
    def forward(self, X):
        return X + torch.randn_like(X) if self.training else X


@pytest.mark.parametrize("dynamic_shapes", [None, [{0: Dim("rows", min=6, max=32)}]], ids=["fixed", "bounded"])
def test_export_in_training_mode_predicts_like_the_module(dynamic_shapes, splits, tmp_path):
    module = build_mlp(3, nn.BatchNorm1d(64), nn.Dropout(0.5), Attention())
    train_network(module, *splits[0], recipe=SHORT_RECIPE)
    program = export(module, (torch.tensor(splits[0][0][:7]),), dynamic_shapes=dynamic_shapes)
    torch.export.save(program, tmp_path / "model.pt2")
    expected, code = predict_members(module, splits[0]), program.graph_module.code
    for model in (program, tmp_path / "model.pt2"):
        inputs = load_audit_inputs(model, splits[0], trust_pickle=True)
        assert inputs.target.predict_scores(inputs.members) == pytest.approx(expected, abs=1e-5)
    predictor = inputs.target.require_capability(Differentiable)
    logits = predictor.compute_logits(predictor.build_input_tensor(inputs.members.select_rows(np.arange(3))))
    assert logits.softmax(dim=1).numpy(force=True) == pytest.approx(expected[:3], abs=1e-5)
    assert program.graph_module.code == code


def test_export_with_a_random_operation_of_training_is_rejected(splits):
    program = export(build_mlp(3, nn.Dropout(), Noise()), (torch.tensor(splits[0][0]),))
    with pytest.raises(InputError, match=r"stays random\. Call module\.eval"):
        load_audit_inputs(program, splits[0])
