"""Transforming a classifier's statistics where that strengthens the attack on the reference models.

The choice uses only the reference models' known training sets, never the target's membership.
"""

import numpy as np

from modelassay.checks.membership.reference_attacks import compare_pseudo_target
from modelassay.checks.membership.statistics import AttackStatistics, apply_temperature, remove_class_bias
from modelassay.core.arrays import Bools, Ints
from modelassay.stats.roc import Roc

_TEMPERATURES = (3, 8)
_MIN_AUC_GAIN = 0.01
_PSEUDO_TARGET_COUNT = 4


def tune_statistics(statistics: AttackStatistics, training_masks: Bools, labels: Ints) -> AttackStatistics:
    """Return `statistics` at a higher temperature, and without class bias, where each raises BASE's AUC materially.

    An overconfident model's probabilities round to 1 for most members and non-members alike, which blinds BASE at the
    temperature 1.
    """
    if statistics.confidence is None:
        return statistics
    best, best_auc, best_temperature = statistics, _compute_mean_auc(statistics, training_masks), 1
    for temperature in _TEMPERATURES:
        candidate = apply_temperature(statistics, temperature)
        if (auc := _compute_mean_auc(candidate, training_masks)) > best_auc + _MIN_AUC_GAIN:
            best, best_auc, best_temperature = candidate, auc, temperature
    centered = apply_temperature(remove_class_bias(statistics, labels), best_temperature)
    return centered if _compute_mean_auc(centered, training_masks) > best_auc + _MIN_AUC_GAIN else best


def _compute_mean_auc(statistics: AttackStatistics, training_masks: Bools) -> float:
    rocs = [
        Roc(compare_pseudo_target(statistics, training_masks, index).compute_base_scores(), mask)
        for index, mask in enumerate(training_masks[:_PSEUDO_TARGET_COUNT])
    ]
    return float(np.mean([roc.compute_auc() for roc in rocs]))
