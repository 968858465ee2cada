"""The property inference check. The attack is imported only when it runs."""

from typing import TYPE_CHECKING, override

from modelassay.checks.base import Check, CheckOutput, Metric, SectionContext
from modelassay.checks.property.config import PropertyConfig
from modelassay.checks.property.result import PropertyResult
from modelassay.checks.property.section import build_property_section
from modelassay.reporting.sections import ReportSection

if TYPE_CHECKING:
    from modelassay.checks.context import AuditContext


class PropertyCheck(Check[PropertyConfig, PropertyResult]):
    """Tests whether the model reveals which fraction of its training set belongs to a group."""

    name = "property"
    title = "Property inference"
    config_type = PropertyConfig
    result_type = PropertyResult
    order = 40

    @override
    def count_fits(self, context: AuditContext, config: PropertyConfig) -> float:
        return config.references

    @override
    def run_check(self, context: AuditContext, config: PropertyConfig) -> CheckOutput[PropertyResult]:
        from modelassay.checks.property.attack import run_property_inference

        return CheckOutput(run_property_inference(context, config))

    @override
    def get_metrics(self, result: PropertyResult) -> list[Metric]:
        return [Metric(name="advantage", estimate=result.advantage, retraining_deviation=0.03)]

    @override
    def build_section(self, result: PropertyResult, context: SectionContext) -> ReportSection:
        return build_property_section(result)
