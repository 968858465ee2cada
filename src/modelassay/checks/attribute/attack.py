"""Inferring one sensitive column with the model, against the best imputation without it."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from modelassay.checks.attribute.candidates import Candidates, build_candidates, is_top_candidate_correct
from modelassay.checks.attribute.config import AttributeConfig
from modelassay.checks.attribute.imputer import impute_column
from modelassay.checks.attribute.ranker import compute_ranker_features, rank_candidates
from modelassay.checks.attribute.result import AttributeAccuracy, AttributeGroupResult, AttributeResult
from modelassay.checks.context import AuditContext
from modelassay.checks.groups import assign_group_names, select_reportable_groups
from modelassay.core.arrays import Bools, Floats, Ints, assign_group_folds, create_rng, sample_groups
from modelassay.core.errors import InputError
from modelassay.data.records import Records, concatenate_records
from modelassay.data.splits import MIN_RECORD_COUNT, Split
from modelassay.models.base import Target
from modelassay.stats.interval import IntervalEstimate
from modelassay.stats.rates import estimate_advantage, estimate_rate
from modelassay.training.executor import Executor

_MAX_BASELINE_ACCURACY = 0.99
"""From this accuracy on, the baseline makes too few errors to measure an advantage."""
_MAX_QUERY_COUNT = 150_000
_MAX_ATTACKER_RECORDS = 15_000
_MIN_CANDIDATE_COVERAGE = 0.5
_CONTROL_FRACTION = 1 / 3
_IMPUTER_FOLD_COUNT = 5
_HIGH_CONFIDENCE = 0.9
_MIN_CONFIDENT_PREDICTIONS = 20


@dataclass(frozen=True, kw_only=True)
class _Predictions:
    """The attack's and the imputer's predictions for one split. Arrays have shape (record_count, candidate_count)."""

    split: Split
    matches: Bools
    attack_probabilities: Floats
    baseline_probabilities: Floats

    @property
    def is_attack_correct(self) -> Bools:
        """For each record, whether the attack's prediction is correct."""
        return is_top_candidate_correct(self.attack_probabilities, self.matches)

    @property
    def is_baseline_correct(self) -> Bools:
        """For each record, whether the imputer's prediction is correct."""
        return is_top_candidate_correct(self.baseline_probabilities, self.matches)

    @property
    def is_confident(self) -> Bools:
        """For each record, whether the attack's prediction has a high probability."""
        return np.asarray(self.attack_probabilities.max(axis=1) >= _HIGH_CONFIDENCE)


def run_attribute_inference(context: AuditContext, config: AttributeConfig, column: str) -> AttributeResult:
    """Infer `column` for a sample of the members and, as a control, of the non-members.

    Raises:
        InputError: Too few records of a split have a value in `column`.
    """
    splits, executor, rng = context.splits, context.executor, create_rng(context.seed, "attribute")
    attacker = _sample_nonmissing_rows(splits.attacker, column, _MAX_ATTACKER_RECORDS, rng)
    candidates = build_candidates(column, attacker_records=attacker.records, members=splits.members.records)
    max_member_count = min(config.max_records, _MAX_QUERY_COUNT // len(candidates))
    members = _sample_nonmissing_rows(splits.members, column, max_member_count, rng)
    control = _sample_nonmissing_rows(splits.held_out, column, int(max_member_count * _CONTROL_FRACTION), rng)
    records = concatenate_records([members.records, control.records])
    is_member = np.arange(len(records)) < len(members.records)

    is_validation = assign_group_folds(attacker.group_ids, _IMPUTER_FOLD_COUNT, rng) == 0
    priors = impute_column(
        candidates,
        records,
        training_set=attacker.records.select_rows(~is_validation),
        validation_set=attacker.records.select_rows(is_validation),
        executor=executor,
    )
    features = compute_ranker_features(priors, _score_candidates(context.target, records, candidates, executor))
    matches = candidates.match_values(records.get_column(column))
    halves = np.concatenate([assign_group_folds(split.group_ids, 2, rng) for split in (members, control)])
    probabilities = _rank_out_of_fold(
        features, matches, is_member=is_member, halves=halves, column=column, executor=executor
    )

    member_predictions, control_predictions = (
        _Predictions(
            split=split,
            matches=matches[mask],
            attack_probabilities=probabilities[mask],
            baseline_probabilities=priors[mask],
        )
        for split, mask in ((members, is_member), (control, ~is_member))
    )
    return _build_result(candidates, member_predictions, control_predictions)


def _sample_nonmissing_rows(split: Split, column: str, max_size: int, rng: np.random.Generator) -> Split:
    """Return at most `max_size` of the records that have a value in `column`, in random order."""
    complete = split.select_rows(split.records.get_column(column).notna().to_numpy())
    if (group_count := len(np.unique(complete.group_ids))) < MIN_RECORD_COUNT / 2:
        raise InputError(
            f"The sensitive column {column!r} is empty in too many records to test: only {group_count} distinct "
            "records of one split have a value. Name another column with --sensitive."
        )
    return complete.select_rows(rng.permutation(np.flatnonzero(sample_groups(complete.group_ids, max_size, rng))))


def _score_candidates(target: Target, records: Records, candidates: Candidates, executor: Executor) -> Floats:
    """Return how well the target fits each record's true label with each candidate substituted, on a log scale."""

    def score_candidate(index: int) -> Floats:
        queries = records.with_column(candidates.column, candidates.values.take([index] * len(records)))
        scores = target.predict_scores(queries)
        if records.spec.classes is None:
            return np.asarray(-np.log(np.abs(scores - records.labels) / (np.std(records.labels) or 1) + 1e-3))
        true_class = scores[np.arange(len(records)), records.labels]
        return np.asarray(np.log(true_class + 1e-3) - np.log(1 + 1e-3 - np.minimum(true_class, 1)))

    tasks = [partial(score_candidate, index) for index in range(len(candidates))]
    return np.column_stack(executor.run_tasks(f"Querying each candidate value of {candidates.column}", tasks))


def _rank_out_of_fold(
    features: Floats, matches: Bools, *, is_member: Bools, halves: Ints, column: str, executor: Executor
) -> Floats:
    """Rank each half's candidates with a ranker that was trained on the members of the other half."""

    def rank_candidates_in_half(half: int) -> Floats:
        is_training = is_member & (halves != half)
        return rank_candidates(
            features[halves == half], training_features=features[is_training], training_matches=matches[is_training]
        )

    tasks = [partial(rank_candidates_in_half, half) for half in (0, 1)]
    probabilities = np.empty(matches.shape)
    for half, half_probabilities in enumerate(executor.run_tasks(f"Ranking the candidate values of {column}", tasks)):
        probabilities[halves == half] = half_probabilities
    return probabilities


def _build_result(candidates: Candidates, members: _Predictions, control: _Predictions) -> AttributeResult:
    accuracy = _measure_accuracy(members)
    advantage = accuracy.advantage
    if members.matches.any(axis=1).mean() < _MIN_CANDIDATE_COVERAGE and (advantage.low or 0) <= 0:
        advantage = IntervalEstimate.build_unavailable(
            "indeterminate: most members have a value that the attack did not try"
        )
    return AttributeResult(
        recovery=accuracy.recovery,
        baseline=accuracy.baseline,
        advantage=advantage,
        tolerance=candidates.tolerance,
        precision_at_high_confidence=_estimate_precision(members.is_attack_correct[members.is_confident]),
        control=_measure_accuracy(control),
        by_group=_measure_groups(candidates, members),
    )


def _measure_accuracy(predictions: _Predictions) -> AttributeAccuracy:
    is_attack_correct, is_baseline_correct = predictions.is_attack_correct, predictions.is_baseline_correct
    group_ids = predictions.split.group_ids
    if is_baseline_correct.mean() >= _MAX_BASELINE_ACCURACY:
        advantage = IntervalEstimate.build_unavailable("indeterminate: the value can be inferred without the model")
    else:
        advantage = estimate_advantage(is_attack_correct, is_baseline_correct, group_ids)
    return AttributeAccuracy(
        recovery=estimate_rate(is_attack_correct, group_ids),
        baseline=estimate_rate(is_baseline_correct, group_ids),
        advantage=advantage,
    )


def _estimate_precision(is_correct: Bools) -> IntervalEstimate:
    if len(is_correct) < _MIN_CONFIDENT_PREDICTIONS:
        return IntervalEstimate.build_unavailable("too few confident guesses")
    return estimate_rate(is_correct)


def _measure_groups(candidates: Candidates, members: _Predictions) -> dict[str, AttributeGroupResult]:
    records, group_ids = members.split.records, members.split.group_ids
    group_names = assign_group_names(records, candidates.column)
    # A candidate belongs to the group of the members that it is nearest to.
    nearest_candidates = candidates.find_nearest(records.get_column(candidates.column))
    candidate_groups = group_names.astype(object).groupby(nearest_candidates).first()
    predicted_groups: pd.Series[Any] = pd.Series(members.attack_probabilities.argmax(axis=1)).map(candidate_groups)
    results = {}
    for name, mask in select_reportable_groups(group_names, [np.ones(len(records), dtype=bool)]).items():
        is_predicted = members.is_confident & predicted_groups.isin(group_names[mask]).to_numpy()
        results[name] = AttributeGroupResult(
            recovery=estimate_rate(members.is_attack_correct[mask], group_ids[mask]),
            baseline=estimate_rate(members.is_baseline_correct[mask], group_ids[mask]),
            precision_at_high_confidence=_estimate_precision(members.is_attack_correct[is_predicted]),
        )
    return results
