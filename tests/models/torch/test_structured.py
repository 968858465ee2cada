"""Modules with several inputs, and records that a `collate_fn` converts."""

import numpy as np
import pytest
import torch
from model_support import load_audit_inputs, predict_members
from support import run_audit, run_membership_audit
from tiny_networks import RECIPE, SHORT_RECIPE, build_mlp, train_network
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, StackDataset, TensorDataset

from modelassay import InputError
from modelassay.data.synthetic import add_synthetic_records


class TwoInputs(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, right, left):
        return self.network(torch.cat([left, right], dim=1))


class DictInput(TwoInputs):
    def forward(self, batch):
        return super().forward(batch["right"], batch["left"])


class EmbeddingAndValues(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.network = nn.Embedding(10, 3), build_mlp()

    def forward(self, values, indices):
        return self.network(values) + self.embedding(indices)


class MeanOfTokens(nn.Module):
    """Takes shape (length, batch_size), and does not mask the padding."""

    def __init__(self):
        super().__init__()
        self.embedding, self.output = nn.Embedding(30, 8), nn.Linear(8, 2)

    def forward(self, tokens):
        return self.output(self.embedding(tokens).mean(dim=0))


ITEM_FORMATS = {
    "flat": lambda left, right, y: TensorDataset(right, left, y),
    "nested": lambda left, right, y: StackDataset(TensorDataset(right, left), y),
    "dict_and_label": lambda left, right, y: StackDataset(StackDataset(left=left, right=right), y),
    "dict": lambda left, right, y: StackDataset(left=left, right=right, labels=y, path=["a.png"] * len(y)),
    "pair_with_tuple": lambda left, right, y: ((right, left), y),
    "pair_with_dict": lambda left, right, y: ({"left": left, "right": right}, y),
}


def split_columns(split):
    X, y = map(torch.as_tensor, split)
    return X[:, :5], X[:, 5:], y


def build_token_loader(lengths, side="right"):
    def collate_batch(items):
        tokens, labels = zip(*items, strict=True)
        return pad_sequence(tokens, padding_value=1, padding_side=side), torch.tensor(labels)

    items = [(torch.randint(2, 30, (length,)), length % 2) for length in lengths]
    return DataLoader(items, 4, shuffle=True, drop_last=True, collate_fn=collate_batch)


def build_training_arguments(module, members, train):
    inputs = load_audit_inputs(module, members, recipe=train)
    return inputs.target.trainer.build_arguments(train, inputs.members)


@pytest.mark.parametrize("item_format", ITEM_FORMATS)
def test_two_inputs_are_predicted_and_retrained_like_one(item_format, short_recipe_module, splits):
    members = ITEM_FORMATS[item_format](*split_columns(splits[0]))
    scores = []
    for module, source in ((short_recipe_module, splits[0]), (TwoInputs(short_recipe_module), members)):
        inputs = load_audit_inputs(module, source, recipe=SHORT_RECIPE)
        models = [inputs.target, *inputs.target.trainer.fit_batch([inputs.members] * 2, 0)]
        scores.append(np.array([model.predict_scores(inputs.members) for model in models]))
    assert np.allclose(*scores, atol=1e-4)


def test_dict_is_passed_whole_or_as_its_only_value(short_recipe_module, splits, tmp_path):
    expected, (left, right, y) = predict_members(short_recipe_module, splits[0]), split_columns(splits[0])
    np.savez(tmp_path / "members.npz", left=left, right=right, y=y)
    assert predict_members(DictInput(short_recipe_module), tmp_path / "members.npz") == pytest.approx(expected)
    dataset = StackDataset(pixels=splits[0][0], digit=y)
    assert predict_members(short_recipe_module, dataset, label="digit") == pytest.approx(expected)


def test_exported_program_takes_a_dict_by_its_parameter_names(short_recipe_module, splits):
    left, right, y = split_columns(splits[0])
    program = torch.export.export(TwoInputs(short_recipe_module), (right[:64], left[:64]))
    scores = predict_members(program, StackDataset(left=left, right=right, y=y))
    assert scores == pytest.approx(predict_members(short_recipe_module, splits[0]), abs=1e-5)


def test_error_for_items_that_do_not_match_names_the_inputs_and_the_parameters(short_recipe_module, splits):
    left, right, y = split_columns(splits[0])
    with pytest.raises(InputError, match=r"inputs at 'a', 'b', with the label at 'y' \(it takes \(right, left\)"):
        load_audit_inputs(TwoInputs(short_recipe_module), StackDataset(a=left, b=right, y=y))


@pytest.mark.parametrize("shape", [(20,), (1, 4, 5)], ids=["vector", "image"])
def test_synthetic_records_have_only_indices_that_occur(shape, splits):
    X, y = map(torch.as_tensor, splits[0])
    inputs = load_audit_inputs(EmbeddingAndValues(), TensorDataset(X.reshape(-1, *shape), 9 * (y % 2), y))
    records = add_synthetic_records(inputs.members, np.random.default_rng(0))
    assert set(np.asarray(records.features)[:, -1]) == {0, 9}
    assert not records.list_numeric_columns()[20:]


@pytest.mark.parametrize("side", ["right", "left"])
def test_sequence_without_a_mask_is_padded_to_the_length_of_a_typical_batch(side):
    members, non_members = build_token_loader([20, *[2, 3, 5] * 6], side), build_token_loader([4, 3, 31], side)
    inputs = load_audit_inputs(module := MeanOfTokens(), members, non_members)
    filler = torch.full((5,), 2), 0
    for loader, records in ((members, inputs.members), (non_members, inputs.non_members)):
        logits = torch.stack([module(loader.collate_fn([item, filler])[0])[0] for item in loader.dataset])
        assert inputs.target.predict_scores(records) == pytest.approx(logits.softmax(1).numpy(force=True), abs=1e-5)


def test_training_function_receives_a_loader_that_batches_like_the_given_one():
    members = build_token_loader([20, *[2, 3, 5] * 6])
    [loader] = build_training_arguments(MeanOfTokens(), members, lambda loader: None)
    assert (len(loader), loader.batch_size, type(loader.sampler)) == (4, 4, type(members.sampler))
    actual, expected = (item.collate_fn([item.dataset[1], item.dataset[2]]) for item in (loader, members))
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("item_format", ["flat", "nested", "dict_and_label"])
def test_training_function_receives_the_items_or_the_inputs_as_given(item_format, short_recipe_module, splits):
    left, right, y = split_columns(splits[0])
    members, module = ITEM_FORMATS[item_format](left, right, y.float()[:, None]), TwoInputs(short_recipe_module)
    [dataset] = build_training_arguments(module, members, lambda dataset: None)
    torch.testing.assert_close(dataset[3], members[3])
    expected = {"left": left, "right": right} if item_format == "dict_and_label" else (right, left)
    torch.testing.assert_close(build_training_arguments(module, members, lambda X, y: None), (expected, y))


def test_training_function_that_rejects_a_loader_receives_its_dataset(short_recipe_module, splits):
    def train_model(dataset):
        return train_network(build_mlp(), *dataset.tensors, recipe=SHORT_RECIPE)

    loader = DataLoader(TensorDataset(*map(torch.as_tensor, splits[0])), 8)
    inputs = load_audit_inputs(short_recipe_module, loader, recipe=train_model)
    assert (inputs.target.trainer.fit(inputs.members, 0).predict_labels(inputs.members) == splits[0][1]).mean() > 0.5


def test_training_function_receives_one_hot_labels_as_given(short_recipe_module, splits):
    X, Y = torch.as_tensor(splits[0][0]), torch.eye(3)[splits[0][1]]
    torch.testing.assert_close(build_training_arguments(short_recipe_module, (X, Y), lambda X, y: None), (X, Y))
    [dataset] = build_training_arguments(short_recipe_module, TensorDataset(X, Y), lambda dataset: None)
    torch.testing.assert_close(dataset.tensors, (X, Y))


def test_dp_sgd_rejects_batches_whose_first_axis_is_the_sequence():
    with pytest.raises(InputError, match="batch_first=True"):
        load_audit_inputs(MeanOfTokens(), build_token_loader([2, 3] * 5), recipe={"epochs": 1, "epsilon": 1})


@pytest.mark.slow
@pytest.mark.usefixtures("small_surrogates")
@pytest.mark.parametrize("shape", [(20,), (1, 4, 5)], ids=["vector", "image"])
def test_module_with_indices_and_values_leaks_in_the_default_audit(shape, splits):
    members, non_members = (
        TensorDataset(torch.tensor(X).reshape(-1, *shape), torch.randint(10, y.shape), torch.tensor(y))
        for X, y in splits[:2]
    )
    module, (values, indices, y) = EmbeddingAndValues(), members.tensors
    optimizer = torch.optim.Adam(module.parameters(), RECIPE["learning_rate"])
    for batch in [batch for _ in range(RECIPE["epochs"]) for batch in torch.randperm(len(y)).split(64)]:
        optimizer.zero_grad()
        nn.functional.cross_entropy(module(values[batch], indices[batch]), y[batch]).backward()
        optimizer.step()
    result = run_audit(module, members, non_members, recipe=RECIPE, budget=100, membership={"references": 4})
    assert result.membership.auc.low > 0.7
    assert result.extraction.surrogate_agreement.value > 0.4


@pytest.mark.slow
@pytest.mark.usefixtures("simple_proxies")
def test_module_with_two_inputs_that_was_trained_on_other_records_does_not_leak(splits):
    datasets = [ITEM_FORMATS["dict"](*split_columns(split)) for split in splits[:2]]
    module = TwoInputs(train_network(build_mlp(), *splits[2]))
    auc = run_membership_audit(module, *datasets, recipe=RECIPE).membership.auc
    assert auc.low < 0.5 < auc.high
