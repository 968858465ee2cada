"""The model extraction check. The attack is imported only when it runs."""

from typing import TYPE_CHECKING, override

from modelassay.checks.base import Check, CheckOutput, Metric, SectionContext
from modelassay.checks.extraction.config import ExtractionConfig
from modelassay.checks.extraction.result import ExtractionResult
from modelassay.checks.extraction.section import build_extraction_section
from modelassay.models.capabilities import RelatedModels
from modelassay.reporting.sections import ReportSection

if TYPE_CHECKING:
    from modelassay.checks.arm_metrics import ArmMetric
    from modelassay.checks.context import AuditContext

_BEST_LEARNER_FIT_COUNT = 8
"""About how many times the best learner is fitted on a budget of queries. A large network's recipe usually is best."""


class ExtractionCheck(Check[ExtractionConfig, ExtractionResult]):
    """Tests how well an attacker can train a surrogate model on the target's outputs, within the query budget."""

    name = "extraction"
    title = "Model extraction"
    config_type = ExtractionConfig
    result_type = ExtractionResult
    order = 50
    reads_audited_records = False

    @override
    def get_skip_reason(self, context: AuditContext, config: ExtractionConfig) -> str | None:
        if context.target.is_predictor or context.target.require_capability(RelatedModels).students:
            return None
        return (
            "Extraction needs a model for the attacker to start from. Name a public one, such as the base of yours, "
            "in language.students."
        )

    @override
    def validate_inputs(self, context: AuditContext, config: ExtractionConfig) -> None:
        if not context.target.is_predictor:
            from modelassay.checks.extraction.runner import get_generation_task

            get_generation_task(context)

    @override
    def get_cache_key(self, context: AuditContext, config: ExtractionConfig) -> str | None:
        return context.query_defence.digest

    @override
    def count_fits(self, context: AuditContext, config: ExtractionConfig) -> float:
        if not context.target.is_predictor:
            return 0
        surrogate_count = _BEST_LEARNER_FIT_COUNT if context.target.is_costly_to_train else 1
        return surrogate_count * config.budget / len(context.splits.members.records)

    @override
    def run_check(self, context: AuditContext, config: ExtractionConfig) -> CheckOutput[ExtractionResult]:
        from modelassay.checks.extraction.runner import run_extraction

        return run_extraction(context, config)

    @override
    def get_metrics(self, result: ExtractionResult) -> list[Metric]:
        return [
            Metric(name="mea", estimate=result.mea, retraining_deviation=0.03),
            Metric(name="surrogate_agreement", estimate=result.surrogate_agreement, is_compared=False),
        ]

    @override
    def compare_outputs(
        self, output: CheckOutput[ExtractionResult], baseline: CheckOutput[ExtractionResult]
    ) -> list[ArmMetric]:
        from modelassay.checks.extraction.arm_comparison import compare_extraction

        return compare_extraction(output, baseline)

    @override
    def build_section(self, result: ExtractionResult, context: SectionContext) -> ReportSection:
        return build_extraction_section(result, context)
