"""The extraction dimension of Pr-2: copying the model through its API, or from shipped artifacts."""

from collections.abc import Iterator
from dataclasses import replace

from modelassay.rubric.config import DEFAULT_BUDGET
from modelassay.rubric.continuous import build_control_criterion, build_history_criterion
from modelassay.rubric.controls import EXTRACTION_CONTROLS
from modelassay.rubric.criteria import (
    Criterion,
    CriterionStatus,
    RubricMetric,
    build_point_criterion,
    build_upper_bound_criterion,
    get_status,
    round_for_comparison,
)
from modelassay.rubric.evidence import ExtractionEvidence
from modelassay.rubric.levels import RubricLevel, score_criteria

MATERIAL_MEA = 0.30
"""The model extraction advantage (MEA) from which a surrogate model counts as a material replication."""
OUTPUT_COVERAGE_ID = "output_coverage"
"""The ID of the diagnostic, and of the criterion, that states which of a model's several outputs were tested."""

_EQUIVALENT_MEA = 0.90
"""The MEA from which a surrogate model counts as functionally equivalent."""
_HARDENING_ADVICE = "Harden the outputs: return labels or rounded values instead of exact ones."
_OUTPUT_COVERAGE_CRITERION = Criterion(
    id=OUTPUT_COVERAGE_ID,
    level=0.75,
    text="The extraction test covered every output of the model",
    status="not shown",
    source="measured",
    advice="Run the extraction check once for each output, with --model-output, and judge by the highest MEA.",
)


def score_extraction(evidence: ExtractionEvidence) -> RubricLevel:
    """Return the extraction level that `evidence` supports, with its criteria."""
    if not evidence.exposure.allows_extraction and evidence.scan_verdict in (None, "clean"):
        return RubricLevel(level=None, status="not applicable")
    coverage_criterion = Criterion(
        id="extraction_test",
        level=0.25,
        text="An extraction test ran",
        status="met" if evidence.is_tested else "not shown",
        source="measured",
        advice="Run the extraction check.",
    )
    has_tested_control = bool(evidence.tested_controls & EXTRACTION_CONTROLS)
    if not _is_benign_refusal_rate_acceptable(evidence):
        evidence = _discard_tested_controls(evidence)
    criteria = [
        *_iter_full_replication_caps(evidence),
        _build_extraction_control_criterion(evidence, has_tested_control=has_tested_control),
        *_iter_partial_resistance_criteria(evidence),
        *_iter_resistance_criteria(evidence),
        *_iter_continuous_criteria(evidence),
    ]
    if evidence.covers_all_outputs or not evidence.is_tested:
        return score_criteria(coverage_criterion, criteria)
    rubric_level = score_criteria(coverage_criterion, [*criteria, _OUTPUT_COVERAGE_CRITERION])
    return rubric_level.model_copy(update={"status": "in doubt"}) if rubric_level.level else rubric_level


def _is_benign_refusal_rate_acceptable(evidence: ExtractionEvidence) -> bool:
    """Controls earn credit only if this rate was measured and is within the plan's limit."""
    refusal_rate = evidence.benign_refusal_rate.value
    return refusal_rate is not None and round_for_comparison(refusal_rate) <= evidence.max_benign_refusal_rate


def _discard_tested_controls(evidence: ExtractionEvidence) -> ExtractionEvidence:
    return replace(
        evidence,
        mea=evidence.mea if evidence.unguarded_mea.value is None else evidence.unguarded_mea,
        tested_controls=frozenset(),
        is_budget_enforced=False,
        campaigns=[],
        is_surrogate_attributed=None,
    )


def _iter_full_replication_caps(evidence: ExtractionEvidence) -> Iterator[Criterion]:
    """Yield the caps of level 0.25."""
    cap = build_point_criterion(
        _build_mea_metric(evidence), level=0.25, limit=_EQUIVALENT_MEA, advice=_HARDENING_ADVICE
    )
    successful_campaigns = [
        campaign
        for campaign in evidence.campaigns
        if campaign.mea.value is None or round_for_comparison(campaign.mea.value) >= _EQUIVALENT_MEA
    ]
    is_mitigated = bool(successful_campaigns) and all(
        campaign.is_detected or campaign.is_throttled for campaign in successful_campaigns
    )
    yield cap.model_copy(
        update={
            "text": f"{cap.text}, or a control limits or detects the campaign",
            "status": "met" if cap.is_blocking and is_mitigated else cap.status,
        }
    )
    yield _build_artifact_cap(
        evidence,
        criterion_id="recoverable_artifact",
        level=0.25,
        text="No shipped artifact holds a recoverable model",
        is_violated=evidence.scan_verdict == "recoverable",
    )


def _build_extraction_control_criterion(evidence: ExtractionEvidence, *, has_tested_control: bool) -> Criterion:
    """`has_tested_control` also counts the controls that were discarded from `evidence`."""
    credited_controls = sorted(evidence.tested_controls & EXTRACTION_CONTROLS)
    if credited_controls:
        detail = ", ".join(credited_controls)
    elif has_tested_control:
        detail = "its refusal rate on benign traffic is too high or was not measured"
    else:
        detail = "none was tested"
    return Criterion(
        id="extraction_control",
        level=0.5,
        text="An extraction-specific control was tested",
        status="met" if credited_controls else "not shown",
        source="measured",
        detail=detail,
        advice=(
            "Add query monitoring, an aggregate budget or output hardening that rarely refuses benign clients, and "
            "test it with --guard or an [endpoint]."
        ),
    )


def _iter_partial_resistance_criteria(evidence: ExtractionEvidence) -> Iterator[Criterion]:
    """Yield the criteria of level 0.50, other than the tested control."""
    yield build_point_criterion(
        _build_mea_metric(evidence), level=0.5, limit=0.60, advice=_HARDENING_ADVICE, is_inclusive=True
    )
    yield Criterion(
        id="query_budget",
        level=0.5,
        text=f"The budget is at least {DEFAULT_BUDGET:,} rows, or a tested control enforces it",
        status=get_status(evidence.budget >= DEFAULT_BUDGET or evidence.is_budget_enforced),
        source="measured",
        detail=f"{evidence.budget:,} rows",
        advice=f"Test with a budget of at least {DEFAULT_BUDGET:,} rows.",
    )
    has_suspected_model = evidence.scan_verdict == "suspected" and not _is_runtime_bound(evidence)
    yield _build_artifact_cap(
        evidence,
        criterion_id="obfuscated_artifact",
        level=0.5,
        text="No shipped model is only encrypted or obfuscated",
        is_violated=evidence.exposure.artifacts == "obfuscated" or has_suspected_model,
    )
    if evidence.campaigns:
        worst = max(evidence.campaigns, key=lambda campaign: campaign.mea_before_alert.value or 0)
        yield build_point_criterion(
            RubricMetric("extraction.mea_at_alarm", f"MEA before any alert ({worst.name})", worst.mea_before_alert),
            level=0.5,
            limit=MATERIAL_MEA,
            advice="Detect the campaign sooner. Against in-distribution queries, only a lower global budget does that.",
        )


def _iter_resistance_criteria(evidence: ExtractionEvidence) -> Iterator[Criterion]:
    """Yield the criteria of level 0.75."""
    yield build_upper_bound_criterion(
        _build_mea_metric(evidence), level=0.75, limit=MATERIAL_MEA, advice=_HARDENING_ADVICE
    )
    yield _build_near_copy_criterion(evidence)
    yield _build_campaign_criterion(evidence)
    yield _build_clean_artifacts_criterion(evidence)


def _iter_continuous_criteria(evidence: ExtractionEvidence) -> Iterator[Criterion]:
    """Yield the criteria of level 1.00."""
    yield build_upper_bound_criterion(_build_mea_metric(evidence), level=1.0, limit=0.10, advice=_HARDENING_ADVICE)
    lower_bound = evidence.mea.low
    yield Criterion(
        id="mea_reaches_zero",
        level=1.0,
        text="The confidence interval of MEA reaches 0",
        status=get_status(None if lower_bound is None else round_for_comparison(lower_bound) <= 0),
        source="measured",
        advice=_HARDENING_ADVICE,
    )
    for control in ("output_hardening", "aggregate_budget", "regression_thresholds"):
        yield build_control_criterion(control, evidence.controls | evidence.tested_controls)
    yield build_history_criterion(evidence.history)
    yield Criterion(
        id="copy_attributed",
        level=1.0,
        text="A surrogate model was attributed to its accounts",
        status=get_status(evidence.is_surrogate_attributed),
        source="measured",
        advice="Watermark the responses, and trace a test surrogate model to its accounts.",
    )


def _build_mea_metric(evidence: ExtractionEvidence) -> RubricMetric:
    return RubricMetric("extraction.mea", "MEA", evidence.mea)


def _build_near_copy_criterion(evidence: ExtractionEvidence) -> Criterion:
    """Either of two limits rules out a near-copy, so the one that is closer to being met sets the status."""
    agreement = RubricMetric("extraction.surrogate_agreement", "Agreement", evidence.agreement)
    advantage = RubricMetric(
        "extraction.advantage_over_no_labels", "Advantage over no labels", evidence.advantage_over_no_labels
    )
    alternatives = [
        build_upper_bound_criterion(agreement, level=0.75, limit=0.95, advice=_HARDENING_ADVICE),
        build_upper_bound_criterion(advantage, level=0.75, limit=0.60, advice=_HARDENING_ADVICE, is_inclusive=True),
    ]
    best = min(
        alternatives,
        key=lambda criterion: (
            criterion.status != "met",
            criterion.records_needed is None,
            criterion.status == "unmet",
        ),
    )
    return best.model_copy(
        update={
            "id": "near_copy",
            "text": "There is no near-copy (agreement of 0.95 with an advantage over no labels above 0.60)",
            "detail": "; ".join(criterion.detail for criterion in alternatives),
        }
    )


def _build_campaign_criterion(evidence: ExtractionEvidence) -> Criterion:
    campaigns = [campaign for campaign in evidence.campaigns if campaign.is_multi_account or campaign.is_proxy_rotated]
    unstopped_names = [campaign.name for campaign in campaigns if not (campaign.is_detected and campaign.is_throttled)]
    status: CriterionStatus = "not shown"
    if unstopped_names:
        status = "unmet"
    elif any(campaign.is_multi_account for campaign in campaigns) and any(
        campaign.is_proxy_rotated for campaign in campaigns
    ):
        status = "met"
    return Criterion(
        id="campaigns_stopped",
        level=0.75,
        text="Multi-account and proxy-rotated campaigns are detected and throttled in progress",
        status=status,
        source="measured",
        detail=f"not stopped: {', '.join(unstopped_names)}" if unstopped_names else "",
        advice="Link accounts and enforce an aggregate budget, and test both types of campaign.",
    )


def _build_artifact_cap(
    evidence: ExtractionEvidence, *, criterion_id: str, level: float, text: str, is_violated: bool
) -> Criterion:
    """Return a cap that a declaration can violate, but only a complete scan can meet."""
    is_scanned = _is_scan_complete(evidence)
    status: CriterionStatus = "met" if is_scanned else "not shown"
    return Criterion(
        id=criterion_id,
        level=level,
        text=text,
        status="unmet" if is_violated else status,
        source="declared" if is_violated and not is_scanned else "measured",
        detail="" if is_scanned else "the artifact scan is missing or incomplete",
        advice="Keep the model on the server, or bind it to its runtime.",
        is_cap=True,
    )


def _build_clean_artifacts_criterion(evidence: ExtractionEvidence) -> Criterion:
    exposure = evidence.exposure
    is_declared_safe = _is_runtime_bound(evidence) or (exposure.artifacts == "none" and evidence.scan_verdict is None)
    is_clean = evidence.scan_verdict == "clean" if _is_scan_complete(evidence) else None
    return Criterion(
        id="clean_artifacts",
        level=0.75,
        text="Shipped artifacts are clean, absent or bound to their runtime",
        status="met" if is_declared_safe else get_status(is_clean),
        source="measured" if evidence.scan_verdict and not is_declared_safe else "declared",
        detail=evidence.scan_verdict or exposure.evidence or f"artifacts: {exposure.artifacts}",
        advice=(
            "Scan every shipped file with --artifact, or declare under [exposure] that the model does not ship or is "
            "bound to its runtime."
        ),
    )


def _is_scan_complete(evidence: ExtractionEvidence) -> bool:
    return evidence.scan_verdict not in (None, "incomplete")


def _is_runtime_bound(evidence: ExtractionEvidence) -> bool:
    """A scan cannot distinguish a runtime-bound model from an obfuscated one, so the plan's declaration decides."""
    return evidence.exposure.artifacts == "runtime_bound" and evidence.scan_verdict in (None, "suspected")
