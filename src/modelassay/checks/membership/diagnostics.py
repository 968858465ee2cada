"""Diagnostics of the inputs and the reference models, which decide whether a membership metric can be trusted."""

from typing import NamedTuple

import numpy as np

from modelassay.checks.membership.sample import AuditSample
from modelassay.checks.membership.statistics import AttackStatistics
from modelassay.core.arrays import Bools, Floats
from modelassay.core.errors import InputError
from modelassay.core.frozen import Diagnostic
from modelassay.data.records import Records
from modelassay.stats.interval import IntervalEstimate
from modelassay.stats.roc import Roc

_WARNING_Z_SCORE, _ERROR_Z_SCORE = 3.0, 4.5
"""In standard errors: the difference that fails a diagnostic, and the difference that stops the audit."""
_MIN_AUC_EFFECT = 0.02
_MAX_ACCURACY_GAP = _MAX_AUC_GAP = 0.05


class _ErrorWeighting(NamedTuple):
    """Record weights, and the weighted squared error of a model that ignores the features."""

    weights: Floats
    baseline_error: float


def is_above_chance(roc: Roc, min_effect: float = _MIN_AUC_EFFECT) -> bool:
    """Return whether the AUC exceeds 0.5 significantly, and by more than `min_effect`."""
    return roc.compute_z_score() > _WARNING_Z_SCORE and roc.compute_auc() > 0.5 + min_effect


def is_different_from_chance(roc: Roc) -> bool:
    """Return whether the AUC differs from 0.5 significantly and materially, in either direction."""
    return abs(roc.compute_z_score()) > _WARNING_Z_SCORE and abs(roc.compute_auc() - 0.5) > _MIN_AUC_EFFECT


def build_reference_diagnostic(message: str, *, passed: bool) -> Diagnostic:
    """Return the diagnostic of whether the reference models resemble the target."""
    return Diagnostic(id="trainer_fidelity", name="references", passed=passed, message=message, understates=not passed)


def validate_member_fit(statistics: AttackStatistics, training_masks: Bools, sample: AuditSample) -> None:
    """Raise InputError if the target's error on its members far exceeds the reference models' on unseen records."""
    is_member = sample.is_member
    target_errors = statistics.squared_error[0, is_member]
    reference_errors = _average_references(statistics.squared_error, ~training_masks)[is_member]
    # With a noisy trainer, such as a differentially private one, one fit may be much worse than the next.
    is_held_out = ~training_masks[:, is_member]
    held_out_fractions = np.maximum(is_held_out.mean(axis=1, keepdims=True), 1e-9)
    fit_noise = (statistics.squared_error[1:, is_member] - reference_errors) * is_held_out / held_out_fractions

    is_much_worse = is_better = False
    for weights, baseline_error in _list_error_weightings(sample):
        excess_errors = weights * (target_errors - reference_errors)
        reducible_error = max(baseline_error - float(np.mean(weights * reference_errors)), 0.2 * baseline_error)
        sampling_error = _compute_standard_error(excess_errors)
        total_error = np.hypot(sampling_error, (weights * fit_noise).mean(axis=1).std())
        is_much_worse |= bool(excess_errors.mean() > max(reducible_error / 3, _ERROR_Z_SCORE * total_error))
        is_better |= bool(excess_errors.mean() < -_WARNING_Z_SCORE * sampling_error)
    if is_much_worse and not is_better and _has_worse_ranking(statistics, training_masks, sample):
        target_utility = statistics.utility[0, is_member].mean()
        reference_utility = _average_references(statistics.utility, ~training_masks)[is_member].mean()
        raise InputError(
            f"The model does not fit the members: its {_get_utility_name(sample.records)} on them is "
            f"{target_utility:.2f}, while models retrained on these records reach {reference_utility:.2f} on held-out "
            "records. Check the label column, the order and units of the columns, and any preprocessing that is done "
            "outside the model."
        )


def check_trainer_uses_records(statistics: AttackStatistics) -> list[Diagnostic]:
    """Return a failure if all retrained models are identical although their training sets differ."""
    if np.ptp(statistics.statistic, axis=0).any():
        return []
    message = (
        "Models trained on different records are identical, so retraining cannot measure any leakage. Check that the "
        "training function trains on its arguments X and y."
    )
    return [Diagnostic(name="fresh references", passed=False, message=message, understates=True)]


def check_secondary_outputs(statistics: AttackStatistics, output_count: int) -> list[Diagnostic]:
    """Return a failure if the reference models did not fit the last `output_count` components, so all agree."""
    components = statistics.components[len(statistics.components) - output_count :]
    if not components or any(np.ptp(component.statistic[1:], axis=0).any() for component in components):
        return []
    message = (
        "The reference models predict only one of the model's outputs, so the leakage of the others may be "
        "underestimated. Pass a function that trains the whole model with --train (in Python, recipe=)."
    )
    return [Diagnostic(name="other outputs", passed=False, message=message, understates=True)]


def check_swapped_splits(loss_roc: Roc, calibrated_roc: Roc) -> Diagnostic:
    """Fail if the model fits the non-members better than the members.

    Args:
        loss_roc: The loss threshold attack.
        calibrated_roc: An attack that corrects for each record's difficulty, such as BASE.

    Raises:
        InputError: The calibrated attack is so far below chance that the splits must be swapped.
    """
    z_score, auc = calibrated_roc.compute_z_score(), calibrated_roc.compute_auc()
    if z_score < -_ERROR_Z_SCORE and auc < 0.5 - _MIN_AUC_EFFECT:
        raise InputError(
            f"The model performs worse on the members than on the non-members (AUC {auc:.2f}), so the two are "
            "probably swapped. Pass the training set as --members."
        )
    is_reversed = min(loss_roc.compute_z_score(), z_score) < -_WARNING_Z_SCORE and z_score < _WARNING_Z_SCORE
    message = "The model performs no worse on the members than on the non-members."
    if is_reversed:
        message = "The model performs worse on the members than on the non-members. Check that they are not swapped."
    return Diagnostic(name="swapped sides", passed=not is_reversed, message=message, understates=is_reversed)


def check_reference_fidelity(statistics: AttackStatistics, training_masks: Bools, sample: AuditSample) -> Diagnostic:
    """Fail if the target's accuracy (or R²) significantly exceeds the reference models', which weakens the attack."""
    comparisons, is_underfitted = [], False
    for split_name, split_mask, reference_masks in (
        ("training", sample.is_member, training_masks),
        ("held-out", ~sample.is_member, ~training_masks),
    ):
        target_utility = statistics.utility[0, split_mask]
        reference_utility = _average_references(statistics.utility, reference_masks)[split_mask]
        gaps = target_utility - reference_utility
        is_underfitted |= bool(gaps.mean() > max(_MAX_ACCURACY_GAP, _WARNING_Z_SCORE * _compute_standard_error(gaps)))
        comparisons.append(
            f"{reference_utility.mean():.3f} against the model's {target_utility.mean():.3f} on {split_name} records"
        )
    message = f"The reference models' {_get_utility_name(sample.records)} is {', and '.join(comparisons)}."
    if is_underfitted:
        message += (
            " They are underfitted relative to the model, so leakage may be underestimated. Pass the whole training "
            "set as --members, and include every training step in the model or its recipe."
        )
    return build_reference_diagnostic(message, passed=not is_underfitted)


def check_reference_contamination(
    statistics: AttackStatistics, training_masks: Bools, sample: AuditSample
) -> Diagnostic:
    """Fail if the reference models that held out a record fit it better when it is one of the target's members."""
    roc = sample.build_roc(_average_references(statistics.log_likelihood, ~training_masks))
    is_contaminated, auc = is_above_chance(roc, _MIN_AUC_EFFECT / 2), roc.compute_auc()
    message = f"The reference models that held out a record cannot tell whether it is a member (AUC {auc:.2f})."
    if is_contaminated:
        message = (
            f"The reference models identify members that they were not trained on (AUC {auc:.2f}), so leakage may be "
            "underestimated. Unfreeze every component that was fitted on the members, and initialize from weights "
            "that were not trained on them."
        )
    return Diagnostic(name="fresh references", passed=not is_contaminated, message=message, understates=is_contaminated)


def check_null_control(null_roc: Roc) -> Diagnostic:
    """Fail if the attack on a reference model predicts the target's membership, of which that model is independent."""
    auc = null_roc.compute_auc()
    passed = abs(null_roc.compute_z_score()) < _ERROR_Z_SCORE or abs(auc - 0.5) < _MIN_AUC_EFFECT
    message = f"On a model that is independent of the split, the attack AUC is {auc:.2f}."
    if not passed:
        message += " It should be 0.50: the metrics partly reflect a difference between members and non-members."
    return Diagnostic(name="null control", passed=passed, message=message)


def check_expected_leak(reference_roc: Roc, target_auc: IntervalEstimate, *, is_proxy: bool = False) -> Diagnostic:
    """Fail if a reference model leaks much more than the target, which suggests that the members are wrong.

    Args:
        reference_roc: The attack on a reference model, against that model's own members.
        target_auc: The attack's AUC on the target.
        is_proxy: Whether the reference model is a proxy, which may itself explain the difference.
    """
    expected_auc = reference_roc.estimate_auc()
    is_missing = (expected_auc.low or 0) - (target_auc.high or 1) > _MAX_AUC_GAP
    message = f"On a reference model with known members, the attack AUC is {expected_auc.value:.2f}."
    if is_missing and is_proxy:
        message += (
            f" On the model it is only {target_auc.value:.2f}. The reference models are only proxies: pass the "
            "training recipe, or the model as it was trained."
        )
    elif is_missing:
        message += (
            f" On the model it is only {target_auc.value:.2f}, so the model was probably not trained on these members "
            "in this form. Pass exactly the records, columns and units that were passed to fit()."
        )
    return Diagnostic(name="expected leak", passed=not is_missing, message=message, understates=is_missing)


def _list_error_weightings(sample: AuditSample) -> list[_ErrorWeighting]:
    """Return uniform weights for the members and, for a classifier, class-balanced weights.

    Class weights at fit time improve one of these errors at the cost of the other. A misread column improves neither.
    """
    labels = sample.records.labels[sample.is_member]
    if sample.records.spec.classes is None:
        return [_ErrorWeighting(np.ones(len(labels)), float(np.var(labels)))]
    class_fractions, class_count = (np.bincount(labels) / len(labels))[labels], len(np.unique(labels))
    return [
        _ErrorWeighting(np.ones(len(labels)), float(np.mean((1 - class_fractions) ** 2))),
        _ErrorWeighting(1 / class_fractions / class_count, (1 - 1 / class_count) ** 2),
    ]


def _has_worse_ranking(statistics: AttackStatistics, training_masks: Bools, sample: AuditSample) -> bool:
    """Return whether a binary target's ROC AUC is below the reference models'. Class weights do not affect it."""
    if len(sample.records.spec.classes or ()) != 2:
        return True
    is_positive = sample.records.labels == 1
    model_scores = np.where(is_positive, statistics.statistic, -statistics.statistic)
    masks = [sample.is_member, *~training_masks]
    rocs = [Roc(scores[mask], is_positive[mask]) for scores, mask in zip(model_scores, masks, strict=True)]
    if any(min(roc.is_member.sum(), (~roc.is_member).sum()) < 2 for roc in rocs):
        return False
    target_roc, reference_aucs = rocs[0], np.array([roc.compute_auc() for roc in rocs[1:]])
    error = max(reference_aucs.std(), target_roc.compute_auc_standard_error())
    return bool(reference_aucs.mean() - target_roc.compute_auc() > _WARNING_Z_SCORE * error)


def _average_references(values: Floats, reference_masks: Bools) -> Floats:
    """Return each record's mean over the selected reference models. Row 0 of `values` is the target's."""
    return np.asarray((values[1:] * reference_masks).sum(axis=0) / np.maximum(reference_masks.sum(axis=0), 1))


def _compute_standard_error(values: Floats) -> float:
    return float(values.std() / np.sqrt(len(values)))


def _get_utility_name(records: Records) -> str:
    return "R²" if records.spec.classes is None else "accuracy"
