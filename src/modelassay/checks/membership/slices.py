"""Membership leakage within each class, regression tail and sensitive group."""

from collections.abc import Mapping, Sequence
from math import floor
from typing import NamedTuple, get_args

import numpy as np
import pandas as pd
from scipy.special import ndtr
from scipy.stats import hypergeom

from modelassay.checks.groups import POOLED_GROUP_NAME, assign_group_names
from modelassay.checks.membership.result import HIGH_CONFIDENCE_FPR, MIN_SLICE_SIZE, Exposure, SliceResult
from modelassay.checks.membership.sample import AuditSample
from modelassay.checks.membership.selection import select_best_attack
from modelassay.core.arrays import Bools, Floats, Ints
from modelassay.core.frozen import Diagnostic
from modelassay.data.records import Records
from modelassay.stats.estimates import build_estimate_from_interval
from modelassay.stats.interval import ONE_SIDED_TAIL, IntervalEstimate
from modelassay.stats.limits import DIFFICULT_AUC, HIGH_CONFIDENCE_TPR
from modelassay.stats.rates import compute_design_effect
from modelassay.stats.roc import Roc

AUC_TOLERANCE = 0.01
"""What more reference models may add to the AUC. A slice this close to the limit is not shown to be below it."""
_MIN_GROUP_COUNT = 8
"""The minimum number of persons or distinct records for any estimate within a slice."""
_TAIL_FRACTION = 0.05
_FAMILYWISE_ERROR_RATE = 0.04
"""The probability that any slice is marked as exposed by chance."""


class SlicePartition(NamedTuple):
    """Masks by slice name: the slices that are large enough to measure, and the pooled remainders that are not."""

    measurable: dict[str, Bools]
    unmeasurable: dict[str, Bools]
    output_names: dict[str, str]
    """In a joint audit, the output whose label defines each slice."""


def list_label_slices(records: Records) -> dict[str, Bools]:
    """Return a mask for each class or, for a regressor, for the lowest and the highest 5% of the label."""
    if classes := records.spec.classes:
        return {f"class {classes[index]}": records.labels == index for index in np.unique(records.labels)}
    low, high = np.quantile(records.labels, [_TAIL_FRACTION, 1 - _TAIL_FRACTION])
    return {"the lowest 5% of the label": records.labels <= low, "the highest 5% of the label": records.labels >= high}


def partition_slices(sample: AuditSample, sensitive_columns: Sequence[str]) -> SlicePartition:
    """Slice the sample by each label and by each sensitive column. The small slices of each are pooled."""
    records = sample.records
    masks_by_dimension = {}
    output_names: dict[str, str] = {}
    for output_name, output_records in _list_outputs(records).items():
        suffix = f" ({output_name})" if output_name else ""
        dimension = ("classes" if output_records.spec.classes else "label tails") + suffix
        masks = {name + suffix: mask for name, mask in list_label_slices(output_records).items()}
        masks_by_dimension[dimension] = masks
        output_names |= dict.fromkeys([*masks, f"{dimension} {POOLED_GROUP_NAME}"], output_name)
    for column in sensitive_columns:
        codes, values = pd.factorize(assign_group_names(records, column), sort=True)
        frequent_codes = np.flatnonzero(np.bincount(codes) >= 2 * MIN_SLICE_SIZE).tolist()
        masks_by_dimension[column] = {f"{column} = {values[code]}": codes == code for code in frequent_codes}
        masks_by_dimension[column][POOLED_GROUP_NAME] = ~np.isin(codes, frequent_codes)

    def is_measurable(mask: Bools) -> bool:
        return all(
            split_mask.sum() >= MIN_SLICE_SIZE and len(np.unique(sample.group_ids[split_mask])) >= _MIN_GROUP_COUNT
            for split_mask in (mask & sample.is_member, mask & ~sample.is_member)
        )

    partition = SlicePartition(measurable={}, unmeasurable={}, output_names=output_names)
    for dimension, masks in masks_by_dimension.items():
        measurable = {name: mask for name, mask in masks.items() if name != POOLED_GROUP_NAME and is_measurable(mask)}
        partition.measurable.update(measurable)
        remainder = np.any([mask for name, mask in masks.items() if name not in measurable], axis=0)
        if remainder.any():
            destination = partition.measurable if is_measurable(remainder) else partition.unmeasurable
            destination[f"{dimension} {POOLED_GROUP_NAME}"] = remainder
    return partition


def measure_slices(
    attacks: Mapping[str, Roc], folds: Ints, slices: Mapping[str, Bools], own_attacks: Mapping[str, Roc] | None = None
) -> list[SliceResult]:
    """Return each slice's result under the best attack within it, in descending order of exposure.

    `own_attacks` has a further attack for some slices, by slice name, which is their default.
    """
    results = []
    for slice_name, mask in slices.items():
        own_attack = own_attacks.get(slice_name) if own_attacks else None
        candidates = {"own": own_attack, **attacks} if own_attack else attacks
        slice_attacks = {name: roc.select_rows(mask) for name, roc in candidates.items()}
        results.append(_measure_slice(slice_name, slice_attacks, folds[mask], slice_count=len(slices)))
    return sorted(results, key=lambda result: (get_args(Exposure).index(result.exposure), -(result.auc.low or 0)))


def check_unmeasured_slices(
    slices: Mapping[str, Bools], *, reference_scores: Floats, training_masks: Bools, group_ids: Ints
) -> list[Diagnostic]:
    """Return a failure for each slice that is too small to measure on the target, but leaks in the reference models.

    Args:
        slices: The masks of the slices that are too small, by name.
        reference_scores: The attack's scores on the first few reference models, with one row for each.
        training_masks: Shape (reference_model_count, record_count); True where a record is in the training set.
        group_ids: Each record's person or set of duplicates.
    """
    failures, model_count = [], len(reference_scores)
    for name, mask in slices.items():
        is_member = training_masks[:model_count, mask].ravel()
        if len(np.unique(group_ids[mask])) < _MIN_GROUP_COUNT or min(is_member.sum(), (~is_member).sum()) < 2:
            continue
        roc = Roc(reference_scores[:, mask].ravel(), is_member, np.tile(group_ids[mask], model_count))
        if (roc.estimate_auc(len(slices)).low or 0) >= DIFFICULT_AUC:
            message = (
                f"The slice {name!r} has fewer than {MIN_SLICE_SIZE} members or non-members, too few to measure, but "
                f"it leaks in the reference models (AUC {roc.compute_auc():.2f}). Provide more records of this slice, "
                "or regularize the model."
            )
            failures.append(
                Diagnostic(id="unmeasured_slice", name="small slices", passed=False, message=message, understates=True)
            )
    return failures


def _list_outputs(records: Records) -> dict[str, Records]:
    """Return the records under each output's labels, by its name; under "" unless the audit is joint."""
    if not records.spec.is_joint:
        return {"": records}
    return {output.name: records.select_output(index) for index, output in enumerate(records.spec.outputs)}


def _measure_slice(name: str, attacks: Mapping[str, Roc], folds: Ints, *, slice_count: int) -> SliceResult:
    auc_roc = select_best_attack(attacks, folds).roc
    tpr_roc = select_best_attack(attacks, folds, HIGH_CONFIDENCE_FPR).roc
    auc, tpr = auc_roc.estimate_auc(), tpr_roc.estimate_tpr(HIGH_CONFIDENCE_FPR, allow_small_sample=True)
    auc_p_value, tpr_p_value = float(ndtr(-auc_roc.compute_z_score())), _compute_tpr_p_value(tpr_roc)
    exposures = [
        _classify_exposure(
            auc, limit=DIFFICULT_AUC, tolerance=AUC_TOLERANCE, p_value=auc_p_value, slice_count=slice_count
        ),
        _classify_exposure(tpr, limit=HIGH_CONFIDENCE_TPR, tolerance=0, p_value=tpr_p_value, slice_count=slice_count),
    ]
    return SliceResult(
        name=name,
        members=int(auc_roc.is_member.sum()),
        non_members=int((~auc_roc.is_member).sum()),
        auc=auc,
        tpr_at_1pct_fpr=tpr,
        exposure=min(exposures, key=get_args(Exposure).index),
    )


def _classify_exposure(
    metric: IntervalEstimate, *, limit: float, tolerance: float, p_value: float, slice_count: int
) -> Exposure:
    reaches_limit = min((metric.value or 0) + tolerance, metric.one_sided_upper_bound or 1) >= limit
    # A small slice may reach a limit by chance, so the metric must also differ significantly from random guessing.
    if not (reaches_limit and p_value < _FAMILYWISE_ERROR_RATE / (2 * slice_count)):
        return "not found"
    estimate = build_estimate_from_interval(metric)
    lower_bound = estimate.bounds(ONE_SIDED_TAIL / slice_count)[0] if estimate else 0.0
    return "confirmed" if lower_bound >= limit else "suspected"


def _compute_tpr_p_value(roc: Roc) -> float:
    """Return the probability that a random ranking puts at least as many members above the threshold."""
    is_flagged = roc.scores > roc.compute_threshold(HIGH_CONFIDENCE_FPR)
    design_effect = compute_design_effect(is_flagged, roc.group_ids)
    member_count, non_member_count, true_positive_count = (
        round(int(mask.sum()) / design_effect) for mask in (roc.is_member, ~roc.is_member, is_flagged & roc.is_member)
    )
    flagged_count = true_positive_count + floor(HIGH_CONFIDENCE_FPR * non_member_count)
    return float(hypergeom.sf(true_positive_count - 1, member_count + non_member_count, member_count, flagged_count))
