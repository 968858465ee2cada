"""The attack classifier: a booster that is trained on reference models, whose members are known, as pseudo-targets."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from modelassay.checks.boosters import build_booster
from modelassay.checks.membership.reference_attacks import compare_pseudo_target, compare_target
from modelassay.checks.membership.statistics import AttackStatistics
from modelassay.core.arrays import Bools, Floats, Ints
from modelassay.stats.calibration import compute_normal_scores
from modelassay.stats.roc import Roc
from modelassay.training.executor import Executor

_MAX_EXAMPLE_COUNT = 200_000
_MAX_SCORED_REFERENCES = 5
_TIE_BREAK_WEIGHT = 0.01


@dataclass(frozen=True, kw_only=True)
class ClassifierScores:
    """The attack classifier's membership scores.

    Attributes:
        target_scores: Shape (record_count,).
        reference_scores: Shape (model_count, record_count), for the first few reference models. Their training sets
            are known, and independent of the target's.
        reference_base_scores: The BASE scores of the same reference models.
    """

    target_scores: Floats
    reference_scores: Floats
    reference_base_scores: Floats


def compute_classifier_scores(
    statistics: AttackStatistics, training_masks: Bools, *, halves: Ints, executor: Executor
) -> ClassifierScores:
    """Score each half of the records with a classifier trained on the other. Neither sees the target's membership.

    Args:
        statistics: The statistics of the target and the reference models.
        training_masks: Shape (reference_model_count, record_count); True where a record is in the training set.
        halves: For each record, 0 or 1.
        executor: Runs the tasks in parallel.
    """
    reference_count, record_count = training_masks.shape
    pseudo_target_count = min(reference_count, max(2, _MAX_EXAMPLE_COUNT // record_count))
    comparisons = [compare_target(statistics, training_masks)]
    comparisons += [compare_pseudo_target(statistics, training_masks, index) for index in range(pseudo_target_count)]
    feature_tasks = [comparison.compute_features for comparison in comparisons]
    features = np.array(executor.run_tasks("Comparing the model with the reference models", feature_tasks))
    tasks = [partial(_score_half, features, training_masks[:pseudo_target_count], halves == half) for half in (0, 1)]
    scores = np.empty((min(len(comparisons), 1 + _MAX_SCORED_REFERENCES), record_count))
    for half, half_scores in enumerate(executor.run_tasks("Training the attack classifier", tasks)):
        scores[:, halves == half] = half_scores
    base_scores = features[: len(scores), :, 0]
    # A booster's output is piecewise constant, and ties among the highest scores would hide the most exposed records.
    scores += _TIE_BREAK_WEIGHT * np.tanh(base_scores / 5)
    return ClassifierScores(target_scores=scores[0], reference_scores=scores[1:], reference_base_scores=base_scores[1:])


def combine_scores(classifier_scores: Floats, base_scores: Floats) -> Floats:
    """Return the sum of both attacks' z-scores. With few records the classifier is noisy, and the sum beats both."""
    return compute_normal_scores(classifier_scores) + compute_normal_scores(base_scores)


def select_default_attack(scores: ClassifierScores, training_masks: Bools) -> str:
    """Return the name of the attack with the highest AUC on the reference models. It uses no label of the target."""
    auc_totals = {"combined": 0.0, "learned": 0.0, "base": 0.0}
    for classifier_scores, base_scores, training_mask in zip(
        scores.reference_scores, scores.reference_base_scores, training_masks, strict=False
    ):
        auc_totals["combined"] += Roc(combine_scores(classifier_scores, base_scores), training_mask).compute_auc()
        auc_totals["learned"] += Roc(classifier_scores, training_mask).compute_auc()
        auc_totals["base"] += Roc(base_scores, training_mask).compute_auc()
    return max(auc_totals, key=lambda name: auc_totals[name])


def _score_half(features: Floats, training_masks: Bools, is_scored: Bools) -> Floats:
    """Train on the pseudo-targets' other records, and score the `is_scored` records of the first few models."""
    feature_count = features.shape[-1]
    examples = features[1:, ~is_scored].reshape(-1, feature_count)
    model = build_booster(45, 0.22, max_leaf_count=14, min_leaf_size=int(np.clip(len(examples) // 40, 10, 100)))
    model.fit(examples, training_masks[:, ~is_scored].ravel())
    scores = model.decision_function(features[: 1 + _MAX_SCORED_REFERENCES, is_scored].reshape(-1, feature_count))
    return np.asarray(scores).reshape(-1, is_scored.sum())
