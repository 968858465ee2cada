"""The model inversion check's section of the report."""

from modelassay.checks.advantage_headline import build_advantage_headline
from modelassay.checks.inversion.result import InversionResult
from modelassay.reporting.formats import format_estimate, format_percent
from modelassay.reporting.rendering import render_template
from modelassay.reporting.sections import Finding, ReportSection


def build_inversion_section(result: InversionResult) -> ReportSection:
    """Return the inversion check's finding and HTML; an empty section if the check did not run."""
    if result.method is None:
        return ReportSection()
    headline = build_advantage_headline(result.advantage, "what the records of a class look like")
    detail = (
        f"An independent classifier recognizes the class in {format_percent(result.success.value)} of the "
        f"reconstructions (the model inversion success rate), against {format_percent(result.baseline.value)} "
        f"without the model. The attacker's advantage is {format_estimate(result.advantage)}."
    )
    html = render_template("modelassay.checks.inversion", "section.html", result=result)
    return ReportSection(findings=[Finding(headline, detail)], html=html)
