"""The adapter contract, for weights without their module."""

import pytest
import torch
from tiny_networks import SHORT_RECIPE, build_mlp

from modelassay.testing import assert_adapter_contract


@pytest.mark.slow
@pytest.mark.usefixtures("small_surrogates", "simple_proxies")
def test_state_dict_file_passes_the_contract(short_recipe_module, splits, tmp_path):
    torch.save(short_recipe_module.state_dict(), file := tmp_path / "weights.pt")
    assert_adapter_contract("torch", file, *splits[:2], architecture=build_mlp, recipe=SHORT_RECIPE)
