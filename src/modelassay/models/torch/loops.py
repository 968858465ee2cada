"""The training loop for a declared recipe."""

import re
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from functools import partial
from math import ceil, cos, inf, pi
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import CosineAnnealingLR, LambdaLR, LRScheduler

from modelassay.training.config import RecipeConfig

type LossFunction = Callable[[nn.Module, Tensor], Tensor]
"""Returns a module's mean loss on the training records at the given indices."""

_RECORDS_PER_VALIDATION_RECORD = 10
_VALIDATION_BATCH_SIZE = 512
_BIAS_OR_NORM_NAME = re.compile(r"bias|layernorm|rmsnorm|(^|[._])norm($|\.)", re.IGNORECASE)
_CLIPPING_EPSILON = 1e-6


def build_optimizer(module: nn.Module, recipe: RecipeConfig) -> torch.optim.Optimizer:
    """Return the recipe's optimizer for the trainable parameters of `module`."""
    groups = _build_parameter_groups(module, recipe)
    if recipe.optimizer in ("adam", "adamw"):
        adam_class = torch.optim.Adam if recipe.optimizer == "adam" else torch.optim.AdamW
        return adam_class(groups, recipe.learning_rate, recipe.adam_betas, recipe.adam_epsilon, fused=True)
    optimizer_class = torch.optim.SGD if recipe.optimizer == "sgd" else torch.optim.RMSprop
    return optimizer_class(groups, recipe.learning_rate, momentum=recipe.momentum)


def iter_epochs(optimizer: torch.optim.Optimizer, recipe: RecipeConfig) -> Iterator[int]:
    """Yield the index of each epoch, and step the recipe's learning rate schedule after it."""
    epoch_count = recipe.require_epochs()
    scheduler: LRScheduler | None = None
    if recipe.schedule == "cosine":
        scheduler = CosineAnnealingLR(optimizer, epoch_count)
    elif recipe.schedule == "linear":  # each epoch at its mean rate under a per-step decay to zero
        scheduler = LambdaLR(optimizer, lambda epoch: 1 - (epoch + 0.5) / epoch_count)
    for epoch in range(epoch_count):
        yield epoch
        if scheduler:
            scheduler.step()


def train_module(
    module: nn.Module, compute_loss: LossFunction, *, training_sizes: Sequence[int], recipe: RecipeConfig, seed: int
) -> None:
    """Train `module` in place.

    Args:
        module: One network, or several from `stack_modules`.
        compute_loss: Its indices refer to the concatenated training sets.
        training_sizes: The number of records in each network's training set.
        recipe: With `patience`, there must be only one network.
        seed: Determines the order of the records.
    """
    generator, optimizer = torch.Generator().manual_seed(seed), build_optimizer(module, recipe)
    index_sets = list(torch.arange(sum(training_sizes)).split(list(training_sizes)))
    early_stopping = None
    if recipe.patience:
        validation_size = max(1, training_sizes[0] // _RECORDS_PER_VALIDATION_RECORD)
        early_stopping = _EarlyStopping(module, compute_loss, index_sets[0][:validation_size], recipe.patience)
        index_sets = [index_sets[0][validation_size:]]
    epoch_size = max(map(len, index_sets))
    step_count = count_steps(recipe, epoch_size)
    step_index, stop_index = 0, max(1, round(recipe.stop_fraction * step_count))
    scheduler = None
    if recipe.schedule_interval == "step" or recipe.warmup_steps:
        scheduler = LambdaLR(optimizer, partial(_compute_rate_factor, recipe, step_count))
    for _ in range(recipe.require_epochs()) if scheduler else iter_epochs(optimizer, recipe):
        module.train()
        # A network with fewer records than the others sees some of them twice.
        orders = [
            indices[torch.randperm(len(indices), generator=generator)[torch.arange(epoch_size) % len(indices)]]
            for indices in index_sets
        ]
        for batch in torch.stack(orders).split(recipe.batch_size, dim=1)[: stop_index - step_index]:
            if batch.shape[1] > 1 or recipe.batch_size == 1:  # batch normalization rejects a last batch of one record
                optimizer.zero_grad()
                torch.autograd.backward(compute_loss(module, batch.reshape(-1)) * len(index_sets))
                if recipe.clip_grad_norm:
                    _clip_gradients(module, recipe.clip_grad_norm, network_count=len(index_sets))
                optimizer.step()
            step_index += 1
            if scheduler:
                scheduler.step()
        if (early_stopping and early_stopping.should_stop()) or step_index == stop_index:
            break
    if early_stopping:
        module.load_state_dict(early_stopping.best_state)


def count_steps(recipe: RecipeConfig, training_size: int) -> int:
    """Return the number of optimizer steps in the recipe's whole schedule."""
    step_count = recipe.require_epochs() * ceil(training_size / recipe.batch_size)
    return min(step_count, recipe.max_steps or step_count)


def _compute_rate_factor(recipe: RecipeConfig, step_count: int, step_index: int) -> float:
    warmup_count = int(recipe.warmup_steps) or ceil(recipe.warmup_steps * step_count)
    if step_index < warmup_count:
        return step_index / warmup_count
    progress = (step_index - warmup_count) / max(1, step_count - warmup_count)
    return {"constant": 1.0, "linear": 1 - progress, "cosine": (1 + cos(pi * progress)) / 2}[recipe.schedule]


def _build_parameter_groups(module: nn.Module, recipe: RecipeConfig) -> list[dict[str, Any]]:
    """Return the trainable parameters, grouped by their weight decay."""
    groups: dict[float, list[nn.Parameter]] = {}
    for name, parameter in module.named_parameters():
        if parameter.requires_grad:
            is_exempt = not recipe.decay_biases_and_norms and _is_bias_or_norm(module, name)
            groups.setdefault(0 if is_exempt else recipe.weight_decay, []).append(parameter)
    return [{"params": parameters, "weight_decay": weight_decay} for weight_decay, parameters in groups.items()]


def _is_bias_or_norm(module: nn.Module, parameter_name: str) -> bool:
    layer = module.get_submodule(parameter_name.rpartition(".")[0])
    return isinstance(layer, nn.LayerNorm) or bool(_BIAS_OR_NORM_NAME.search(parameter_name))


def _clip_gradients(module: nn.Module, max_norm: float, *, network_count: int) -> None:
    """Clip each network's gradient separately. Stacked networks lie along the first axis of every parameter."""
    gradients = [parameter.grad for parameter in module.parameters() if parameter.grad is not None]
    norms = torch.stack([gradient.reshape(network_count, -1).norm(dim=1) for gradient in gradients]).norm(dim=0)
    factors = (max_norm / (norms + _CLIPPING_EPSILON)).clamp(max=1)
    for gradient in gradients:
        gradient.mul_(factors.reshape(-1, *[1] * (gradient.ndim - 1)) if network_count > 1 else factors[0])


class _EarlyStopping:
    def __init__(
        self, module: nn.Module, compute_loss: LossFunction, validation_indices: Tensor, patience: int
    ) -> None:
        self.best_state = module.state_dict()
        self._module = module
        self._compute_loss = compute_loss
        self._validation_batches = validation_indices.split(_VALIDATION_BATCH_SIZE)
        self._patience = patience
        self._min_loss = inf
        self._epochs_since_best = 0

    def should_stop(self) -> bool:
        """Evaluate the validation loss after an epoch, and return whether `patience` epochs have not lowered it."""
        self._module.eval()
        with torch.no_grad():
            loss = sum(
                float(self._compute_loss(self._module, batch)) * len(batch) for batch in self._validation_batches
            )
        self._epochs_since_best += 1
        if loss < self._min_loss:
            self._min_loss, self._epochs_since_best = loss, 0
            self.best_state = deepcopy(self._module.state_dict())
        return self._epochs_since_best >= self._patience
