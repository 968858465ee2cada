"""The torch models and datasets that the benchmarks share, and a plain DataLoader training loop."""

from itertools import pairwise

import numpy as np
import pandas as pd
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

BATCH_SIZE = 64


def build_mlp(feature_count, class_count):
    """Return a network with one hidden layer of 128 units."""
    return nn.Sequential(nn.Flatten(), nn.Linear(feature_count, 128), nn.ReLU(), nn.Linear(128, class_count))


def build_cnn():
    """Return a network with two convolutional layers, for 32 x 32 colour images in ten classes."""
    layers = []
    for in_channels, out_channels in pairwise((3, 16, 32)):
        layers += [nn.Conv2d(in_channels, out_channels, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, build_mlp(32 * 8 * 8, 10))


def train_module(module, X, y, *, epochs):
    """Train `module` in place with Adam, and return it."""
    optimizer = torch.optim.Adam(module.parameters(), 1e-3)
    loader = DataLoader(TensorDataset(torch.as_tensor(X), torch.as_tensor(y)), BATCH_SIZE, shuffle=True)
    for _ in range(epochs):
        for inputs, labels in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(module(inputs), labels).backward()
            optimizer.step()
    return module


def sample_splits(X, y, *, split_size):
    """Return the members and the non-members: two disjoint random `(X, y)` pairs of `split_size` records."""
    order = np.random.default_rng(0).permutation(len(y))
    return [(X[indices], y[indices].astype(np.int64)) for indices in np.split(order[: 2 * split_size], 2)]


def load_location(data_directory):
    """Return the members and the non-members of Location-30."""
    table = pd.read_csv(data_directory / "location30.csv.gz")
    X = table.drop(columns="label").to_numpy(np.float32)
    return sample_splits(X, table["label"].to_numpy() - 1, split_size=2500)


def load_cifar(data_directory):
    """Return the members and the non-members of CIFAR-10, channels first and scaled to [-1, 1]."""
    archive = np.load(data_directory / "cifar10_train_4000.npz")
    X = archive["X"].transpose(0, 3, 1, 2).astype(np.float32) / 127.5 - 1
    return sample_splits(X, archive["y"], split_size=2000)


def load_mnist(data_directory):
    """Return the members and the non-members of MNIST, scaled to [0, 1]."""
    archive = np.load(data_directory / "mnist_test.npz")
    return sample_splits(archive["X"].astype(np.float32) / 255, archive["y"], split_size=5000)
