"""The property inference check's section of the report."""

from modelassay.checks.advantage_headline import build_advantage_headline
from modelassay.checks.property.result import PropertyResult
from modelassay.reporting.formats import format_estimate, format_percent
from modelassay.reporting.rendering import render_template
from modelassay.reporting.sections import Finding, ReportSection


def build_property_section(result: PropertyResult) -> ReportSection:
    """Return the property check's finding and HTML; an empty section if the check did not run."""
    if result.column is None:
        return ReportSection()
    headline = build_advantage_headline(result.advantage, f"how much of its data has {result.column} = {result.group}")
    detail = (
        "Property inference tells whether that group was the majority of a training set with an accuracy of "
        f"{format_percent(result.accuracy.value)}, against 50% for random guessing. The attacker's advantage is "
        f"{format_estimate(result.advantage)}."
    )
    html = render_template("modelassay.checks.property", "section.html", result=result)
    return ReportSection(findings=[Finding(headline, detail)], html=html)
