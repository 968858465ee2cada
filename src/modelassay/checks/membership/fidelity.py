"""Trainer fidelity: whether the reference models behave enough like the target for a low attack score to count."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri
from scipy.stats import binom

from modelassay.checks.membership.reference_attacks import compare_pseudo_target, compare_target
from modelassay.checks.membership.sample import AuditSample
from modelassay.checks.membership.slices import list_label_slices
from modelassay.checks.membership.statistics import AttackStatistics
from modelassay.core.arrays import Bools, Floats, Ints, assign_group_folds, create_rng
from modelassay.core.frozen import Diagnostic
from modelassay.data.splits import RESPLIT_FOLD_COUNT
from modelassay.stats.roc import Roc
from modelassay.training.base import Trainer
from modelassay.training.search import EXACT_DISTANCE, TrainerSearch

_MAX_AUC_LOSS, _MAX_SLICE_AUC_LOSS = 0.02, 0.04
_MAX_DISTANCE_RATIO = 3.0
"""Above this ratio the reference models are uninformative about the target, however low its AUC."""
_Z_THRESHOLD = 3.0
_MIN_RATIO_ERROR = 0.02
_MAX_TESTED_SLICES, _MIN_SLICE_SIZE = 10, 10
_MAX_PSEUDO_TARGETS, _MAX_DIRECTION_MODELS = 4, 16
_MATERIAL_AUC_GAP = 0.03
_DEFAULT_MAX_REFIT_RATIO = 1.25
_MIN_RANK_CORRELATION = 0.3
_OTHER_OUTPUT_NAME = "another output"


@dataclass(frozen=True, kw_only=True)
class Fidelity:
    """How closely a trainer reproduces the target.

    Attributes:
        passed: Whether its models are close enough for a low attack score to count as evidence.
        distance_ratio: The target's distance from retrained models over their distance from each other, in the worst
            slice. It is 0 if a refit reproduces the target exactly.
        slice_name: That slice; None for the whole sample.
        is_from_refit: Whether it was measured on a refit rather than on the reference models.
        target_leaks_less: Whether the attack is much stronger on the reference models than on the target.
        has_trained_non_members: Whether far more non-members score like members than the reference models predict.
        has_other_output_mismatch: Whether the test failed for a secondary output, which no refit or search compares.
    """

    passed: bool
    distance_ratio: float
    slice_name: str | None = None
    is_from_refit: bool = False
    target_leaks_less: bool = False
    has_trained_non_members: bool = False
    has_other_output_mismatch: bool = False


class _DistanceRatio(NamedTuple):
    ratio: float
    z_score: float


class _PseudoTargetComparison(NamedTuple):
    target_leaks_less: bool
    has_trained_non_members: bool


def measure_fidelity(statistics: AttackStatistics, training_masks: Bools, sample: AuditSample) -> Fidelity:
    """Compare the target with the reference models that share its membership of each record. It requires no fit.

    A distance ratio r reduces the attack's effect size by a factor of about r. The test fails where the ratio exceeds
    the variation among the reference models, and that reduction may hide a material part of the AUC. It also fails if
    the attack is much weaker on the target than on the reference models.
    """
    membership_masks, slices = np.vstack([sample.is_member, training_masks]), _list_tested_slices(sample)
    deviations = _compute_deviations(statistics.statistic, membership_masks)
    tests = [(slice_name, mask, deviations) for slice_name, mask in slices.items()]
    if sample.records.spec.is_joint:
        components = statistics.components[-_MAX_TESTED_SLICES:]
        tests += [
            (_OTHER_OUTPUT_NAME, slices[None], _compute_deviations(component.statistic, membership_masks))
            for component in components
        ]
    comparison = compare_target(statistics, training_masks)
    rocs = [sample.build_roc(comparison.compute_lira_scores()), sample.build_roc(comparison.compute_base_scores())]
    slice_fidelities = []
    for slice_name, mask, tested_deviations in tests:
        ratio, z_score = _compute_distance_ratio(tested_deviations[:, mask])
        auc = max(roc.select_rows(mask).estimate_auc().one_sided_upper_bound or 1 for roc in rocs)
        auc_loss = ndtr(ratio * ndtri(np.clip(auc, 0.51, 0.999))) - auc
        is_material = auc_loss > (_MAX_SLICE_AUC_LOSS if slice_name else _MAX_AUC_LOSS) or ratio > _MAX_DISTANCE_RATIO
        passed = not (z_score > _Z_THRESHOLD and is_material)
        slice_fidelities.append(Fidelity(passed=passed, distance_ratio=ratio, slice_name=slice_name))
    worst = max(slice_fidelities, key=lambda fidelity: (not fidelity.passed, fidelity.distance_ratio))
    leakage = _compare_with_pseudo_targets(statistics, training_masks, sample.is_member)
    return replace(
        worst,
        passed=worst.passed and not leakage.target_leaks_less,
        target_leaks_less=leakage.target_leaks_less,
        has_trained_non_members=leakage.has_trained_non_members,
        has_other_output_mismatch=any(
            fidelity.slice_name == _OTHER_OUTPUT_NAME and not fidelity.passed for fidelity in slice_fidelities
        ),
    )


def measure_refit_fidelity(
    search: TrainerSearch, trainer: Trainer, *, max_ratio: float = _DEFAULT_MAX_REFIT_RATIO
) -> Fidelity:
    """Compare a refit's distance from the target with its distance from a refit on 80% of the members.

    The test passes if the ratio of those distances is at most `max_ratio`. It requires no holdout.
    """
    refit_scores, members = search.refit_trainer(trainer), search.members
    if search.measure_distance(refit_scores) <= EXACT_DISTANCE:
        return Fidelity(passed=True, distance_ratio=0.0, is_from_refit=True)
    group_ids = np.unique(members.fingerprints, return_inverse=True)[1]
    folds = assign_group_folds(group_ids, RESPLIT_FOLD_COUNT, create_rng(search.seed, "refit"))
    subset = members.select_rows(folds > 0)
    subset_scores = replace(search, seed=search.seed + 1).refit_trainer(trainer, subset)
    if refit_scores.size == 0 or subset_scores.size == 0:  # a fit failed
        return Fidelity(passed=False, distance_ratio=np.inf, is_from_refit=True)
    member_mask = search.is_member & np.isin(search.probes.fingerprints, subset.fingerprints)
    non_member_mask = ~search.is_member
    non_member_scale = search.measure_distance(refit_scores, subset_scores, non_member_mask)
    # Models that memorize agree almost exactly on their members, so that distance alone would be too strict a scale.
    member_scale = max(search.measure_distance(refit_scores, subset_scores, member_mask), non_member_scale / 4)
    ratio = max(
        search.measure_distance(refit_scores, mask=member_mask) / max(member_scale, EXACT_DISTANCE),
        search.measure_distance(refit_scores, mask=non_member_mask) / max(non_member_scale, EXACT_DISTANCE),
    )
    return Fidelity(passed=ratio <= max_ratio, distance_ratio=ratio, is_from_refit=True)


def has_similar_ranking(statistics: AttackStatistics, groups: Ints) -> bool:
    """Return whether the reference models rank the records of each calibration group roughly as the target does.

    Calibration gives the target the distribution of any reference models, even of those that ignore the features.
    """
    table = pd.DataFrame({"target": statistics.statistic[0], "references": statistics.statistic[1:].mean(axis=0)})
    ranks = table.groupby(groups).rank(pct=True)
    ranks -= ranks.groupby(groups).transform("mean")
    return bool(np.allclose(ranks["target"], 0) or ranks["target"].corr(ranks["references"]) >= _MIN_RANK_CORRELATION)


def check_leak_direction(statistics: AttackStatistics, training_masks: Bools) -> list[Diagnostic]:
    """Return a failure if training on a record raises its score in some reference models and lowers it in others."""
    rocs = [
        Roc(compare_pseudo_target(statistics, training_masks, index).compute_base_scores(), mask)
        for index, mask in enumerate(training_masks[:_MAX_DIRECTION_MODELS])
    ]
    aucs, margin = np.array([roc.compute_auc() for roc in rocs]), 2.5 * rocs[0].compute_auc_standard_error()
    if aucs.std(ddof=1) < max(margin, _MAX_AUC_LOSS) or aucs.min() > 0.5 - margin:
        return []
    message = (
        f"The leak changes direction between retrainings (AUC {aucs.min():.2f} to {aucs.max():.2f}), as with target "
        "encoding of a high-cardinality column. An attacker who learns this model's direction is stronger than these "
        "attacks. Drop that column, or merge its categories."
    )
    return [Diagnostic(id="unstable_leak", name="leak direction", passed=False, message=message, understates=True)]


def _list_tested_slices(sample: AuditSample) -> dict[str | None, Bools]:
    """Return the whole sample under the key None and, unless there are too many, each large enough label slice."""
    slices: dict[str | None, Bools] = {None: np.ones(len(sample.is_member), dtype=bool)}
    label_slices = list_label_slices(sample.records)
    if len(label_slices) <= _MAX_TESTED_SLICES:
        for name, mask in label_slices.items():
            if min((mask & sample.is_member).sum(), (mask & ~sample.is_member).sum()) >= _MIN_SLICE_SIZE:
                slices[name] = mask
    return slices


def _compute_deviations(statistic: Floats, membership_masks: Bools) -> Floats:
    """Return each model's distance from the mean of the other reference models with its membership; NaN if none."""
    deviations = np.full(statistic.shape, np.nan)
    is_reference = (np.arange(len(membership_masks)) > 0)[:, None]
    for is_member in (True, False):
        has_membership = membership_masks == is_member
        is_peer = has_membership & is_reference
        peer_counts = is_peer.sum(axis=0) - is_peer
        peer_means = ((statistic * is_peer).sum(axis=0) - statistic * is_peer) / np.maximum(peer_counts, 1)
        distances = np.abs(statistic - peer_means) / np.sqrt(1 + 1 / np.maximum(peer_counts, 1))
        deviations = np.where(has_membership & (peer_counts > 0), distances, deviations)
    return deviations


def _compute_distance_ratio(deviations: Floats) -> _DistanceRatio:
    """Return the target's mean deviation over the reference models', and the z-score of its logarithm."""
    means = np.nan_to_num(np.nanmean(deviations, axis=1)) + 1e-9
    target_mean, reference_means = means[0], means[1:]
    ratio = float(target_mean / reference_means.mean())
    sampling_error = np.nanstd(deviations[1:]) / reference_means.mean() / np.sqrt(deviations.shape[1])
    error = max(float(np.log(reference_means).std(ddof=1)), float(sampling_error), _MIN_RATIO_ERROR)
    return _DistanceRatio(ratio, float(np.log(ratio) / (error * np.sqrt(1 + 1 / len(reference_means)))))


def _compare_with_pseudo_targets(
    statistics: AttackStatistics, training_masks: Bools, is_member: Bools
) -> _PseudoTargetComparison:
    """Run the same attack on the target and on a few reference models, and compare its AUC and its FPR."""
    auc_gaps, target_fprs, nominal_fprs = [], [], np.array([0.01, 0.05])
    for index in range(min(len(training_masks), _MAX_PSEUDO_TARGETS)):
        comparison = compare_pseudo_target(statistics, training_masks, index)
        reference_roc = Roc(comparison.compute_base_scores(), training_masks[index])
        target_roc = Roc(replace(comparison, model_index=0).compute_base_scores(), is_member)
        auc_gaps.append(reference_roc.compute_auc() - target_roc.compute_auc())
        non_member_scores = target_roc.scores[~is_member]
        target_fprs.append([(non_member_scores > reference_roc.compute_threshold(fpr)).mean() for fpr in nominal_fprs])
    gap_deviation = max(target_roc.compute_auc_standard_error(), float(np.std(auc_gaps, ddof=1)))
    gap_error = gap_deviation * np.sqrt(1 + 1 / len(auc_gaps))
    # The median, since one reference model with an unusual overall confidence can move its FPR to nearly 1.
    non_member_count, median_fprs = int((~is_member).sum()), np.median(target_fprs, axis=0)
    p_values = binom.sf(median_fprs * non_member_count - 1, non_member_count, 1.1 * nominal_fprs + 0.004)
    return _PseudoTargetComparison(
        target_leaks_less=bool(np.mean(auc_gaps) > max(_MATERIAL_AUC_GAP, _Z_THRESHOLD * gap_error)),
        has_trained_non_members=bool(((median_fprs > nominal_fprs + 0.015) & (p_values < 1e-4)).any()),
    )
