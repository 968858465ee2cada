import pytest
import torch
from tiny_networks import SHORT_RECIPE, build_mlp, train_network


@pytest.fixture(autouse=True)
def fixed_seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def leaky_module(splits):
    torch.manual_seed(0)
    return train_network(build_mlp(), *splits[0])


@pytest.fixture(scope="session")
def short_recipe_module(splits):
    torch.manual_seed(0)
    return train_network(build_mlp(), *splits[0], recipe=SHORT_RECIPE)
