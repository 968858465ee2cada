"""Reading torch datasets and loaders."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import BatchSampler, DataLoader, StackDataset, SubsetRandomSampler, TensorDataset, default_collate

from modelassay import InputError
from modelassay.data.readers.torch_datasets import read_collated_loaders, read_dataset

X, Y = torch.arange(40.0).reshape(20, 2) ** 2, torch.arange(20) % 2


def collate_sorted_pairs(items):
    first, second, labels = zip(*sorted(items, key=lambda item: -len(item[0])), strict=True)
    return pad_sequence(first), pad_sequence(second, batch_first=True), torch.tensor(labels)


def build_loader(transform):
    return DataLoader(TensorDataset(X, Y), 3, collate_fn=lambda items: transform(*default_collate(items)))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 5), st.integers(1, 5)), min_size=2, max_size=8))
def test_records_keep_their_order_and_all_splits_are_padded_alike(lengths):
    items = [(*(torch.full((length,), index + 1) for length in pair), index) for index, pair in enumerate(lengths)]
    loaders = {
        role: DataLoader(part, 3, shuffle=True, drop_last=True, collate_fn=collate_sorted_pairs)
        for role, part in (("members", items[:1]), ("non_members", items[1:]))
    }
    splits = read_collated_loaders(loaders, None).values()
    first, second, _ = zip(*items, strict=True)
    expected = torch.cat([pad_sequence(sequences, batch_first=True) for sequences in (first, second)], dim=1)
    assert np.array_equal(np.concatenate([split.features for split in splits]), expected)
    assert np.concatenate([split.labels for split in splits]).tolist() == list(range(len(items)))


def test_collate_fn_converts_the_records_and_label_selects_an_index():
    arrays = read_dataset(build_loader(lambda X, y: (y, X / 2)), "members", label="0")
    assert np.array_equal(arrays.features, X / 2)
    assert np.array_equal(arrays.labels, Y)


def test_large_indices_beside_an_image_stay_exact():
    indices = torch.arange(20) + 2**40
    assert read_dataset(TensorDataset(X[:, None], indices, Y), "members").features[:, -1].tolist() == indices.tolist()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (build_loader(lambda X, y: (X + torch.rand_like(X), y)), "change each time they are read"),
        (build_loader(lambda X, y: (X - X.mean(dim=0), y)), "depend on the others in its batch"),
        (build_loader(lambda X, y: (X.flatten(), y)), "no axis with one entry per record"),
        (build_loader(lambda X, y: X[7]), r"collate_fn of the members failed .*IndexError"),
        (DataLoader(StackDataset(X, Y), batch_sampler=BatchSampler(SubsetRandomSampler([1]), 1, False)), "a sampler"),
        (StackDataset(pixels=X, digit=Y), "keys 'pixels', 'digit'. Set label"),
        (StackDataset([X[:1], X[:2]], Y[:2]), "differ in shape"),
        (({"left": X, "right": X[:3]}, Y), "differ in length"),
        (TensorDataset(X[:0], Y[:0]), "is empty"),
    ],
)
def test_error_names_the_cause(source, message):
    with pytest.raises(InputError, match=message):
        read_dataset(source, "members")
