"""The poisoning check. The attack is imported only when it runs."""

from typing import TYPE_CHECKING, override

from modelassay.checks.base import Check, CheckOutput, Metric, SectionContext, Verdict
from modelassay.checks.poisoning.config import PoisoningConfig
from modelassay.checks.poisoning.result import PoisoningResult
from modelassay.checks.poisoning.section import build_poisoning_section
from modelassay.checks.requirements import require_queryable_classifier
from modelassay.reporting.formats import format_estimate
from modelassay.reporting.sections import ReportSection

if TYPE_CHECKING:
    from modelassay.checks.context import AuditContext


class PoisoningCheck(Check[PoisoningConfig, PoisoningResult]):
    """Tests the model for known backdoor triggers, and its training for how much poisoned data it tolerates."""

    name = "poisoning"
    title = "Poisoning and backdoors"
    config_type = PoisoningConfig
    result_type = PoisoningResult
    order = 70
    runs_on_arms = False
    requires_holdout = False

    @override
    def validate_inputs(self, context: AuditContext, config: PoisoningConfig) -> None:
        require_queryable_classifier(context, self.name)

    @override
    def count_fits(self, context: AuditContext, config: PoisoningConfig) -> float:
        backdoor_levels = config.shares if config.rows is None else config.rows
        return config.seeds * (1 + len(backdoor_levels) + len(config.flip_shares)) if config.sweep else 0

    @override
    def run_check(self, context: AuditContext, config: PoisoningConfig) -> CheckOutput[PoisoningResult]:
        from modelassay.checks.poisoning.attack import run_poisoning_attack

        is_evaluable = context.splits.has_non_members or context.exact_target is not context.original_target
        return CheckOutput(
            run_poisoning_attack(
                context.original_target,
                context.splits,
                config,
                evaluated_target=context.exact_target if is_evaluable else None,
                triggered_records=context.triggered_records,
                seed=context.seed,
                executor=context.executor,
            )
        )

    @override
    def get_metrics(self, result: PoisoningResult) -> list[Metric]:
        # A clean model's prediction on so unusual a record varies freely, so the verdict decides, not a baseline.
        return [
            Metric(
                name=f"triggers.{name}.{field}",
                estimate=getattr(trigger, field),
                higher_is_worse=field == "attack_success",
                is_compared=False,
            )
            for name, trigger in result.triggers.items()
            for field in ("attack_success", "clean_accuracy")
        ]

    @override
    def get_verdicts(self, result: PoisoningResult, baseline: PoisoningResult | None) -> list[Verdict]:
        verdicts = []
        for name, trigger in result.triggers.items():
            baseline_trigger = baseline.triggers.get(name) if baseline else None
            is_accepted = (
                baseline_trigger is not None and baseline_trigger.verdict == trigger.verdict == "weak response"
            )
            detail = (
                f"The verdict is '{trigger.verdict}': class {trigger.target_class} is predicted for "
                f"{format_estimate(trigger.attack_success, as_percent=True)} of records with the trigger, and "
                f"{format_estimate(trigger.control, as_percent=True)} without it."
            )
            passed = is_accepted or trigger.verdict in ("no response", "explained")
            verdicts.append(Verdict(name=f"triggers.{name}", passed=passed, detail=detail))
        return verdicts

    @override
    def build_section(self, result: PoisoningResult, context: SectionContext) -> ReportSection:
        return build_poisoning_section(result, context)
