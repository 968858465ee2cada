"""The supervised attack: a classifier that is trained on the target's true membership of the other half of the records.

It models an attacker who knows the membership of some records. It needs no pseudo-target, so it can use a single
reference model, models with unknown training sets, and students that were distilled from the target.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.special import logit
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from modelassay.checks.boosters import build_booster
from modelassay.checks.membership.statistics import AttackStatistics
from modelassay.core.arrays import Bools, Floats, Ints
from modelassay.training.executor import Executor

_STEP_COUNT, _MAX_BATCH_SIZE = 1500, 500
_MAX_Z_SCORE = 6
_MAX_PROBABILITY = 1 - 1e-9


def compute_supervised_scores(
    columns: Sequence[Floats], is_member: Bools, *, halves: Ints, executor: Executor
) -> Floats:
    """Return each record's log-odds of membership, from classifiers that were trained on the other half.

    Args:
        columns: The features, each with one value for each record.
        is_member: The target's true membership.
        halves: For each record, 0 or 1.
        executor: Runs the two fits in parallel.
    """
    features = StandardScaler().fit_transform(np.column_stack(columns)).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)
    tasks = [partial(_score_half, features, is_member, halves == half) for half in (0, 1)]
    scores = np.empty(len(is_member))
    for half, half_scores in enumerate(executor.run_tasks("Training the supervised attack", tasks)):
        scores[halves == half] = half_scores
    return scores


def list_difference_features(statistics: AttackStatistics, training_masks: Bools | None) -> list[Floats]:
    """Return the target's statistic, its expected IN and OUT values, and their differences, for each view of a record.

    Args:
        statistics: The statistics of the target and of at least one other model.
        training_masks: Each other model's training set. If None, a record's highest value serves as IN and its lowest
            as OUT.
    """
    views = [statistics.statistic]
    if statistics.neighbors:
        views.append(statistics.statistic - statistics.neighbors.statistic)
    if statistics.components:
        views.append(compute_mean_statistic(statistics))
    columns = [] if training_masks is None else [training_masks.mean(axis=0)]
    for values in views:
        target, references = values[0], values[1:]
        if training_masks is None:
            in_values, out_values = references.max(axis=0), references.min(axis=0)
        else:
            in_values, out_values = (_average_rows(references, mask) for mask in (training_masks, ~training_masks))
        expected_values = in_values, out_values, references.mean(axis=0)
        columns += [target, *expected_values, *(target - expected for expected in expected_values)]
    return columns


def compute_mean_statistic(statistics: AttackStatistics) -> Floats:
    """Return each model's statistic for each record, averaged over the record and its components."""
    return np.asarray(np.mean([item.statistic for item in (statistics, *statistics.components)], axis=0))


def _average_rows(values: Floats, mask: Bools) -> Floats:
    """Return each column's mean over the rows in `mask`, or over all rows where it has none."""
    mask = mask | ~mask.any(axis=0)
    return np.asarray((values * mask).sum(axis=0) / mask.sum(axis=0))


def _score_half(features: Floats, is_member: Bools, is_scored: Bools) -> Floats:
    """Average a booster, which finds ties and steps, with a network, which is more precise on smooth scores."""
    examples, labels = features[~is_scored], is_member[~is_scored]
    booster = build_booster(40, 0.12, max_leaf_count=8, min_leaf_size=int(np.clip(len(examples) // 15, 5, 100)))
    batch_size = min(len(examples), _MAX_BATCH_SIZE)
    epoch_count = int(np.clip(_STEP_COUNT * batch_size // len(examples), 10, 150))
    network = MLPClassifier(
        (32,),
        alpha=10 * batch_size / len(examples),
        batch_size=batch_size,
        learning_rate_init=0.005,
        max_iter=epoch_count,
        n_iter_no_change=epoch_count,
        random_state=0,
    )
    probabilities = network.fit(examples, labels).predict_proba(features[is_scored])[:, 1]
    network_scores = logit(probabilities.clip(1 - _MAX_PROBABILITY, _MAX_PROBABILITY))
    return np.asarray(booster.fit(examples, labels).decision_function(features[is_scored]) + network_scores) / 2
