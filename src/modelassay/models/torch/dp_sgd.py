"""DP-SGD (Abadi et al., 2016) through Opacus."""

from functools import cache
from math import ceil

import torch
from opacus import GradSampleModule
from opacus.accountants.utils import get_noise_multiplier
from opacus.optimizers import DPOptimizer
from opacus.validators import ModuleValidator
from torch import nn

from modelassay.core.errors import InputError, format_exception
from modelassay.models.torch.loops import LossFunction, build_optimizer, iter_epochs
from modelassay.models.torch.structured import StructuredModule
from modelassay.training.config import RecipeConfig


def validate_dp_layers(module: nn.Module) -> None:
    """Raise InputError if `module` has a layer that DP-SGD does not support. This puts it in training mode."""
    if isinstance(module, StructuredModule) and any(field.batch_axis for field in module.structure.inputs):
        raise InputError("DP-SGD needs the records along the first axis. Use batch_first=True, or set recipe.train.")
    if errors := ModuleValidator.validate(module.train(), strict=False):
        raise InputError(
            f"DP-SGD cannot train this module ({format_exception(errors[0])}). opacus.validators.ModuleValidator.fix() "
            "replaces such layers: train that module, or pass a training function for it."
        )


def train_with_dp_sgd(
    module: nn.Module, compute_loss: LossFunction, *, training_size: int, recipe: RecipeConfig, seed: int
) -> None:
    """Train `module` in place, with Poisson sampling of batches, as the privacy accountant assumes."""
    steps_per_epoch = ceil(training_size / recipe.batch_size)
    noise_multiplier = _compute_noise_multiplier(recipe.epsilon, recipe.delta, steps_per_epoch, recipe.epochs)
    for layer in module.modules():
        if getattr(layer, "inplace", False):  # it would overwrite the activations that Opacus stores
            vars(layer)["inplace"] = False
    wrapper, generator = GradSampleModule(module.train()), torch.Generator().manual_seed(seed)
    optimizer = DPOptimizer(
        build_optimizer(module, recipe),
        noise_multiplier=noise_multiplier,
        max_grad_norm=recipe.max_grad_norm,
        expected_batch_size=round(training_size / steps_per_epoch),
    )
    for _ in iter_epochs(optimizer.original_optimizer, recipe):
        for _ in range(steps_per_epoch):
            batch = torch.nonzero(torch.rand(training_size, generator=generator) < 1 / steps_per_epoch)[:, 0]
            optimizer.zero_grad()
            # An empty batch still takes a step, of noise alone.
            loss = compute_loss(wrapper, batch) if len(batch) else 0 * compute_loss(wrapper, torch.arange(1))
            torch.autograd.backward(loss)
            optimizer.step()
    wrapper.to_standard_module()


@cache
def _compute_noise_multiplier(epsilon: float, delta: float, steps_per_epoch: int, epoch_count: int) -> float:
    noise_multiplier = get_noise_multiplier(
        target_epsilon=epsilon, target_delta=delta, sample_rate=1 / steps_per_epoch, steps=steps_per_epoch * epoch_count
    )
    return float(noise_multiplier)
