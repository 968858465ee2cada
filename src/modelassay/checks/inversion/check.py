"""The model inversion check. The attack is imported only when it runs."""

from typing import TYPE_CHECKING, override

from modelassay.checks.base import Check, CheckOutput, Metric, SectionContext
from modelassay.checks.inversion.config import InversionConfig
from modelassay.checks.inversion.result import IMAGE_FILE, TABLE_FILE, InversionResult
from modelassay.checks.inversion.section import build_inversion_section
from modelassay.reporting.sections import ReportSection

if TYPE_CHECKING:
    from modelassay.checks.context import AuditContext


class InversionCheck(Check[InversionConfig, InversionResult]):
    """Tests whether an attacker can reconstruct a typical record of each class."""

    name = "inversion"
    title = "Model inversion"
    config_type = InversionConfig
    result_type = InversionResult
    order = 30
    private_file_names = (IMAGE_FILE, TABLE_FILE)

    @override
    def run_check(self, context: AuditContext, config: InversionConfig) -> CheckOutput[InversionResult]:
        from modelassay.checks.inversion.attack import run_model_inversion

        return run_model_inversion(context, config)

    @override
    def get_metrics(self, result: InversionResult) -> list[Metric]:
        return [Metric(name="advantage", estimate=result.advantage, retraining_deviation=0.03)]

    @override
    def build_section(self, result: InversionResult, context: SectionContext) -> ReportSection:
        return build_inversion_section(result)
