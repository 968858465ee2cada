"""Recognizing the pretrained weights from which a module was fine-tuned."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

_MIN_CORRELATION = 0.5
_MIN_EVIDENCE_SIZE = 100
"""For this many independent values, `_MIN_CORRELATION` is five standard errors."""


class BaseModel(NamedTuple):
    """The module from which fine-tuning starts, and the indices of its parameters that hold random initial values."""

    module: nn.Module
    random_parameter_indices: tuple[int, ...] = ()


def find_base_model(initial_module: nn.Module, trained_module: nn.Module) -> BaseModel | None:
    """Return `initial_module` if `trained_module` differs from it, but has a weight matrix that correlates with it.

    This freezes the parameters of `initial_module` that training left unchanged.
    """
    pairs = list(zip(initial_module.parameters(), trained_module.parameters(), strict=True))
    if any(map(nn.parameter.is_lazy, initial_module.parameters())) or all(torch.equal(*pair) for pair in pairs):
        return None
    correlations = {index: _compute_correlation(*pair) for index, pair in enumerate(pairs) if pair[0].ndim > 1}
    if not any(
        correlation > _MIN_CORRELATION and pairs[index][0].numel() >= _MIN_EVIDENCE_SIZE
        for index, correlation in correlations.items()
    ):
        return None
    for initial, trained in pairs:
        initial.requires_grad_(initial.is_floating_point() and not torch.equal(initial, trained))
    random_indices = [index for index, correlation in correlations.items() if correlation <= _MIN_CORRELATION]
    return BaseModel(initial_module, tuple(random_indices))


def _compute_correlation(first: Tensor, second: Tensor) -> float:
    return float(torch.corrcoef(torch.stack([first.detach().flatten(), second.detach().flatten()]).float())[0, 1])
