"""Random search, which needs only the model's outputs."""

import numpy as np

from modelassay.checks.evasion.state import AttackState

_EXTRA_SPACE_PROBABILITY = 0.3
"""Each candidate varies one random space, and each other space with this probability."""


def run_random_search(
    state: AttackState, rng: np.random.Generator, *, query_budget: int, candidates_per_round: int
) -> None:
    """Evaluate random neighbors of each active record's best perturbation, within `query_budget` queries per record."""
    round_count = (query_budget - int(state.query_counts.max())) // candidates_per_round
    for round_index in range(round_count):
        record_indices = np.repeat(state.active_indices, candidates_per_round)
        if not len(record_indices):
            return
        records = state.records.select_rows(record_indices)
        selected_spaces = rng.integers(len(state.spaces), size=len(records))
        candidates = []
        for space_index, space in enumerate(state.spaces):
            perturbation = state.perturbations[space_index][record_indices]
            is_varied = (selected_spaces == space_index) | (rng.random(len(records)) < _EXTRA_SPACE_PROBABILITY)
            neighbor = space.sample_neighbor(records, perturbation, round_index / round_count, rng)
            perturbation[is_varied] = neighbor[is_varied]
            candidates.append(perturbation)
        state.evaluate_candidates(record_indices, candidates)
