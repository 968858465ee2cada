"""The evasion check. The attack is imported only when it runs."""

from typing import TYPE_CHECKING, override

from modelassay.checks.base import Check, CheckOutput, Metric, SectionContext
from modelassay.checks.evasion.config import EvasionConfig
from modelassay.checks.evasion.result import EvasionResult
from modelassay.checks.evasion.section import build_evasion_section
from modelassay.checks.requirements import require_queryable_classifier
from modelassay.reporting.sections import ReportSection

if TYPE_CHECKING:
    from modelassay.checks.context import AuditContext


class EvasionCheck(Check[EvasionConfig, EvasionResult]):
    """Searches for adversarial examples within the plan's perturbation budget."""

    name = "evasion"
    title = "Evasion"
    config_type = EvasionConfig
    result_type = EvasionResult
    order = 80
    runs_on_arms = False

    @override
    def validate_inputs(self, context: AuditContext, config: EvasionConfig) -> None:
        from modelassay.checks.features import reject_mixed_inputs

        require_queryable_classifier(context, self.name)
        reject_mixed_inputs(context.splits.members.records, "The evasion check", "Remove that check.")

    @override
    def run_check(self, context: AuditContext, config: EvasionConfig) -> CheckOutput[EvasionResult]:
        from modelassay.checks.evasion.attack import run_evasion_attack

        result = run_evasion_attack(
            context.target, context.splits, config, seed=context.seed, executor=context.executor
        )
        return CheckOutput(result)

    @override
    def get_metrics(self, result: EvasionResult) -> list[Metric]:
        return [
            Metric(name="attack_success", estimate=result.attack_success, retraining_deviation=0.02),
            Metric(name="robust_accuracy", estimate=result.robust_accuracy, higher_is_worse=False, is_compared=False),
        ]

    @override
    def build_section(self, result: EvasionResult, context: SectionContext) -> ReportSection:
        return build_evasion_section(result, context)
