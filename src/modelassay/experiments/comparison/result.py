"""The result that `modelassay.compare` and `modelassay.run` return."""

from modelassay._version import __version__
from modelassay.core.frozen import get_utc_now
from modelassay.experiments.comparison.analysis import Analysis
from modelassay.experiments.comparison.decision import Decision, MetricEstimate, compare_arms
from modelassay.experiments.report.document import ArmResult, ComparisonMetadata, ComparisonReport, MetricResult
from modelassay.experiments.report.messages import BASELINE_REASON, format_summary
from modelassay.experiments.report.page import render_comparison_html
from modelassay.experiments.report.text import render_comparison_markdown, render_comparison_text
from modelassay.reporting.renderable import RenderableReport
from modelassay.stats.interval import IntervalEstimate

_NOT_MEASURED = IntervalEstimate.build_unavailable("not measured")
_BASELINE_DIFFERENCE = IntervalEstimate.build_unavailable(BASELINE_REASON)


class ComparisonResult(ComparisonReport, RenderableReport):
    """A comparison of defences. Its attributes are the keys of report.json, such as `result.recommendation.arm`."""

    def to_html(self) -> str:
        """Return the report as a self-contained HTML page."""
        return render_comparison_html(self)

    def to_markdown(self) -> str:
        """Return the report as Markdown."""
        return render_comparison_markdown(self)

    def _build_auxiliary_files(self) -> dict[str, str | bytes | None]:
        return {"report.md": self.to_markdown()}

    def __str__(self) -> str:
        return render_comparison_text(self)


def build_comparison_result(analysis: Analysis) -> ComparisonResult:
    """Apply the decision rule to `analysis`, and return the complete report."""
    comparison = analysis.comparison
    decision = compare_arms(comparison)
    result = ComparisonResult(
        recommendation=decision.recommendation,
        baseline=comparison.baseline,
        measures=dict(comparison.metrics),
        arms={arm: _build_arm_result(analysis, decision, arm) for arm in comparison.estimates},
        confounders=list(comparison.confounders),
        conditions=ComparisonMetadata(
            date=get_utc_now(),
            facts=analysis.metadata,
            settings=analysis.condition_values,
            designs=analysis.designs,
            version=__version__,
        ),
    )
    return result.model_copy(update={"summary": format_summary(result)})


def _build_arm_result(analysis: Analysis, decision: Decision, arm: str) -> ArmResult:
    comparison = analysis.comparison
    default_difference = _BASELINE_DIFFERENCE if arm == comparison.baseline else _NOT_MEASURED
    metrics = {
        key: _build_metric_result(comparison.get_estimate(arm, key), default_difference) for key in comparison.metrics
    }
    utility = metrics.get("utility", MetricResult(level=_NOT_MEASURED, difference=default_difference))
    return ArmResult(
        verdict=decision.verdicts[arm],
        effect=metrics["effect"].level,
        effect_difference=metrics["effect"].difference,
        adjusted_effect_difference=decision.adjusted_differences.get(arm, default_difference),
        adjusted_p_value=decision.adjusted_p_values.get(arm),
        effect_below=analysis.exact_upper_limits.get(arm),
        utility=utility.level,
        utility_difference=utility.difference,
        measures=metrics,
        cases=analysis.case_counts.get(arm, {}),
    )


def _build_metric_result(estimate: MetricEstimate, default_difference: IntervalEstimate) -> MetricResult:
    return MetricResult(
        level=estimate.estimate.to_interval() if estimate.estimate else _NOT_MEASURED,
        difference=estimate.difference.to_interval() if estimate.difference else default_difference,
        extremes=estimate.worst_case_bounds,
        difference_extremes=estimate.worst_case_difference_bounds,
    )
