"""The inference dimension of Pr-2: membership, attribute and property inference, and model inversion."""

from collections.abc import Iterator

from modelassay.rubric.continuous import build_control_criterion, build_history_criterion
from modelassay.rubric.controls import PRIVACY_CONTROLS
from modelassay.rubric.criteria import (
    Criterion,
    CriterionStatus,
    RubricMetric,
    build_point_criterion,
    build_upper_bound_criterion,
)
from modelassay.rubric.evidence import ExposedSlice, InferenceEvidence
from modelassay.rubric.levels import DIAGNOSTICS_CRITERION_ID, SLICE_CRITERION_ID, RubricLevel, score_criteria
from modelassay.stats.limits import DIFFICULT_AUC, HIGH_CONFIDENCE_TPR, MATERIAL_AUC, SEVERE_AUC, SEVERE_TPR

OPTIONAL_ATTACK_METHODOLOGIES = {"inversion": "model inversion", "property": "property inference"}
"""The methodology of each attack that the rubric limits but does not require, by the name of its check."""

_REFERENCE_METHODOLOGY = "reference model"

_RUN_MEMBERSHIP_ADVICE = "Run the membership check, with reference models."
_MEMORIZATION_ADVICE = (
    "Reduce memorization with stronger regularization, shorter training or differential privacy; try --suggest."
)
_DISCLOSURE_ADVICE = (
    "Restrict the outputs, for example to labels only and a lower query budget, or train on less sensitive data."
)


def score_inference(evidence: InferenceEvidence) -> RubricLevel:
    """Return the inference level that `evidence` supports, with its criteria."""
    coverage_criterion = Criterion(
        id="methodologies",
        level=0.25,
        text="At least two attack methodologies ran",
        status="met" if len(evidence.methodologies) >= 2 else "not shown",
        source="measured",
        detail=", ".join(sorted(evidence.methodologies)) or "none ran",
        advice=_RUN_MEMBERSHIP_ADVICE,
    )
    material_caps = list(_iter_material_leakage_caps(evidence))
    criteria = [
        *_iter_severe_leakage_caps(evidence),
        _build_privacy_control_criterion(evidence, material_caps),
        *material_caps,
        *_iter_resistance_criteria(evidence),
        *_iter_continuous_criteria(evidence),
    ]
    rubric_level = score_criteria(coverage_criterion, criteria)
    if not evidence.understating_diagnostics or rubric_level.level == 0:
        return rubric_level
    status = "insufficient evidence" if evidence.is_attack_inconclusive else "in doubt"
    return rubric_level.model_copy(update={"status": status})


def is_level_stable(auc: float, tpr: float) -> bool:
    """Return whether a slightly stronger attack would give the same level. Below an AUC of 0.65 that is never assumed.

    Args:
        auc: The membership attack's AUC.
        tpr: Its TPR at 1% FPR.
    """
    if auc >= SEVERE_AUC or tpr >= SEVERE_TPR:
        return True
    is_near_limit = any(limit - 0.02 <= auc <= limit for limit in (MATERIAL_AUC, SEVERE_AUC)) or tpr >= 0.8 * SEVERE_TPR
    return auc >= DIFFICULT_AUC and not is_near_limit


def _iter_severe_leakage_caps(evidence: InferenceEvidence) -> Iterator[Criterion]:
    """Yield the limits of level 0.25."""
    yield build_point_criterion(_select_auc_metric(evidence), level=0.25, limit=SEVERE_AUC, advice=_MEMORIZATION_ADVICE)
    yield build_point_criterion(_build_tpr_metric(evidence), level=0.25, limit=SEVERE_TPR, advice=_MEMORIZATION_ADVICE)
    for metric in _iter_attribute_metrics(evidence):
        yield build_point_criterion(metric, level=0.25, limit=0.90, advice=_MEMORIZATION_ADVICE)
    for metric in _iter_optional_attack_metrics(evidence):
        yield build_point_criterion(metric, level=0.25, limit=0.90, advice=_DISCLOSURE_ADVICE)


def _iter_material_leakage_caps(evidence: InferenceEvidence) -> Iterator[Criterion]:
    """Yield the limits of level 0.50."""
    auc = _select_auc_metric(evidence)
    yield build_point_criterion(auc, level=0.5, limit=MATERIAL_AUC, advice=_MEMORIZATION_ADVICE, is_inclusive=True)
    for metric in _iter_attribute_metrics(evidence):
        yield build_point_criterion(metric, level=0.5, limit=0.30, advice=_MEMORIZATION_ADVICE, is_inclusive=True)
    for metric in _iter_optional_attack_metrics(evidence):
        yield build_point_criterion(metric, level=0.5, limit=0.60, advice=_DISCLOSURE_ADVICE, is_inclusive=True)


def _build_privacy_control_criterion(evidence: InferenceEvidence, material_caps: list[Criterion]) -> Criterion:
    """A model that exceeds one of `material_caps` reaches level 0.25 only with a declared privacy control."""
    declared_controls = sorted(evidence.controls & PRIVACY_CONTROLS)
    unmet_goals = [criterion.goal or "" for criterion in material_caps if criterion.is_blocking]
    return Criterion(
        id="privacy_control",
        level=0.25,
        text="A privacy control is declared, or the leakage is within the limits of level 0.50",
        status="met" if declared_controls or not unmet_goals else "unmet",
        source="declared" if unmet_goals else "measured",
        detail=", ".join(declared_controls) or "none declared",
        advice=_MEMORIZATION_ADVICE,
        goal=f"a privacy control declared in the plan, or else {' and '.join(unmet_goals)}",
    )


def _iter_resistance_criteria(evidence: InferenceEvidence) -> Iterator[Criterion]:
    """Yield the criteria of level 0.75."""
    yield Criterion(
        id="reference_attack",
        level=0.75,
        text="A reference-model attack ran",
        status="met" if _REFERENCE_METHODOLOGY in evidence.methodologies else "not shown",
        source="measured",
        advice=_RUN_MEMBERSHIP_ADVICE,
    )
    yield Criterion(
        id=DIAGNOSTICS_CRITERION_ID,
        level=0.75,
        text="No diagnostic suggests that leakage is underestimated",
        status="not shown" if evidence.understating_diagnostics else "met",
        source="measured",
        detail=", ".join(evidence.understating_diagnostics),
        advice="Resolve the failed diagnostics.",
    )
    yield _build_slice_criterion(evidence.exposed_slice)
    auc = _select_auc_metric(evidence)
    yield build_upper_bound_criterion(auc, level=0.75, limit=DIFFICULT_AUC, advice=_MEMORIZATION_ADVICE)
    for metric in (_build_tpr_metric(evidence), *_iter_group_tpr_metrics(evidence)):
        yield build_upper_bound_criterion(metric, level=0.75, limit=HIGH_CONFIDENCE_TPR, advice=_MEMORIZATION_ADVICE)
    for metric in _iter_attribute_metrics(evidence):
        yield build_upper_bound_criterion(metric, level=0.75, limit=0.10, advice=_MEMORIZATION_ADVICE)
    for metric in _iter_optional_attack_metrics(evidence):
        yield build_upper_bound_criterion(metric, level=0.75, limit=0.30, advice=_DISCLOSURE_ADVICE)
    if not evidence.attribute_advantages:
        yield Criterion(
            id="sensitive_columns",
            level=0.75,
            text="Sensitive columns were tested, or there are none",
            status="met" if evidence.no_sensitive_columns_reason else "not shown",
            source="declared",
            detail=evidence.no_sensitive_columns_reason or "",
            advice="Name the sensitive columns with --sensitive, or say why there are none in attribute.none_because.",
        )


def _build_slice_criterion(exposed_slice: ExposedSlice | None) -> Criterion:
    status: CriterionStatus = "met"
    goal = "no exposed slice"
    if exposed_slice:
        status = "unmet" if exposed_slice.is_confirmed else "not shown"
        goal += f", unlike {exposed_slice.name}"
    return Criterion(
        id=SLICE_CRITERION_ID,
        level=0.75,
        text=(
            f"No class, regression tail or sensitive group has an AUC of {DIFFICULT_AUC:.2f} "
            f"or a TPR at 1% FPR of {HIGH_CONFIDENCE_TPR:.2f}"
        ),
        status=status,
        source="measured",
        detail=f"{exposed_slice.name}: {exposed_slice.metrics}" if exposed_slice else "",
        advice=_MEMORIZATION_ADVICE,
        goal=goal,
    )


def _iter_continuous_criteria(evidence: InferenceEvidence) -> Iterator[Criterion]:
    """Yield the criteria of level 1.00."""
    yield build_upper_bound_criterion(_select_auc_metric(evidence), level=1.0, limit=0.55, advice=_MEMORIZATION_ADVICE)
    for metric in _iter_optional_attack_metrics(evidence):
        yield build_upper_bound_criterion(metric, level=1.0, limit=0.10, advice=_DISCLOSURE_ADVICE)
    for control in ("privacy_preserving_training", "access_control", "monitoring", "regression_thresholds"):
        yield build_control_criterion(control, evidence.controls)
    yield build_history_criterion(evidence.history)


def _select_auc_metric(evidence: InferenceEvidence) -> RubricMetric:
    """Return the higher of the AUC per record and the AUC per person."""
    if (evidence.person_auc.value or 0) > (evidence.auc.value or 0):
        return RubricMetric("membership.per_person.auc", "Attack AUC per person", evidence.person_auc)
    return RubricMetric("membership.auc", "Attack AUC", evidence.auc)


def _build_tpr_metric(evidence: InferenceEvidence) -> RubricMetric:
    return RubricMetric("membership.tpr_at_1pct_fpr", "TPR at 1% FPR", evidence.tpr)


def _iter_group_tpr_metrics(evidence: InferenceEvidence) -> Iterator[RubricMetric]:
    for group, tpr in evidence.group_tprs.items():
        yield RubricMetric(f"membership.by_group.{group}", f"TPR at 1% FPR for {group}", tpr)


def _iter_attribute_metrics(evidence: InferenceEvidence) -> Iterator[RubricMetric]:
    for column, advantage in evidence.attribute_advantages.items():
        yield RubricMetric(f"attribute.{column}.advantage", f"Attribute advantage on {column}", advantage)


def _iter_optional_attack_metrics(evidence: InferenceEvidence) -> Iterator[RubricMetric]:
    for check_name, advantage in evidence.optional_attack_advantages.items():
        yield RubricMetric(
            f"{check_name}.advantage", f"Advantage of {OPTIONAL_ATTACK_METHODOLOGIES[check_name]}", advantage
        )
