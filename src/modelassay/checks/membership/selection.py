"""Selecting the strongest attack by cross-validation, so that the selection does not inflate the metric."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import rankdata

from modelassay.core.arrays import Ints
from modelassay.stats.interval import IntervalEstimate
from modelassay.stats.roc import Roc

SELECTION_FOLD_COUNT = 5
_SWITCH_MARGIN = 1.5
"""How far another attack must exceed the default one, in standard errors of their difference."""


@dataclass(frozen=True)
class SelectedAttack:
    """Each fold's scores under the attack selected for it, and the name of the attack that was selected most often."""

    roc: Roc
    name: str


def select_best_attack(attacks: Mapping[str, Roc], folds: Ints, fpr: float | None = None) -> SelectedAttack:
    """Score each fold with the attack that is strongest on the other folds.

    Args:
        attacks: The attacks by name. The first is the default, and is replaced only by a significantly stronger one,
            since switching between equally strong attacks lowers the metric.
        folds: Each record's fold index, below `SELECTION_FOLD_COUNT`.
        fpr: If set, attacks are compared by their TPR near this FPR; otherwise by AUC.
    """
    # Ranks put the attacks on one scale. A scale that used the true membership would bias the metric.
    ranks = {name: rankdata(roc.scores) for name, roc in attacks.items()}
    default = next(iter(attacks.values()))
    margins = {name: _SWITCH_MARGIN * _compute_difference_error(roc, default, fpr) for name, roc in attacks.items()}
    scores, selected_names = np.empty(len(folds)), []
    for fold in range(SELECTION_FOLD_COUNT):
        validation_scores = {
            name: _compute_validation_score(roc.select_rows(folds != fold), fpr) - margins[name]
            for name, roc in attacks.items()
        }
        selected_names.append(max(validation_scores, key=validation_scores.__getitem__))
        scores[folds == fold] = ranks[selected_names[-1]][folds == fold]
    [(modal_name, _)] = Counter(selected_names).most_common(1)
    return SelectedAttack(replace(attacks[selected_names[0]], scores=scores), modal_name)


def compute_simultaneous_interval(
    selected: Roc, attacks: Mapping[str, Roc], fpr: float | None = None
) -> IntervalEstimate:
    """Return the AUC of `selected`, or its TPR at `fpr`, in an interval that also covers the best of `attacks`."""

    def estimate_metric(roc: Roc, comparison_count: int) -> IntervalEstimate:
        return (
            roc.estimate_auc(comparison_count)
            if fpr is None
            else roc.estimate_tpr(fpr, comparison_count=comparison_count)
        )

    estimate = estimate_metric(selected, 1)
    if estimate.low is None:
        return estimate
    attack_estimates = [estimate_metric(roc, len(attacks)) for roc in attacks.values()]
    bounds = {
        field: max(getattr(interval, field) for interval in [estimate, *attack_estimates])
        for field in ("high", "one_sided_upper_bound")
    }
    bounds["low"] = min(estimate.low, max(interval.low or 0 for interval in attack_estimates))
    return estimate.model_copy(update=bounds)


def _compute_validation_score(roc: Roc, fpr: float | None) -> float:
    if not 0 < roc.is_member.mean() < 1:  # possible in a small slice, where the default attack is then kept
        return 0.0
    return roc.compute_auc() if fpr is None else sum(roc.compute_tpr(fpr * factor) for factor in (0.5, 1, 2))


def _compute_difference_error(roc: Roc, default: Roc, fpr: float | None) -> float:
    """Return the standard error of the difference between two attacks' validation scores."""
    if roc is default or min(roc.is_member.sum(), (~roc.is_member).sum()) < 2:
        return 0.0
    if fpr is None:
        return roc.compute_auc_standard_error(default)
    disagreements = (roc.scores > roc.compute_threshold(fpr)) != (default.scores > default.compute_threshold(fpr))
    return 2 * float(np.sqrt(disagreements[roc.is_member].sum())) / int(roc.is_member.sum())
