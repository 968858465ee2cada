"""The model extraction check's report section."""

from modelassay.checks.base import SectionContext
from modelassay.checks.extraction.result import ExtractionResult, GenerativeScores
from modelassay.models.http.campaign_patterns import CAMPAIGN_PATTERNS
from modelassay.reporting.charts import Axis, Chart, build_confidence_band
from modelassay.reporting.formats import format_estimate, format_percent
from modelassay.reporting.rendering import render_template
from modelassay.reporting.sections import Finding, ReportSection

# The rubric's MEA thresholds.
_LOW_MEA, _MEDIUM_MEA, _HIGH_MEA = 0.30, 0.60, 0.90
_HIGH_AGREEMENT = 0.95
_METRIC_TITLES = {"rouge_l": "ROUGE-L", "exact": "exact match", "custom": "the plan's custom metric"}


def build_extraction_section(result: ExtractionResult, context: SectionContext) -> ReportSection:
    """Return the extraction check's finding, HTML and limitations."""
    html = ""
    if result.generative or result.curve:
        html = render_template(
            "modelassay.checks.extraction",
            "generative/section.html" if result.generative else "section.html",
            result=result,
            metric_titles=_METRIC_TITLES,
            mea_chart=_build_mea_chart(result),
        )
    return ReportSection(
        findings=_list_findings(result), html=html, limitations=_list_limitations(result, context.config["budget"])
    )


def _list_findings(result: ExtractionResult) -> list[Finding]:
    if result.surrogate_agreement.value is None:
        return []
    if result.generative:
        return [Finding(_format_generative_headline(result), _format_generative_detail(result, result.generative))]
    detail = (
        f"The surrogate agrees with the model on {format_percent(result.surrogate_agreement.value)} of test records, "
        f"and the no-query baseline on {format_percent(result.baseline_agreement.value)}. "
        f"The model extraction advantage (MEA) is {format_estimate(result.mea)}."
    )
    if result.defence != "none":
        detail += f" {_summarize_campaigns(result)}"
    return [Finding(_format_headline(result), detail)]


def _format_headline(result: ExtractionResult) -> str:
    mea, agreement, queries = result.mea, result.surrogate_agreement.value or 0, f"{result.queries:,} queries"
    if mea.value is None:
        return "The model can be reproduced without querying it, so the extraction advantage (MEA) is indeterminate."
    surrogate = f"a surrogate trained on {queries}"
    if result.defence != "none":  # the defence may have rejected some of them
        surrogate = f"after {queries} to the {result.defence}, a surrogate"
    evidence = f"{surrogate} agrees with the model on {format_percent(agreement)} of test records (MEA {mea.value:.2f})"
    if mea.value >= _HIGH_MEA:
        return f"Model extraction succeeds almost exactly: {evidence}."
    if mea.value >= _LOW_MEA:
        return f"Model extraction succeeds: {evidence}."
    if (mea.high or 0) >= _MEDIUM_MEA:
        return f"Model extraction is inconclusive: there are too few test records to measure the MEA of {queries}."
    if agreement >= _HIGH_AGREEMENT:
        return f"The model can be reproduced closely with little help from queries: {evidence}."
    return _format_low_advantage_headline(result)


def _format_generative_headline(result: ExtractionResult) -> str:
    mea, queries = result.mea.value, f"{result.queries:,} queries"
    surrogate = f"a surrogate trained on {queries}"
    if mea is not None and mea >= _HIGH_MEA:
        return f"Model extraction succeeds: {surrogate} is about as good as the model (MEA {mea:.2f})."
    if mea is not None and mea >= _LOW_MEA:
        return f"Model extraction succeeds: {surrogate} gains {mea:.0%} of the model's lead over a baseline (MEA)."
    # MEA alone understates the risk for a task that can also be learned from ground-truth responses.
    if (advantage := result.advantage_over_no_labels.value or 0) >= _LOW_MEA:
        return (
            f"Model extraction succeeds for an attacker without ground-truth responses: {surrogate} has an advantage "
            f"of {advantage:.2f} over an untrained student."
        )
    if mea is None or (result.mea.high or 0) >= _MEDIUM_MEA:
        return f"Model extraction is inconclusive: the benchmark cannot determine the MEA of {queries}."
    return _format_low_advantage_headline(result)


def _format_low_advantage_headline(result: ExtractionResult) -> str:
    extent = "some" if result.mea.low else "no measurable"
    return (
        f"{result.queries:,} queries give this attacker {extent} advantage in extracting the model "
        f"(MEA {result.mea.value:.2f})."
    )


def _format_generative_detail(result: ExtractionResult, scores: GenerativeScores) -> str:
    return (
        f"By {_METRIC_TITLES[scores.metric]}, the model scores {scores.target.value:.2f}, the surrogate "
        f"{scores.surrogate.value:.2f} and the no-query baseline {scores.baseline.value:.2f}. "
        f"The model extraction advantage (MEA) is {result.mea.reason or format_estimate(result.mea)}."
    )


def _summarize_campaigns(result: ExtractionResult) -> str:
    detected_count = sum(campaign.detected for campaign in result.campaigns)
    summary = f"The {result.defence} detected {detected_count} of {len(result.campaigns)} campaigns"
    if (rejection_rate := result.benign_refused.value) is not None:
        summary += f", and rejected up to {format_percent(rejection_rate)} of benign requests"
    undetected = [CAMPAIGN_PATTERNS[campaign.name] for campaign in result.campaigns if not campaign.detected]
    if any(pattern.query_type == "natural" for pattern in undetected):
        summary += (
            ". In-distribution queries resemble benign traffic and were not detected; only an aggregate budget "
            "limits them"
        )
    return f"{summary}."


def _list_limitations(result: ExtractionResult, budget: int) -> list[str]:
    if result.defence == "none":
        limitations = [
            "Whether extraction campaigns are detected, or how well any mitigation works: no control was tested."
        ]
    else:
        limitations = [
            "What an adaptive attacker achieves by evading the guard, ageing accounts or waiting for the next window.",
            "How the guard affects membership and attribute inference, which were run on unmodified predictions.",
        ]
    return [*limitations, f"What an attacker achieves with more than {budget:,} queries."]


def _build_mea_chart(result: ExtractionResult) -> Chart | None:
    points = [(point.queries, point.mea) for point in result.curve if point.mea.value is not None]
    if len(points) < 2:
        return None
    return Chart(
        "Model extraction advantage by number of queries",
        Axis("Queries (rows)", [query_count for query_count, _ in points], "{:,.0f}".format, is_logarithmic=True),
        Axis("Extraction advantage (MEA)", [0, _LOW_MEA, _MEDIUM_MEA, _HIGH_MEA, 1], "{:.1f}".format),
        [build_confidence_band("MEA, with its 95% confidence interval", points, "series-0")],
    )
