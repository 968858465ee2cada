"""Tiny torch networks for records of 20 features."""

import torch
from torch import nn

RECIPE = {"epochs": 30, "learning_rate": 0.01}
SHORT_RECIPE = RECIPE | {"epochs": 3}


def build_mlp(output_count=3, *hidden_layers):
    return nn.Sequential(nn.Flatten(), nn.Linear(20, 64), *hidden_layers, nn.ReLU(), nn.Linear(64, output_count))


def train_network(module, X, y, compute_loss=nn.functional.cross_entropy, recipe=RECIPE):
    """Train as `recipe` declares. An audit with another recipe would start the costly search for a trainer."""
    X, y = torch.as_tensor(X), torch.as_tensor(y)
    optimizer = torch.optim.Adam(module.parameters(), recipe["learning_rate"])
    for _ in range(recipe["epochs"]):
        for batch in torch.randperm(len(y)).split(64):
            optimizer.zero_grad()
            compute_loss(module(X[batch]), y[batch]).backward()
            optimizer.step()
    return module
