"""Reducing a model's predictions to the per-record statistics that the attacks compare."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_expit

from modelassay.core.arrays import Floats, Ints
from modelassay.data.records import Records
from modelassay.stats.calibration import match_quantiles
from modelassay.training.base import Predictor

_MIN_SMOOTHING, _MAX_SMOOTHING = 1e-30, 0.01
_MIN_CENTERED_CLASS_SIZE = 30


@dataclass(frozen=True, kw_only=True)
class AttackStatistics:
    """Arrays of shape (model_count, record_count). Row 0 is the target, and the other rows are reference models.

    Attributes:
        statistic: The true class's log-odds, or a compressed signed residual. It is roughly normal across models.
        log_likelihood: The log-likelihood of the true label, which is the negative loss.
        squared_error: The squared distance from the true label.
        utility: Each record's contribution to accuracy or R², which is their mean.
        confidence: The top class's log-odds, which requires no label. None unless the model is a classifier.
        neighbors: The same statistics for each record's perturbed neighbor, if neighbors were queried.
        components: The same statistics for each further observation of a record: an augmented copy, or another output.
    """

    statistic: Floats
    log_likelihood: Floats
    squared_error: Floats
    utility: Floats
    confidence: Floats | None = None
    neighbors: AttackStatistics | None = None
    components: tuple[AttackStatistics, ...] = ()


def reduce_scores(scores: Floats, records: Records) -> Floats:
    """Return the outputs that the attacks need of a model's `scores`, with one row for each record.

    For a regressor the only column is the residual. For a classifier the columns are the probability of the true
    class, the total probability of the other classes, and the highest probability among those.
    """
    if records.spec.classes is None:
        return np.asarray(scores - records.labels)[:, None]
    is_true_class = np.arange(scores.shape[1]) == records.labels[:, None]
    other_scores = np.where(is_true_class, 0.0, scores)
    return np.column_stack([scores[is_true_class], other_scores.sum(axis=1), other_scores.max(axis=1)])


def collect_outputs(batches: Sequence[Records], model: Predictor) -> Floats:
    """Query `model` on each batch, and return outputs of shape (batch_count, record_count, column_count)."""
    return np.array([reduce_scores(model.predict_scores(records), records) for records in batches])


def compute_attack_statistics(outputs: Floats, records: Records) -> AttackStatistics:
    """Return the attack statistics of every model.

    Args:
        outputs: Shape (model_count, batch_count, record_count, column_count), with the target first. Batch 0 is
            `records`. Batch 1, if present, is their neighbors, whose statistics use the scale of batch 0.
        records: The audited records.
    """
    record_outputs = outputs[:, 0]

    def compute_batch_statistics(batch_outputs: Floats) -> AttackStatistics:
        if records.spec.classes is None:
            label_variance = float(np.var(records.labels)) or 1.0
            return _compute_regression_statistics(batch_outputs[..., 0], record_outputs[1:, :, 0], label_variance)
        return _compute_classification_statistics(batch_outputs, _compute_smoothing(record_outputs))

    neighbors = compute_batch_statistics(outputs[:, 1]) if outputs.shape[1] > 1 else None
    return replace(compute_batch_statistics(record_outputs), neighbors=neighbors)


def calibrate_statistics(statistics: AttackStatistics, calibration_groups: Ints) -> AttackStatistics:
    """Map the target's values to the reference models' values of the same quantile, within each calibration group."""

    def match_target_row(values: Floats, source: Floats) -> Floats:
        return np.vstack([match_quantiles(values[0], source[0], source[1:], calibration_groups), values[1:]])

    def calibrate_batch(batch: AttackStatistics) -> AttackStatistics:
        return replace(
            batch,
            statistic=match_target_row(batch.statistic, statistics.statistic),
            log_likelihood=match_target_row(batch.log_likelihood, statistics.log_likelihood),
        )

    neighbors = calibrate_batch(statistics.neighbors) if statistics.neighbors else None
    components = tuple(calibrate_statistics(component, calibration_groups) for component in statistics.components)
    return replace(calibrate_batch(statistics), neighbors=neighbors, components=components)


def apply_temperature(statistics: AttackStatistics, temperature: float) -> AttackStatistics:
    """Return a classifier's statistics with the likelihood that its log-odds give when divided by `temperature`."""
    return replace(
        statistics,
        log_likelihood=log_expit(statistics.statistic / temperature),
        neighbors=statistics.neighbors and apply_temperature(statistics.neighbors, temperature),
        components=tuple(
            component if component.confidence is None else apply_temperature(component, temperature)
            for component in statistics.components
        ),
    )


def remove_class_bias(statistics: AttackStatistics, labels: Ints) -> AttackStatistics:
    """Shift each model's log-odds so that its mean in each large class is the reference models' mean there.

    The last steps of stochastic gradient descent leave each network with its own bias towards some classes.
    """
    values = statistics.statistic.copy()
    for label in np.flatnonzero(np.bincount(labels) >= _MIN_CENTERED_CLASS_SIZE):
        means = values[:, labels == label].mean(axis=1, keepdims=True)
        values[:, labels == label] -= means - means[1:].mean()
    return replace(
        statistics,
        statistic=values,
        neighbors=statistics.neighbors and remove_class_bias(statistics.neighbors, labels),
        components=tuple(remove_class_bias(component, labels) for component in statistics.components),
    )


def _compute_smoothing(outputs: Floats) -> float:
    """Return half of the models' probability resolution, so that the log-odds of an exact 0 or 1 are no outlier."""
    probabilities = outputs[..., :2]
    return float(np.clip(np.quantile(probabilities[probabilities > 0], 0.001) / 2, _MIN_SMOOTHING, _MAX_SMOOTHING))


def _compute_classification_statistics(outputs: Floats, smoothing: float) -> AttackStatistics:
    true_class, other_total, other_max = np.moveaxis(outputs, -1, 0)
    log_odds = np.log(true_class + smoothing) - np.log(other_total + smoothing)
    other_log_odds = np.log(other_max + smoothing) - np.log(np.abs(other_total - other_max) + true_class + smoothing)
    return AttackStatistics(
        statistic=log_odds,
        log_likelihood=np.log(true_class + smoothing),
        squared_error=np.square(other_total),
        utility=(true_class > other_max) + (true_class == other_max) / 2,
        confidence=np.where(true_class >= other_max, log_odds, other_log_odds),
    )


def _compute_regression_statistics(
    residuals: Floats, reference_residuals: Floats, label_variance: float
) -> AttackStatistics:
    magnitudes = np.abs(reference_residuals)
    scale = float(np.median(magnitudes[magnitudes > 0])) if magnitudes.any() else 1.0
    # Training on a record moves its residual towards zero. With these signs, that always increases the statistic.
    signs = np.where(reference_residuals.mean(axis=0) > 0, -1, 1)
    squared_error = np.square(residuals)
    return AttackStatistics(
        statistic=np.arcsinh(2 * residuals / scale) * signs,
        log_likelihood=-np.abs(residuals) / scale,
        squared_error=squared_error,
        utility=1 - squared_error / label_variance,
    )
