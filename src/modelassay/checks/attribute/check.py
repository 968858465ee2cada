"""The attribute inference check. The attack is imported only when it runs."""

from typing import TYPE_CHECKING, override

from modelassay.checks.attribute.config import AttributeConfig
from modelassay.checks.attribute.result import AttributeResult
from modelassay.checks.attribute.section import build_attribute_section
from modelassay.checks.base import Check, CheckOutput, Metric, SectionContext
from modelassay.reporting.sections import ReportSection

if TYPE_CHECKING:
    from modelassay.checks.arm_metrics import ArmMetric
    from modelassay.checks.context import AuditContext


class AttributeCheck(Check[AttributeConfig, dict[str, AttributeResult]]):
    """Tests whether the model helps an attacker infer each sensitive column of a training record."""

    name = "attribute"
    title = "Attribute inference"
    config_type = AttributeConfig
    result_type = dict[str, AttributeResult]
    order = 20

    @override
    def get_cache_key(self, context: AuditContext, config: AttributeConfig) -> str:
        return ""

    @override
    def run_check(self, context: AuditContext, config: AttributeConfig) -> CheckOutput[dict[str, AttributeResult]]:
        from modelassay.checks.attribute.attack import run_attribute_inference

        columns = context.sensitive_columns
        return CheckOutput({column: run_attribute_inference(context, config, column) for column in columns})

    @override
    def get_metrics(self, result: dict[str, AttributeResult]) -> list[Metric]:
        metrics = []
        for column, column_result in result.items():
            metrics += [
                Metric(name=f"{column}.advantage", estimate=column_result.advantage, retraining_deviation=0.01),
                Metric(name=f"{column}.recovery", estimate=column_result.recovery, is_compared=False),
            ]
        return metrics

    @override
    def compare_outputs(
        self, output: CheckOutput[dict[str, AttributeResult]], baseline: CheckOutput[dict[str, AttributeResult]]
    ) -> list[ArmMetric]:
        from modelassay.checks.arm_metrics import ArmMetric, compare_unpaired
        from modelassay.experiments.comparison.decision import MetricSpec

        return [
            ArmMetric(
                f"attribute:{column}",
                MetricSpec(name=f"Attribute advantage on {column}", better="lower", unit="score"),
                compare_unpaired(result.advantage, baseline.result[column].advantage),
            )
            for column, result in output.result.items()
        ]

    @override
    def build_section(self, result: dict[str, AttributeResult], context: SectionContext) -> ReportSection:
        return build_attribute_section(result)
