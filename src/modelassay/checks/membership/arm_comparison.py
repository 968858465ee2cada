"""Comparing a defence arm's membership metrics with the baseline arm's, on the same records."""

from modelassay.checks.arm_metrics import ArmMetric, compare_unpaired
from modelassay.checks.base import CheckOutput
from modelassay.checks.membership.result import SELECTED_SCORES, MembershipResult
from modelassay.experiments.comparison.decision import MetricEstimate, MetricSpec
from modelassay.stats.estimates import build_estimate_from_interval, build_normal_estimate
from modelassay.stats.roc import Roc

_AUC = MetricSpec(name="attack AUC", better="lower", unit="score", title="Membership: attack AUC")
_TPR = MetricSpec(name="TPR at 1% FPR", better="lower", title="Membership: TPR at 1% FPR")
_LABEL_ONLY_AUC = MetricSpec(name="label-only AUC", better="lower", unit="score", title="The label-only attack's AUC")


def compare_membership(
    output: CheckOutput[MembershipResult], baseline: CheckOutput[MembershipResult]
) -> list[ArmMetric]:
    """Return the arm's AUC with its paired difference, its TPR and the label-only attack's AUC."""
    result, metrics = output.result, []
    if (roc := _build_roc(output)) and (baseline_roc := _build_roc(baseline)):
        change = (result.auc.value or 0) - (baseline.result.auc.value or 0)
        difference = build_normal_estimate(change, len(roc.scores), roc.compute_auc_standard_error(baseline_roc))
        metrics.append(
            ArmMetric("membership", _AUC, MetricEstimate(build_estimate_from_interval(result.auc), difference))
        )
        # Each TPR has its own estimated threshold, whose variance a paired interval would ignore.
        tpr = compare_unpaired(result.tpr_at_1pct_fpr, baseline.result.tpr_at_1pct_fpr)
        metrics.append(ArmMetric("recall", _TPR, tpr))
    if attack := result.attacks.get("label_only"):
        metrics.append(
            ArmMetric("label_only", _LABEL_ONLY_AUC, MetricEstimate(build_estimate_from_interval(attack.auc)))
        )
    return metrics


def _build_roc(output: CheckOutput[MembershipResult]) -> Roc | None:
    if (table := output.record_scores.get(SELECTED_SCORES)) is None:
        return None
    group_ids = table["group_id"].to_numpy() if "group_id" in table else None
    return Roc(table["score"].to_numpy(), table["is_member"].to_numpy(), group_ids)
