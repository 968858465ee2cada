"""Retraining a module by a declared recipe or by a training function."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from model_support import load_audit_inputs
from support import get_diagnostic, get_results, run_membership_audit
from tiny_networks import RECIPE, SHORT_RECIPE, build_mlp, train_network
from torch import nn

from modelassay import InputError


class FunctionalLinear(nn.Module):
    """Reads its layer's weight directly, and has a parameter without an initializer."""

    def __init__(self):
        super().__init__()
        self.layer, self.scale = nn.Linear(20, 3), nn.Parameter(torch.randn(20))

    def forward(self, X):
        return (X * self.scale) @ self.layer.weight.T


def load_trainer(module, splits, **recipe_changes):
    inputs = load_audit_inputs(module, *splits[:2], recipe=RECIPE | recipe_changes)
    return inputs.target.trainer, inputs.members


def test_memorizing_network_leaks(leaky_module, splits):
    result = run_membership_audit(leaky_module, *splits[:2], recipe=RECIPE)
    assert result.membership.auc.low > 0.7
    assert result.membership.stand_in is None
    assert all(check.passed for check in result.self_checks)


@pytest.mark.slow
def test_network_that_was_trained_on_other_records_does_not_leak(splits):
    auc = run_membership_audit(train_network(build_mlp(), *splits[2]), *splits[:2], recipe=RECIPE).membership.auc
    assert auc.low < 0.5 < auc.high


@pytest.mark.slow
@pytest.mark.usefixtures("simple_proxies")
def test_underfitting_recipe_is_replaced_or_reported(leaky_module, splits):
    result = run_membership_audit(leaky_module, *splits[:2], recipe={"epochs": 1})
    assert result.membership.stand_in or get_diagnostic(result, "references").understates
    assert result.rubric.inference.level <= 0.5


def test_stacked_training_equals_separate_training(leaky_module, splits):
    trainer, members = load_trainer(leaky_module, splits, batch_size=300, epochs=5)  # one batch, so order is irrelevant
    assert trainer.group_size > 1
    training_sets = [members.select_rows(np.arange(start, start + 100)) for start in (0, 100, 200)]
    for index, model in enumerate(trainer.fit_batch(training_sets, 5)):
        expected = trainer.fit(training_sets[index], 5 + index).predict_scores(members)
        assert model.predict_scores(members) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("build_module", [FunctionalLinear, lambda: build_mlp(3, nn.BatchNorm1d(64))])
def test_module_that_stacking_would_change_is_trained_separately(build_module, splits):
    trainer, _ = load_trainer(build_module(), splits)
    assert trainer.group_size == 1


def test_reference_model_keeps_only_frozen_weights(splits):
    module = nn.Sequential(nn.Linear(20, 20).requires_grad_(False), FunctionalLinear())
    trainer, _ = load_trainer(module, splits)
    parameters = trainer.initialize_module(1).named_parameters()
    unchanged_names = {name for name, weight in parameters if torch.equal(weight, module.get_parameter(name))}
    assert unchanged_names == {"0.weight", "0.bias"}


def test_fine_tuning_starts_from_the_base_model_or_its_file(splits, tmp_path):
    torch.save(base_model := build_mlp(), tmp_path / "base.pt")
    for start in (base_model, tmp_path / "base.pt"):
        trainer = load_audit_inputs(
            build_mlp(), splits[0], recipe=RECIPE | {"start": start}, trust_pickle=True
        ).target.trainer
        assert torch.equal(trainer.initialize_module(1)[1].weight, base_model[1].weight)


@pytest.mark.slow
def test_metrics_do_not_depend_on_jobs_even_with_dropout(splits):
    module = train_network(build_mlp(3, nn.Dropout(0.3)), *splits[0], recipe=SHORT_RECIPE)
    serial, parallel = (run_membership_audit(module, *splits[:2], recipe=SHORT_RECIPE, jobs=jobs) for jobs in (1, 2))
    assert get_results(serial) == get_results(parallel)


@pytest.mark.parametrize("takes_dataset", [pytest.param(False, marks=pytest.mark.slow), True])
@pytest.mark.slow
def test_training_function_receives_tensors_and_trains_the_reference_models(takes_dataset, leaky_module, splits):
    dtypes = []

    def train_model(X, y):
        dtypes.append((X.dtype, y.dtype))
        return train_network(build_mlp(), X, y)

    recipe = (lambda dataset: train_model(*dataset.tensors)) if takes_dataset else train_model
    result = run_membership_audit(leaky_module, *splits[:2], recipe=recipe)
    assert dtypes == [(torch.float32, torch.int64)] * 6
    assert result.membership.auc.low > 0.7


def test_training_function_must_return_a_new_model(leaky_module, splits):
    with pytest.raises(InputError, match="must build a new model"):
        run_membership_audit(leaky_module, *splits[:2], recipe=lambda X, y: leaky_module)


@pytest.mark.slow
def test_early_stopping_and_dp_sgd_reduce_memorization(leaky_module, splits):
    trainer, members = load_trainer(leaky_module, splits)

    def compute_training_accuracy(variant):
        return (variant.fit(members, 0).predict_labels(members) == members.labels).mean()

    assert compute_training_accuracy(trainer) > 0.98
    assert 0.4 < compute_training_accuracy(trainer.with_hyperparameters({"patience": 2})) < 0.9
    trainer.module[2].inplace = True
    private_trainer = trainer.with_hyperparameters({"epochs": 10}).with_privacy_budget(epsilon=4, delta=1e-5)
    assert 0.4 < compute_training_accuracy(private_trainer) < 0.8
    with pytest.raises(InputError, match="DP-SGD cannot train"):
        replace(trainer, module=build_mlp(3, nn.BatchNorm1d(64))).with_hyperparameters({"epsilon": 1})


@pytest.mark.slow
def test_frozen_weights_that_were_trained_on_the_members_are_reported(leaky_module, splits):
    module = deepcopy(leaky_module)
    module[1].requires_grad_(False)
    assert get_diagnostic(run_membership_audit(module, *splits[:2], recipe=RECIPE), "fresh references").understates


def test_base_model_with_the_audited_weights_is_rejected(leaky_module, splits):
    with pytest.raises(InputError, match="audited module's weights"):
        run_membership_audit(leaky_module, *splits[:2], recipe=RECIPE | {"start": leaky_module})


@pytest.mark.parametrize(("augmentation", "is_symmetric"), [((), False), (("flip",), True)])
def test_declared_flip_is_applied_reproducibly_without_the_global_generator(augmentation, is_symmetric, splits):
    X, y = splits[0][0].reshape(-1, 1, 4, 5), splits[0][1]
    inputs = load_audit_inputs(build_mlp(), (X, y), recipe=RECIPE | {"augmentation": augmentation})
    trainer, members = inputs.target.trainer, inputs.members
    mirrored = replace(members, features=X[..., ::-1].reshape(len(X), -1))
    model, repeated_model = (trainer.fit(members, 0) for _ in range(2))
    assert ((model.predict_labels(mirrored) == y).mean() > 0.85) == is_symmetric
    assert np.array_equal(model.predict_scores(members), repeated_model.predict_scores(members))
    assert trainer.resources.is_thread_safe


@pytest.mark.parametrize("is_binary", [True, False], ids=["multi_label", "multi_target"])
def test_declared_recipe_fits_every_label(is_binary, splits):
    X = splits[0][0]
    Y = (X[:, :3] > 0).astype(np.float32) if is_binary else X[:, :3]
    inputs = load_audit_inputs(build_mlp(), (X, Y), recipe=RECIPE)
    outputs = inputs.target.trainer.fit(inputs.members, 0).predict_outputs(inputs.members)
    assert np.abs(np.column_stack([scores[:, 1] if is_binary else scores for scores in outputs]) - Y).mean() < 0.1


def test_declared_recipe_rejects_several_multiclass_labels(splits):
    X, y = splits[0]
    with pytest.raises(InputError, match="all binary or all continuous"):
        load_audit_inputs(build_mlp(6), (X, np.column_stack([y, y[::-1]])), recipe=RECIPE)
