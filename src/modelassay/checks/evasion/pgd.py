"""Projected gradient descent (Madry et al., 2018), on the target's gradients or on a surrogate's."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.special import softmax

from modelassay.checks.evasion.spaces.numeric import NumericSpace
from modelassay.checks.evasion.state import AttackState, compute_margins
from modelassay.core.arrays import Floats
from modelassay.data.records import Records

type LossGradient = Callable[[Floats], Floats]
"""Maps logits to the gradient of the attacker's loss with respect to them."""
type GradientFunction = Callable[[Records, LossGradient], tuple[Floats, Floats]]
"""Returns a model's logits, and the gradient of the loss with respect to the features of the numeric space."""

_MOMENTUM_DECAY = 0.5


def run_pgd(
    state: AttackState,
    rng: np.random.Generator,
    *,
    space: NumericSpace,
    gradient_functions: Sequence[GradientFunction],
    step_count: int,
    restart_count: int,
) -> None:
    """Attack the active records with each model in `gradient_functions` in turn.

    The first run is untargeted and starts at the record. Each restart starts at a random point, and targets the
    incorrect class with the next highest logit.
    """
    for compute_gradient in gradient_functions:
        for restart_index in range(restart_count):
            record_indices = state.active_indices
            if not len(record_indices):
                return
            records, perturbation = (
                state.records.select_rows(record_indices),
                space.create_identity(len(record_indices)),
            )
            one_hot_rows = np.eye(len(records.spec.classes or ()))
            true_one_hot = one_hot_rows[records.labels]
            loss_gradient = partial(_compute_untargeted_gradient, true_one_hot)
            if restart_index > 0:
                logits, _ = compute_gradient(records, loss_gradient)
                class_ranking = np.argsort(np.where(true_one_hot, np.inf, -logits), axis=1)
                target_classes = class_ranking[:, (restart_index - 1) % (len(one_hot_rows) - 1)]
                loss_gradient = partial(_compute_targeted_gradient, true_one_hot, one_hot_rows[target_classes])
                perturbation = rng.uniform(-1, 1, perturbation.shape)
            perturbation = _optimize_perturbation(
                records,
                perturbation,
                space=space,
                compute_gradient=compute_gradient,
                loss_gradient=loss_gradient,
                step_count=step_count,
            )
            state.evaluate_numeric_candidates(record_indices, perturbation)


def _compute_untargeted_gradient(true_one_hot: Floats, logits: Floats) -> Floats:
    """Return the cross-entropy's gradient without its factor 1 - p(true class), which vanishes for confident models."""
    return np.asarray(softmax(np.where(true_one_hot, -np.inf, logits), axis=1) - true_one_hot)


def _compute_targeted_gradient(true_one_hot: Floats, target_one_hot: Floats, logits: Floats) -> Floats:
    """Return the gradient of the target class's logit minus the true class's, which does not depend on `logits`."""
    return target_one_hot - true_one_hot


def _optimize_perturbation(
    records: Records,
    initial_perturbation: Floats,
    *,
    space: NumericSpace,
    compute_gradient: GradientFunction,
    loss_gradient: LossGradient,
    step_count: int,
) -> Floats:
    """Return each record's lowest-margin iterate, using momentum and a cosine step size schedule."""
    values = space.get_values(records)
    perturbation = space.project_perturbation(values, initial_perturbation)
    best_perturbation, best_margins = perturbation.copy(), np.full(len(records), np.inf)
    momentum = np.zeros_like(perturbation)
    for step in range(step_count + 1):
        logits, gradient = compute_gradient(space.apply_perturbation(records, perturbation), loss_gradient)
        margins = compute_margins(logits, records.labels)
        is_improved = margins < best_margins
        best_perturbation[is_improved], best_margins[is_improved] = perturbation[is_improved], margins[is_improved]
        gradient = np.nan_to_num(gradient * space.epsilons)
        l1_norms = np.abs(gradient).sum(axis=1, keepdims=True)
        momentum = _MOMENTUM_DECAY * momentum + gradient / (l1_norms + np.finfo(float).tiny)
        step_size = (1 + np.cos(np.pi * step / step_count)) / 2
        perturbation = space.project_perturbation(
            values, perturbation + step_size * space.compute_steepest_ascent(momentum)
        )
    return best_perturbation
