"""Torch modules with several inputs or padded sequences, and weights without their module."""

import pandas as pd
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, StackDataset

from adapter_setups import AdapterCase

RECIPE = {"epochs": 15, "batch_size": 32, "learning_rate": 5e-3}
SETTINGS = {"membership": {"references": 8}}
MEMBER_COUNT = 600


class EmbeddingNetwork(nn.Module):
    """Takes the indices of categories, and standardized numbers."""

    def __init__(self, category_count=120, column_count=8, number_count=6):
        super().__init__()
        self.embedding = nn.Embedding(category_count, 16)
        self.layers = nn.Sequential(nn.Linear(16 * column_count + number_count, 128), nn.ReLU(), nn.Linear(128, 2))

    def forward(self, categories, numbers):
        """Return the logits."""
        return self.layers(torch.cat([self.embedding(categories).flatten(1), numbers], dim=1))


class MeanEmbedding(nn.Module):
    """Takes token IDs of shape (length, batch_size), and does not mask their padding."""

    def __init__(self, token_count, class_count):
        super().__init__()
        self.embedding = nn.Embedding(token_count, 32)
        self.layers = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, class_count))

    def forward(self, tokens):
        """Return the logits."""
        return self.layers(self.embedding(tokens).mean(dim=0))


def train_module(module, loader):
    """Train by RECIPE on batches of an input, or a dict of inputs, and a label."""
    optimizer = torch.optim.Adam(module.parameters(), RECIPE["learning_rate"])
    for _ in range(RECIPE["epochs"]):
        for inputs, labels in loader:
            optimizer.zero_grad()
            logits = module(**inputs) if isinstance(inputs, dict) else module(inputs)
            nn.functional.cross_entropy(logits, labels).backward()
            optimizer.step()
    return module


def build_case(build_module, dataset, directory, collate_fn=None):
    """Return the case of a module that is trained on the first items of `dataset`, and saved as safetensors."""
    members, non_members = (
        DataLoader(torch.utils.data.Subset(dataset, indices), RECIPE["batch_size"], shuffle=True, collate_fn=collate_fn)
        for indices in (range(MEMBER_COUNT), range(MEMBER_COUNT, 2 * MEMBER_COUNT))
    )

    def train(loader):
        return train_module(build_module(), loader)

    torch.manual_seed(0)
    save_file(train(members).state_dict(), file := directory / "model.safetensors")
    return AdapterCase(file, members, non_members, train, SETTINGS | {"architecture": build_module}, {"recipe": RECIPE})


def build_adult_case(data_directory, directory):
    """Return a network with embeddings for Adult's categories."""
    table = pd.read_csv(data_directory / "adult.csv.gz").drop_duplicates().sample(2 * MEMBER_COUNT, random_state=0)
    labels, numbers = (
        torch.tensor(table.pop("income").str.contains(">").to_numpy()).long(),
        table.select_dtypes("number"),
    )
    texts = table.drop(columns=numbers.columns).fillna("missing")
    indices = pd.factorize((texts + texts.columns).to_numpy().ravel())[0].reshape(texts.shape)
    scaled_numbers = torch.tensor(((numbers - numbers.mean()) / numbers.std()).to_numpy(), dtype=torch.float32)
    dataset = StackDataset(StackDataset(categories=torch.tensor(indices), numbers=scaled_numbers), labels)
    return build_case(EmbeddingNetwork, dataset, directory)


def build_wikitext_case(data_directory, directory):
    """Return a classifier of WikiText-2 sentences by their article, with a `collate_fn` that pads them."""
    table = pd.read_csv(data_directory / "wikitext2_valid_test.csv.gz")
    table = table[table["article_id"].isin(table["article_id"].value_counts().index[:30])]
    sentences = table.assign(text=table["text"].str.split(" . ", regex=False)).explode("text").drop_duplicates("text")
    sentences = sentences[sentences["text"].str.len() > 20].sample(2 * MEMBER_COUNT, random_state=0)
    token_ids = {word: index for index, word in enumerate(sorted(set(" ".join(sentences["text"]).split())), start=1)}

    def collate_batch(items):
        texts, labels = zip(*items, strict=True)
        return pad_sequence([torch.tensor([token_ids[word] for word in text.split()]) for text in texts]), torch.tensor(
            labels
        )

    dataset = StackDataset(list(sentences["text"]), pd.factorize(sentences["article_id"])[0].tolist())
    return build_case(lambda: MeanEmbedding(len(token_ids) + 1, 30), dataset, directory, collate_batch)


SETUPS = {"torch embeddings on Adult": build_adult_case, "torch padded sequences on WikiText-2": build_wikitext_case}
