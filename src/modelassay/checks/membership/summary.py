"""Computing the reported metrics from each attack's scores: overall, and by group, slice, person and record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from modelassay.checks.groups import assign_group_names, select_reportable_groups
from modelassay.checks.membership.result import (
    HIGH_CONFIDENCE_FPR,
    MIN_SLICE_SIZE,
    STRICT_FPR,
    AttackResult,
    GroupResult,
    MembershipResult,
    Methodology,
    PersonResult,
)
from modelassay.checks.membership.sample import AuditSample
from modelassay.checks.membership.selection import compute_simultaneous_interval, select_best_attack
from modelassay.checks.membership.slices import measure_slices, partition_slices
from modelassay.core.arrays import Bools, Ints
from modelassay.stats.calibration import compute_normal_scores
from modelassay.stats.interval import IntervalEstimate
from modelassay.stats.rates import estimate_rate
from modelassay.stats.roc import Roc

_INFLUENCE_BLOCK_COUNT = 30
_METHODOLOGIES: dict[str, Methodology] = {
    "loss": "threshold",
    "confidence": "threshold",
    "zlib": "threshold",
    "min_k": "threshold",
    "label_only": "label-only",
}
"""By attack name. All other attacks use reference models."""


@dataclass(frozen=True, kw_only=True)
class AttackSummary:
    """The metrics, the scores that give their AUC, and each record's risk under the attack selected at 1% FPR."""

    result: MembershipResult
    selected_roc: Roc
    record_risk: pd.DataFrame


def summarize_attacks(
    attacks: Mapping[str, Roc],
    sample: AuditSample,
    *,
    folds: Ints,
    sensitive_columns: Sequence[str],
    reference_model_count: int,
    output_attacks: Mapping[str, Roc] | None = None,
) -> AttackSummary:
    """Select the strongest attack for each metric, and estimate the metrics.

    Args:
        attacks: The attacks by name, with the default attack first.
        sample: The audited records.
        folds: Each record's fold index, for the selection.
        sensitive_columns: The columns whose groups are measured separately.
        reference_model_count: The count that the result records.
        output_attacks: In a joint audit, an attack on each output alone, by the output's name. Many outputs that do
            not leak can otherwise drown out one that does.
    """
    if output_attacks:
        attacks = {**attacks, "single_output": select_best_attack(output_attacks, folds).roc}
    selected = select_best_attack(attacks, folds)
    tpr_roc = select_best_attack(attacks, folds, HIGH_CONFIDENCE_FPR).roc
    strict_tpr_roc = select_best_attack(attacks, folds, STRICT_FPR).roc
    tpr = compute_simultaneous_interval(tpr_roc, attacks, HIGH_CONFIDENCE_FPR)

    def measure_groups(group_names: pd.Series[Any]) -> dict[str, GroupResult]:
        split_masks = [sample.is_member, ~sample.is_member]
        groups = select_reportable_groups(group_names, split_masks, min_size=MIN_SLICE_SIZE)
        return {name: _measure_group(mask, auc_roc=selected.roc, tpr_roc=tpr_roc) for name, mask in groups.items()}

    records, classes = sample.records, sample.records.spec.classes
    slice_attacks = _select_slice_attacks(attacks, selected.roc)
    partition = partition_slices(sample, sensitive_columns)
    own_attacks = {name: output_attacks[output] for name, output in partition.output_names.items() if output_attacks}
    slices = measure_slices(slice_attacks, folds, partition.measurable, own_attacks)
    block_indices = sample.group_ids % _INFLUENCE_BLOCK_COUNT
    result = MembershipResult(
        auc=compute_simultaneous_interval(selected.roc, attacks),
        tpr_at_1pct_fpr=tpr,
        tpr_at_0_1pct_fpr=compute_simultaneous_interval(strict_tpr_roc, attacks, STRICT_FPR),
        precision_at_high_confidence=_compute_precision(tpr),
        governing_attack=selected.name,
        members=sample.member_count,
        non_members=sample.non_member_count,
        references=reference_model_count,
        attacks={name: _measure_attack(name, roc) for name, roc in attacks.items()},
        by_class=measure_groups(pd.Series(np.array(classes).astype(str)[records.labels])) if classes else {},
        by_group={column: measure_groups(assign_group_names(records, column)) for column in sensitive_columns},
        worst_slice=slices[0] if slices else None,
        slices=slices,
        per_person=_measure_persons(slice_attacks, folds, sample) if sample.has_persons else PersonResult(),
        auc_influence=selected.roc.compute_block_influence(block_indices, _INFLUENCE_BLOCK_COUNT).round(5).tolist(),
    )
    return AttackSummary(result=result, selected_roc=selected.roc, record_risk=build_risk_table(sample, tpr_roc))


def _select_slice_attacks(attacks: Mapping[str, Roc], selected_roc: Roc) -> dict[str, Roc]:
    """Return the candidate attacks for slices and persons.

    If the overall AUC is near chance, the overall selection says little about any one slice. The default attack may be
    BASE alone, which misses what the attack classifier finds in the tails, so their combination comes first.
    """
    default_name = next(iter(attacks))
    candidates = {name: attacks[name] for name in ("combined", default_name) if name in attacks}
    return {**candidates, "overall": selected_roc}


def _measure_attack(name: str, roc: Roc) -> AttackResult:
    return AttackResult(
        methodology=_METHODOLOGIES.get(name, "reference model"),
        auc=roc.estimate_auc(),
        tpr_at_1pct_fpr=roc.estimate_tpr(HIGH_CONFIDENCE_FPR),
        tpr_at_0_1pct_fpr=roc.estimate_tpr(STRICT_FPR),
        roc=[(round(fpr, 6), round(tpr, 6)) for fpr, tpr in roc.compute_curve()],
    )


def _compute_precision(tpr: IntervalEstimate) -> IntervalEstimate:
    """Return the precision at 1% FPR, if half of all candidates are members."""
    if tpr.value == 0:
        return IntervalEstimate.build_unavailable("no member is flagged at 1% false positives")
    return tpr.transform_scale(lambda rate: rate / (rate + HIGH_CONFIDENCE_FPR))


def _measure_group(mask: Bools, *, auc_roc: Roc, tpr_roc: Roc) -> GroupResult:
    non_member_mask = mask & ~auc_roc.is_member
    return GroupResult(
        members=int((mask & auc_roc.is_member).sum()),
        non_members=int(non_member_mask.sum()),
        auc=auc_roc.select_rows(mask).estimate_auc(),
        tpr_at_1pct_fpr=tpr_roc.estimate_tpr(HIGH_CONFIDENCE_FPR, subset_mask=mask),
        fpr=estimate_rate(tpr_roc.scores[non_member_mask] > tpr_roc.compute_threshold(HIGH_CONFIDENCE_FPR)),
    )


def _measure_persons(attacks: Mapping[str, Roc], folds: Ints, sample: AuditSample) -> PersonResult:
    """Aggregate each attack's z-scores by person. The best aggregation is selected on other persons."""
    person_keys = 2 * sample.group_ids + sample.is_member  # in a resplit, each person occurs once in each split
    _, first_rows, person_indices, record_counts = np.unique(
        person_keys, return_index=True, return_inverse=True, return_counts=True
    )
    is_member, person_folds, person_attacks = sample.is_member[first_rows], folds[first_rows], {}
    for name, roc in attacks.items():
        totals = np.bincount(person_indices, compute_normal_scores(roc.scores))
        person_attacks[f"{name} mean"] = Roc(totals / record_counts, is_member)
        person_attacks[f"{name} sum"] = Roc(totals / np.sqrt(record_counts), is_member)
    auc_roc = select_best_attack(person_attacks, person_folds).roc
    tpr_roc = select_best_attack(person_attacks, person_folds, HIGH_CONFIDENCE_FPR).roc
    return PersonResult(
        members=int(is_member.sum()),
        non_members=int((~is_member).sum()),
        auc=compute_simultaneous_interval(auc_roc, person_attacks),
        tpr_at_1pct_fpr=tpr_roc.estimate_tpr(HIGH_CONFIDENCE_FPR),
    )


def build_risk_table(sample: AuditSample, roc: Roc) -> pd.DataFrame:
    """Return each record's split, row number, percentile among the non-members, and whether it is flagged at 1% FPR."""
    table = pd.DataFrame(
        {
            "side": np.where(sample.is_member, "member", "non_member"),
            "row": sample.records.row_numbers,
            "risk": roc.compute_percentiles().round(6),
            "flagged": roc.scores > roc.compute_threshold(HIGH_CONFIDENCE_FPR),
        }
    )
    return table.sort_values(["side", "risk", "row"], ascending=[True, False, True], ignore_index=True)
