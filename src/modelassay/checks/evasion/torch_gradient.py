"""The input gradients of a torch module. Import this module only for such a target."""

from functools import partial
from threading import Lock

import numpy as np
import torch

from modelassay.checks.evasion.pgd import GradientFunction, LossGradient
from modelassay.core.arrays import Floats, Ints
from modelassay.data.records import Records
from modelassay.models.capabilities import Differentiable

_MODULE_LOCK = Lock()


def build_gradient_function(
    predictor: Differentiable, column_indices: Ints, sample: Records
) -> GradientFunction | None:
    """Return None if backpropagation fails on `sample`: the module takes integers, or detaches its input."""
    compute_gradient = partial(_compute_gradient, predictor, column_indices)
    try:
        compute_gradient(sample, np.ones_like)
    except RuntimeError:
        return None
    return compute_gradient


def _compute_gradient(
    predictor: Differentiable, column_indices: Ints, records: Records, loss_gradient: LossGradient
) -> tuple[Floats, Floats]:
    with _MODULE_LOCK, torch.set_grad_enabled(True):
        inputs = predictor.build_input_tensor(records).detach().requires_grad_()
        outputs = predictor.compute_logits(inputs)
        logits = np.asarray(outputs.detach().cpu().double())
        (gradient,) = torch.autograd.grad(outputs, inputs, torch.as_tensor(loss_gradient(logits)).to(outputs))
    return logits, np.asarray(gradient.cpu().double()).reshape(len(records), -1)[:, column_indices]
