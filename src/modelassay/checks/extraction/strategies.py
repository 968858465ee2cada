"""Query strategies. Each is an independent attacker that uses exactly the whole query budget."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from modelassay.checks.extraction.surrogates import EncodedRecords, Learner, SurrogateTrainingSet
from modelassay.core.arrays import Ints
from modelassay.data.featurization import Featurizer
from modelassay.data.records import Records
from modelassay.data.synthetic import crossover_records, sample_marginals
from modelassay.models.oracle import Oracle

type StrategyName = Literal["natural", "marginals", "uncertainty", "boundary"]
"""A stable identifier: it appears in report.json, and it labels the strategy's random stream."""

_ADAPTIVE_ROUND_COUNT = 2
_CANDIDATES_PER_QUERY = 6


@dataclass(frozen=True, kw_only=True)
class Attacker:
    """The resources of a query strategy.

    Attributes:
        records: The attacker's in-distribution records, in random order.
        featurizer: Fitted on `records`.
        rng: The source of synthetic queries.
        acquisition_learner: Fits the interim surrogates whose uncertainty selects the adaptive queries.
    """

    records: Records
    featurizer: Featurizer
    rng: np.random.Generator
    acquisition_learner: Learner | None = None


def _query_in_distribution(oracle: Oracle, attacker: Attacker) -> None:
    """Query the attacker's records, then crossovers of them if budget remains."""
    oracle.query_model(attacker.records)
    if oracle.remaining_budget:
        oracle.query_model(_sample_crossovers(attacker, oracle.remaining_budget))


def _query_marginals(oracle: Oracle, attacker: Attacker) -> None:
    """Query synthetic records whose features are sampled independently."""
    oracle.query_model(sample_marginals(attacker.records, oracle.remaining_budget, attacker.rng))


def _query_by_uncertainty(oracle: Oracle, attacker: Attacker) -> None:
    """Use half of the budget on random records, and the rest on those where the surrogate is most uncertain."""
    unused_indices = np.arange(_query_initial_records(oracle, attacker), len(attacker.records))
    for remaining_round_count in range(_ADAPTIVE_ROUND_COUNT, 0, -1):
        query_count = oracle.remaining_budget // remaining_round_count
        if len(unused_indices) < query_count:
            oracle.query_model(_sample_crossovers(attacker, query_count))
            continue
        candidate_indices = unused_indices[: 2 * _CANDIDATES_PER_QUERY * query_count]
        ranking = _rank_by_margin(oracle, attacker, attacker.records.select_rows(candidate_indices))
        query_indices = candidate_indices[ranking[:query_count]]
        oracle.query_model(attacker.records.select_rows(query_indices))
        unused_indices = np.setdiff1d(unused_indices, query_indices)


def _query_near_boundary(oracle: Oracle, attacker: Attacker) -> None:
    """Use half of the budget on random records, and the rest on crossovers near the surrogate's decision boundary."""
    _query_initial_records(oracle, attacker)
    for remaining_round_count in range(_ADAPTIVE_ROUND_COUNT, 0, -1):
        query_count = oracle.remaining_budget // remaining_round_count
        candidates = _sample_crossovers(attacker, _CANDIDATES_PER_QUERY * query_count)
        oracle.query_model(candidates.select_rows(_rank_by_margin(oracle, attacker, candidates)[:query_count]))


STRATEGIES: dict[StrategyName, Callable[[Oracle, Attacker], None]] = {
    "natural": _query_in_distribution,
    "marginals": _query_marginals,
    "uncertainty": _query_by_uncertainty,
    "boundary": _query_near_boundary,
}


def _query_initial_records(oracle: Oracle, attacker: Attacker) -> int:
    """Use up to half of the budget on the attacker's first records, and return their number."""
    query_count = min(oracle.remaining_budget // 2, len(attacker.records))
    oracle.query_model(attacker.records.select_rows(np.arange(query_count)))
    return query_count


def _sample_crossovers(attacker: Attacker, record_count: int) -> Records:
    records, rng = attacker.records, attacker.rng
    first_indices, second_indices = rng.integers(len(records), size=(2, record_count))
    return crossover_records(records.select_rows(first_indices), records.select_rows(second_indices), rng)


def _rank_by_margin(oracle: Oracle, attacker: Attacker, candidates: Records) -> Ints:
    """Fit a surrogate on the queries so far, and order `candidates` by the gap between its two highest scores."""
    assert attacker.acquisition_learner is not None
    training_set = SurrogateTrainingSet.from_query_log(oracle.get_query_log(), attacker.featurizer)
    surrogate = attacker.acquisition_learner.fit(training_set)
    top_two_scores = np.sort(surrogate(EncodedRecords.from_records(candidates, attacker.featurizer)), axis=1)[:, -2:]
    return np.argsort(top_two_scores[:, 1] - top_two_scores[:, 0], kind="stable")
