"""Passing the checks' results and the plan's declarations to the rubric."""

from modelassay.auditing.config import AuditConfig
from modelassay.auditing.outputs import AuditOutputs
from modelassay.checks.artifacts.check import ArtifactsCheck
from modelassay.checks.attribute.check import AttributeCheck
from modelassay.checks.extraction.check import ExtractionCheck
from modelassay.checks.extraction.result import Campaign, ExtractionResult
from modelassay.checks.groups import MIN_GROUP_SIZE
from modelassay.checks.membership.check import MembershipCheck
from modelassay.checks.membership.result import SUPPLIED_REFERENCES_ID, MembershipResult
from modelassay.models.http.campaign_patterns import CAMPAIGN_PATTERNS
from modelassay.reporting.formats import format_estimate
from modelassay.rubric.evidence import (
    CampaignEvidence,
    ExposedSlice,
    ExtractionEvidence,
    GateHistory,
    InferenceEvidence,
)
from modelassay.rubric.extraction import OUTPUT_COVERAGE_ID
from modelassay.rubric.inference import OPTIONAL_ATTACK_METHODOLOGIES
from modelassay.rubric.score import Rubric, score_rubric
from modelassay.stats.interval import NOT_TESTED

_BLINDING_DIAGNOSTIC_IDS = (
    "trainer_fidelity",
    "few_references",
    SUPPLIED_REFERENCES_ID,
    "other_outputs",
    "unmeasured_slice",
    "shift",
    "label_leakage",
    "unstable_leak",
)
"""The diagnostics whose failure means that the attack could not have detected a leak."""


def score_outputs(config: AuditConfig, outputs: AuditOutputs, history: GateHistory) -> Rubric:
    """Return the Pr-2 levels that `outputs`, the plan's declarations and `history` support."""
    inference = _build_inference_evidence(config, outputs, history)
    extraction = _build_extraction_evidence(config, outputs, history)
    return score_rubric(inference, extraction, config.assessor, config.privacy_axis)


def _build_inference_evidence(config: AuditConfig, outputs: AuditOutputs, history: GateHistory) -> InferenceEvidence:
    membership = outputs.get_result(MembershipCheck) or MembershipResult()
    attribute = outputs.get_result(AttributeCheck) or {}
    advantages = {
        name: outputs.by_check[name].result.advantage
        for name in OPTIONAL_ATTACK_METHODOLOGIES
        if name in outputs.by_check
    }
    methodologies: set[str] = {attack.methodology for attack in membership.attacks.values()}
    methodologies |= {
        OPTIONAL_ATTACK_METHODOLOGIES[name] for name, advantage in advantages.items() if advantage.value is not None
    }
    if attribute:
        methodologies.add("attribute inference")
    understating = [diagnostic for diagnostic in outputs.diagnostics if diagnostic.understates]
    return InferenceEvidence(
        exposed_slice=_find_exposed_slice(membership),
        person_auc=membership.per_person.auc,
        is_attack_inconclusive=any(diagnostic.id in _BLINDING_DIAGNOSTIC_IDS for diagnostic in understating),
        optional_attack_advantages=advantages,
        methodologies=frozenset(methodologies),
        auc=membership.auc,
        tpr=membership.tpr_at_1pct_fpr,
        group_tprs={
            f"{column} = {name}": group.tpr_at_1pct_fpr
            for column, groups in membership.by_group.items()
            for name, group in groups.items()
            if min(group.members, group.non_members) >= MIN_GROUP_SIZE  # smaller ones count as slices only
        },
        attribute_advantages={
            column: attribute[column].advantage if attribute else NOT_TESTED for column in outputs.sensitive_columns
        },
        no_sensitive_columns_reason=config.attribute.none_because,
        understating_diagnostics=[diagnostic.name for diagnostic in understating],
        controls=frozenset(config.controls),
        history=history,
    )


def _find_exposed_slice(membership: MembershipResult) -> ExposedSlice | None:
    if (worst := membership.worst_slice) is None or worst.exposure == "not found":
        return None
    metrics = f"AUC {format_estimate(worst.auc)}, TPR {format_estimate(worst.tpr_at_1pct_fpr)}"
    return ExposedSlice(worst.name, metrics, is_confirmed=worst.exposure == "confirmed")


def _build_extraction_evidence(config: AuditConfig, outputs: AuditOutputs, history: GateHistory) -> ExtractionEvidence:
    result, artifacts = outputs.get_result(ExtractionCheck) or ExtractionResult(), outputs.get_result(ArtifactsCheck)
    is_guarded = result.defence != "none"
    natural = [campaign for campaign in result.campaigns if CAMPAIGN_PATTERNS[campaign.name].query_type == "natural"]
    if is_guarded:  # an attacker that ran out of records, or only of accounts, was tested below the budget
        budget = max((campaign.sent if campaign.shared_limit else campaign.answered for campaign in natural), default=0)
    else:
        budget = result.queries if result.generative else config.extraction.budget
    return ExtractionEvidence(
        is_tested=ExtractionCheck.name in outputs.by_check,
        covers_all_outputs=all(diagnostic.id != OUTPUT_COVERAGE_ID for diagnostic in outputs.diagnostics),
        mea=result.mea,
        agreement=result.surrogate_agreement,
        advantage_over_no_labels=result.advantage_over_no_labels,
        budget=budget,
        is_budget_enforced=bool(natural) and all(campaign.shared_limit for campaign in natural),
        unguarded_mea=result.unguarded_mea,
        tested_controls=frozenset(result.tested_controls),
        benign_refusal_rate=result.benign_refused,
        campaigns=list(map(_build_campaign_evidence, result.campaigns)) if is_guarded else [],
        is_surrogate_attributed=result.copy_attributed,
        max_benign_refusal_rate=config.extraction.max_benign_refusals,
        scan_verdict=artifacts.verdict if artifacts else None,
        exposure=config.exposure,
        controls=frozenset(config.controls),
        history=history,
    )


def _build_campaign_evidence(campaign: Campaign) -> CampaignEvidence:
    return CampaignEvidence(
        name=campaign.name,
        is_multi_account=campaign.accounts > 1,
        is_proxy_rotated=campaign.addresses > 1,
        is_detected=campaign.detected,
        is_throttled=campaign.answered < campaign.sent,
        mea_before_alert=campaign.mea_at_alarm if campaign.detected else campaign.mea,
        mea=campaign.mea,
    )
