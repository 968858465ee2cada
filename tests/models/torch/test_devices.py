"""A module and its records on the GPU, if the machine has one."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from support import get_results, run_audit, run_membership_audit
from torch import nn
from torch.utils.data import TensorDataset

pytestmark = pytest.mark.slow

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def train_model(X, y):
    layers = nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.Dropout(0.1), nn.Flatten(), nn.Linear(320, 3)
    module, X, y = nn.Sequential(*layers).to(DEVICE), X.to(DEVICE), y.to(DEVICE)
    optimizer = torch.optim.Adam(module.parameters(), 0.02)
    for _ in range(40):
        optimizer.zero_grad()
        nn.functional.cross_entropy(module(X), y).backward()
        optimizer.step()
    return module


def get_rng_states():
    return torch.cat([torch.get_rng_state(), *torch.cuda.get_rng_state_all()])


@pytest.fixture(scope="module")
def images(splits):
    pairs = [(1 / (1 + np.exp(-X.reshape(-1, 1, 4, 5))), y) for X, y in splits[:2]]
    return [tuple(torch.as_tensor(array, device=DEVICE) for array in split) for split in pairs]


@pytest.fixture(scope="module")
def module(images):
    torch.manual_seed(0)
    return train_model(*images[0])


@pytest.mark.usefixtures("small_surrogates")
def test_no_check_modifies_the_module_or_the_random_generators(module, images):
    weights, states = deepcopy(module.state_dict()), get_rng_states()
    checks = {"inversion": True, "evasion": {}, "poisoning": {"seeds": 2}, "membership": {"references": 4}}
    result = run_audit(module, *images, recipe={"epochs": 2}, budget=100, **checks)
    assert result.inversion and result.evasion and result.poisoning and result.extraction
    assert all(torch.equal(weights[name], values) for name, values in module.state_dict().items())
    assert {weight.device.type for weight in module.parameters()} == {DEVICE}
    assert torch.equal(states, get_rng_states())


@pytest.mark.parametrize(
    "recipe", [train_model, {"epochs": 3}, {"epochs": 2, "epsilon": 8}], ids=["function", "declared", "dp"]
)
def test_metrics_do_not_depend_on_jobs_or_on_the_container_of_the_records(recipe, module, images):
    datasets = [TensorDataset(*split) for split in images]
    serial, parallel = (
        run_membership_audit(module, *images, recipe=recipe),
        run_membership_audit(module, *datasets, recipe=recipe, jobs=2),
    )
    assert get_results(serial) == get_results(parallel)
