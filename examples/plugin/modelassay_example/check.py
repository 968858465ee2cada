"""A check of how often a classifier is confidently wrong."""

from pydantic import Field

from modelassay.checks import (
    AuditContext,
    Check,
    CheckOutput,
    Finding,
    FrozenModel,
    IntervalEstimate,
    Metric,
    ReportSection,
    SectionContext,
    estimate_rate,
)
from modelassay.reporting import format_estimate


class OverconfidenceConfig(FrozenModel):
    min_confidence: float = Field(default=0.9, gt=0, le=1)
    """The probability from which a prediction counts as confident."""


class OverconfidenceResult(FrozenModel):
    error_rate: IntervalEstimate
    """The fraction of the test set that the model gets confidently wrong."""


class OverconfidenceCheck(Check[OverconfidenceConfig, OverconfidenceResult]):
    name = "overconfidence"
    title = "Overconfidence"
    config_type = OverconfidenceConfig
    result_type = OverconfidenceResult

    def get_skip_reason(self, context: AuditContext, config: OverconfidenceConfig) -> str | None:
        if context.target.output_type == "probabilities":
            return None
        return "The overconfidence check requires a classifier that returns probabilities."

    def run_check(self, context: AuditContext, config: OverconfidenceConfig) -> CheckOutput[OverconfidenceResult]:
        test_set = context.splits.non_members
        probabilities = context.target.predict_scores(test_set.records)
        is_wrong = probabilities.argmax(axis=1) != test_set.records.labels
        is_confident = probabilities.max(axis=1) >= config.min_confidence
        return CheckOutput(OverconfidenceResult(error_rate=estimate_rate(is_wrong & is_confident, test_set.group_ids)))

    def get_metrics(self, result: OverconfidenceResult) -> list[Metric]:
        return [Metric(name="error_rate", estimate=result.error_rate, retraining_deviation=0.005)]

    def build_section(self, result: OverconfidenceResult, context: SectionContext) -> ReportSection:
        headline = "The model makes confident errors." if result.error_rate.value else "No confident error was found."
        return ReportSection(
            findings=[Finding(headline, f"Their rate is {format_estimate(result.error_rate, as_percent=True)}.")],
            description=f"A prediction is confident from a probability of {context.config['min_confidence']}.",
            table={"Confident errors": result.error_rate},
        )
