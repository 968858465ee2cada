"""Utility metrics as one value per record: their mean is the metric, and their variance gives its standard error."""

from collections.abc import Callable

import numpy as np

from modelassay.checks.utility.result import UtilityMetric
from modelassay.core.arrays import Bools, Floats, Ints
from modelassay.core.errors import InputError
from modelassay.data.records import Records
from modelassay.models.base import Target
from modelassay.stats.estimates import Estimate, build_normal_estimate
from modelassay.stats.interval import IntervalEstimate
from modelassay.stats.rates import compute_design_effect, compute_wilson_interval, compute_z_critical

_MIN_BALANCED_FRACTION = 0.4
"""Classes are imbalanced if the smallest has less than this fraction of the mean class size."""


def select_metric(requested: UtilityMetric | None, target: Target, members: Records) -> UtilityMetric:
    """Return `requested`; by default R², accuracy or, for imbalanced classes, ROC AUC.

    Raises:
        InputError: `requested` is a regression metric for a classifier, or the reverse.
    """
    is_regressor = members.spec.classes is None
    if requested:
        if (requested == "r2") != is_regressor:
            task, example = ("regressor", "r2") if is_regressor else ("classifier", "roc_auc")
            raise InputError(f"metric = {requested!r} does not suit a {task}. Use {example!r}, or omit metric.")
        return requested
    if is_regressor:
        return "r2"
    class_counts = np.unique(members.labels, return_counts=True)[1]
    if class_counts.min() >= _MIN_BALANCED_FRACTION * class_counts.mean():
        return "accuracy"
    return "balanced_accuracy" if target.output_type == "labels" else "roc_auc"


def compute_utility_values(metric: UtilityMetric, target: Target, records: Records) -> Floats:
    """Return the metric plus each record's influence on it (the delta method).

    A one-versus-rest metric is macro-averaged over the classes. With two classes, the rarer one is the positive class.
    """
    labels = records.labels
    if metric == "r2":
        return _compute_r2(target.predict_labels(records), labels)
    if metric == "accuracy":
        return np.asarray(target.predict_labels(records) == labels, dtype=np.float64)
    positive_labels, class_counts = np.unique(labels, return_counts=True)
    if metric != "balanced_accuracy" and len(records.spec.classes or ()) == 2:
        positive_labels = positive_labels[class_counts == class_counts.min()][-1:]
    if metric in ("roc_auc", "average_precision"):
        scores = target.predict_scores(records)
        class_outputs = {label: scores[:, label] for label in positive_labels}
    else:
        predictions = target.predict_labels(records)
        class_outputs = {label: (predictions == label).astype(np.float64) for label in positive_labels}
    compute_values = _ONE_VERSUS_REST_METRICS[metric]
    class_values = [compute_values(outputs, labels == label) for label, outputs in class_outputs.items()]
    return np.asarray(np.mean(class_values, axis=0))


def estimate_mean(values: Floats, group_ids: Ints) -> Estimate:
    """Return the mean of `values` with a normal interval that allows for correlation within each of `group_ids`."""
    standard_error = float(np.sqrt(values.var(ddof=1) / len(values) * compute_design_effect(values, group_ids)))
    return build_normal_estimate(float(values.mean()), len(values), standard_error)


def estimate_utility(metric: UtilityMetric, values: Floats, records: Records, group_ids: Ints) -> IntervalEstimate:
    """Return the metric from the `values` of `compute_utility_values`.

    R² has a normal interval. The others have a Wilson interval, at the sample size that their standard error implies.
    """
    if metric == "r2":
        return estimate_mean(values, group_ids).to_interval()
    score = float(np.clip(values.mean(), 0, 1))
    variance = values.var() / len(values) * compute_design_effect(values, group_ids)
    if variance > 1e-15 and 0 < score < 1:
        effective_size = float(score * (1 - score) / variance)
    elif metric == "accuracy":
        effective_size = float(len(values))
    else:
        effective_size = float(np.unique(records.labels, return_counts=True)[1].min())
    return IntervalEstimate.from_bounds(
        score, len(values), lambda tail: compute_wilson_interval(score, effective_size, compute_z_critical(tail))
    )


def _compute_r2(predictions: Floats, labels: Floats) -> Floats:
    squared_errors, squared_deviations = np.square(predictions - labels), np.square(labels - labels.mean())
    variance = squared_deviations.mean() or 1
    unexplained_fraction = squared_errors.mean() / variance
    influence = (squared_errors - unexplained_fraction * squared_deviations) / variance
    return np.asarray(1 - unexplained_fraction - influence)


def _compute_recall(is_predicted: Floats, is_positive: Bools) -> Floats:
    recall = is_predicted[is_positive].mean()
    return np.asarray(recall + is_positive * (is_predicted - recall) / is_positive.mean())


def _compute_f1(is_predicted: Floats, is_positive: Bools) -> Floats:
    numerators, denominators = 2 * is_predicted * is_positive, is_predicted + is_positive
    f1 = numerators.mean() / denominators.mean()
    return np.asarray(f1 + (numerators - f1 * denominators) / denominators.mean())


def _compute_roc_auc(scores: Floats, is_positive: Bools) -> Floats:
    if is_positive.all():
        return np.full(len(scores), 0.5)
    placements = np.empty(
        len(scores)
    )  # DeLong's placement values: the fraction of each record's pairs ranked correctly
    for mask, sign in ((is_positive, 1), (~is_positive, -1)):
        opposite_scores = np.sort(sign * scores[~mask])
        doubled_ranks = sum(np.searchsorted(opposite_scores, sign * scores[mask], side) for side in ("left", "right"))
        placements[mask] = doubled_ranks / (2 * len(opposite_scores))
    auc = placements[is_positive].mean()
    return np.asarray(auc + (placements - auc) / np.where(is_positive, is_positive.mean(), 1 - is_positive.mean()))


def _compute_average_precision(scores: Floats, is_positive: Bools) -> Floats:
    ranks = np.unique(scores, return_inverse=True)[1]
    positive_counts = np.bincount(ranks, is_positive)
    predicted_counts = np.cumsum(np.bincount(ranks)[::-1])[::-1]  # with each distinct score as the threshold
    precisions = np.cumsum(positive_counts[::-1])[::-1] / predicted_counts
    average_precision = precisions[ranks[is_positive]].mean()
    # A record also changes the precision at every positive whose score is no higher than its own.
    gains = np.cumsum(positive_counts / predicted_counts)
    losses = np.cumsum(positive_counts * precisions / predicted_counts)
    influence = is_positive * (precisions[ranks] - average_precision + gains[ranks]) - losses[ranks]
    return np.asarray(average_precision + influence / is_positive.mean())


_ONE_VERSUS_REST_METRICS: dict[UtilityMetric, Callable[[Floats, Bools], Floats]] = {
    "balanced_accuracy": _compute_recall,
    "f1": _compute_f1,
    "roc_auc": _compute_roc_auc,
    "average_precision": _compute_average_precision,
}
