"""The membership inference check. The attack is imported only when it runs."""

from math import sqrt
from typing import TYPE_CHECKING, override

from modelassay.checks.base import Check, CheckOutput, Metric, SectionContext
from modelassay.checks.membership.config import MembershipConfig
from modelassay.checks.membership.result import MembershipResult
from modelassay.checks.membership.section import build_membership_section
from modelassay.models.capabilities import TokenScorer
from modelassay.reporting.sections import ReportSection
from modelassay.stats.interval import TWO_SIDED_TAIL, IntervalEstimate
from modelassay.stats.rates import compute_z_critical

if TYPE_CHECKING:
    from modelassay.checks.arm_metrics import ArmMetric
    from modelassay.checks.context import AuditContext

_MIN_RETRAINING_DEVIATION = 0.004
_NO_SLICE = IntervalEstimate.build_unavailable("no slice was measured")


def _build_attack_metric(result: MembershipResult, name: str) -> Metric:
    """Return the metric `name`. Its retraining deviation excludes the sampling error, which the interval covers."""
    estimate, total_deviation = getattr(result, name), result.retraining_spread.get(name, 0)
    sampling_error = ((estimate.high or 0) - (estimate.low or 0)) / 2 / compute_z_critical(TWO_SIDED_TAIL)
    deviation = sqrt(max(total_deviation**2 - sampling_error**2, 0))
    return Metric(name=name, estimate=estimate, retraining_deviation=max(deviation, _MIN_RETRAINING_DEVIATION))


class MembershipCheck(Check[MembershipConfig, MembershipResult]):
    """Tests whether an attacker can tell which records the model was trained on."""

    name = "membership"
    title = "Membership inference"
    config_type = MembershipConfig
    result_type = MembershipResult
    order = 10
    requires_holdout = False

    @override
    def get_skip_reason(self, context: AuditContext, config: MembershipConfig) -> str | None:
        if context.target.is_predictor or context.target.get_capability(TokenScorer) is not None:
            return None
        return "Membership inference needs the model's likelihoods. Pass its weights with --model."

    @override
    def get_cache_key(self, context: AuditContext, config: MembershipConfig) -> str | None:
        if context.original_target.reference_models:  # nothing is trained, and their files may have changed
            return None
        return repr((tuple(context.sibling_hardenings), context.is_comparison))

    @override
    def count_fits(self, context: AuditContext, config: MembershipConfig) -> float:
        from modelassay.checks.membership.cost import count_membership_fits

        return count_membership_fits(context.original_target, context.splits, config, context.seed)

    @override
    def run_check(self, context: AuditContext, config: MembershipConfig) -> CheckOutput[MembershipResult]:
        from modelassay.checks.membership.runner import run_membership_inference

        return run_membership_inference(context, config)

    @override
    def get_metrics(self, result: MembershipResult) -> list[Metric]:
        metrics = [_build_attack_metric(result, name) for name in ("auc", "tpr_at_1pct_fpr", "tpr_at_0_1pct_fpr")]
        metrics.append(Metric(name="per_person.auc", estimate=result.per_person.auc, retraining_deviation=0.01))
        # The worst slice changes between audits, so the gate compares each slice with its own baseline instead.
        for name in ("auc", "tpr_at_1pct_fpr"):
            estimate = getattr(result.worst_slice, name) if result.worst_slice else _NO_SLICE
            metrics.append(Metric(name=f"worst_slice.{name}", estimate=estimate, is_compared=False))
        precision = result.precision_at_high_confidence
        return [*metrics, Metric(name="precision_at_high_confidence", estimate=precision, is_compared=False)]

    @override
    def compare_outputs(
        self, output: CheckOutput[MembershipResult], baseline: CheckOutput[MembershipResult]
    ) -> list[ArmMetric]:
        from modelassay.checks.membership.arm_comparison import compare_membership

        return compare_membership(output, baseline)

    @override
    def build_section(self, result: MembershipResult, context: SectionContext) -> ReportSection:
        return build_membership_section(result, context)
