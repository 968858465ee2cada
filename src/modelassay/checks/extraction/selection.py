"""Training candidate surrogates, and selecting among them on a validation set."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from modelassay.checks.extraction.fidelity import FidelityEvaluator
from modelassay.checks.extraction.learners import build_label_learner
from modelassay.checks.extraction.strategies import STRATEGIES, Attacker, StrategyName
from modelassay.checks.extraction.surrogates import Learner, Surrogate, SurrogateTrainingError, SurrogateTrainingSet
from modelassay.core.arrays import create_rng
from modelassay.models.base import Target
from modelassay.models.oracle import Oracle, QueryLog

FALLBACK_LEARNER = build_label_learner("forest")
"""Replaces a learner that raises `SurrogateTrainingError`."""


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """The outcome of fitting one learner.

    Attributes:
        learner: The learner.
        surrogate: The fitted model; None if training failed.
        validation_score: Its agreement with the target or, for a baseline, its utility; -inf if training failed.
    """

    learner: Learner
    surrogate: Surrogate | None
    validation_score: float


@dataclass(frozen=True, kw_only=True)
class AttackCandidate(Candidate):
    """A candidate that was fitted on the queries of one strategy."""

    strategy: StrategyName
    query_log: QueryLog


def select_best_candidate[CandidateT: Candidate](candidates: Iterable[CandidateT]) -> CandidateT:
    """Return the first candidate with the highest validation score."""
    return max(candidates, key=lambda candidate: candidate.validation_score)


@dataclass(frozen=True, kw_only=True)
class SurrogateSelector:
    """Trains candidates, and scores them on a validation set that is disjoint from the training and test sets."""

    target: Target
    attacker: Attacker
    validation_evaluator: FidelityEvaluator
    budget: int

    def collect_queries(self, strategy: StrategyName, attacker: Attacker) -> QueryLog:
        """Run `strategy` against a new oracle with the whole budget."""
        oracle = Oracle(self.target, self.budget)
        STRATEGIES[strategy](oracle, attacker)
        return oracle.get_query_log()

    def train_candidate(self, learner: Learner, training_set: SurrogateTrainingSet) -> Candidate:
        """Fit `learner` and score it on the validation set."""
        try:
            surrogate = learner.fit(training_set)
        except SurrogateTrainingError:
            return Candidate(learner=learner, surrogate=None, validation_score=-np.inf)
        if training_set.target_scores is None:
            score = self.validation_evaluator.compute_utility(surrogate)
        else:
            score = float(self.validation_evaluator.compute_agreement(surrogate).mean())
        return Candidate(learner=learner, surrogate=surrogate, validation_score=score)

    def run_strategy(self, strategy: StrategyName, learners: Sequence[Learner], seed: int) -> list[AttackCandidate]:
        """Collect queries with `strategy`, and fit each of `learners` on them. The first selects adaptive queries."""
        attacker = replace(self.attacker, rng=create_rng(seed, strategy), acquisition_learner=learners[0])
        try:
            query_log = self.collect_queries(strategy, attacker)
        except SurrogateTrainingError:
            query_log = self.collect_queries(strategy, replace(attacker, acquisition_learner=FALLBACK_LEARNER))
        training_set = SurrogateTrainingSet.from_query_log(query_log, attacker.featurizer)
        return [
            AttackCandidate(**vars(self.train_candidate(learner, training_set)), strategy=strategy, query_log=query_log)
            for learner in learners
        ]
