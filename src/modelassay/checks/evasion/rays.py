"""A hard-label attack that approaches the decision boundary from outside the budget (RayS: Chen and Gu, 2020)."""

from dataclasses import replace

import numpy as np

from modelassay.checks.evasion.spaces.numeric import NumericSpace
from modelassay.checks.evasion.state import AttackState

# The factors by which each query shrinks the radius.
_NEW_DIRECTION_FACTOR = 0.995
_SAME_DIRECTION_FACTOR = 0.95


def run_rays_attack(state: AttackState, rng: np.random.Generator, *, space: NumericSpace, query_budget: int) -> None:
    """Find a sign vector and a radius that misclassify each record, then vary the signs to shrink the radius."""
    record_indices = state.active_indices
    if not len(record_indices):
        return
    records = state.records.select_rows(record_indices)
    initial_perturbation = state.perturbations[0][record_indices]
    directions = np.where(initial_perturbation == 0, 1.0, np.sign(initial_perturbation))
    # A radius of 1 spans every feature's whole range, which is `range_scale` times its epsilon.
    range_scale = float(((space.upper_bounds - space.lower_bounds) / space.epsilons).max())
    unconstrained_space = replace(space, epsilons=space.epsilons * range_scale, norm="linf")
    budget_radius = float(space.compute_steepest_ascent(np.ones_like(directions[:1])).max()) / range_scale
    radii = np.ones(len(records))
    has_adversarial = np.zeros(len(records), dtype=bool)
    keeps_direction = np.ones(len(records), dtype=bool)
    for query_index in range(query_budget):
        rows = np.flatnonzero(~has_adversarial | (radii > budget_radius))
        if not len(rows):
            break
        batch, progress = records.select_rows(rows), query_index / query_budget * has_adversarial[rows].mean()
        new_directions = np.sign(unconstrained_space.sample_neighbor(batch, directions[rows], progress, rng))
        trial_directions = np.where(keeps_direction[rows, None], directions[rows], new_directions)
        factors = np.where(keeps_direction[rows], _SAME_DIRECTION_FACTOR, _NEW_DIRECTION_FACTOR)
        trial_radii = np.where(has_adversarial[rows], radii[rows] * factors, radii[rows])
        trials = unconstrained_space.apply_perturbation(batch, trial_directions * trial_radii[:, None])
        is_misclassified = state.target.predict_labels(trials) != batch.labels
        is_accepted = is_misclassified | ~has_adversarial[rows]
        directions[rows[is_accepted]] = trial_directions[is_accepted]
        radii[rows[is_accepted]] = trial_radii[is_accepted]
        has_adversarial[rows] |= is_misclassified
        keeps_direction[rows] = is_misclassified
        state.query_counts[record_indices[rows]] += 1
    state.evaluate_numeric_candidates(record_indices, directions * radii[:, None] * range_scale)
