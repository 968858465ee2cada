"""The attribute inference check's section of the report."""

from collections.abc import Mapping

from modelassay.checks.attribute.result import AttributeResult
from modelassay.reporting.formats import format_estimate, format_percent
from modelassay.reporting.rendering import render_template
from modelassay.reporting.sections import Finding, ReportSection
from modelassay.stats.interval import IntervalEstimate

_MATERIAL_ADVANTAGE = 0.10


def build_attribute_section(results: Mapping[str, AttributeResult]) -> ReportSection:
    """Return a table for each sensitive column in `results`, and a finding for the worst of them."""
    html = render_template("modelassay.checks.attribute", "section.html", results=results)
    tested_columns = [column for column, result in results.items() if result.recovery.value is not None]
    if not tested_columns:
        return ReportSection(html=html)
    column = max(tested_columns, key=lambda name: _rank_advantage(results[name].advantage))
    return ReportSection(findings=[_build_finding(column, results[column])], html=html)


def _rank_advantage(advantage: IntervalEstimate) -> tuple[bool, bool, float]:
    """A significant advantage is the worst, then an inconclusive one, so that a safe column hides neither."""
    return _is_significant(advantage), _may_be_material(advantage), advantage.value or 0


def _is_significant(advantage: IntervalEstimate) -> bool:
    return (advantage.low or 0) > 0


def _may_be_material(advantage: IntervalEstimate) -> bool:
    return advantage.value is None or (advantage.high or 0) >= _MATERIAL_ADVANTAGE


def _build_finding(column: str, result: AttributeResult) -> Finding:
    advantage = result.advantage
    if _is_significant(advantage):
        headline = f"The model helps an attacker work out {column}."
    elif _may_be_material(advantage):
        headline = f"It cannot be told whether the model helps an attacker work out {column}."
    else:
        headline = "The model gives no measurable help in working out the sensitive values."
    detail = (
        f"Attribute inference predicts {column} correctly for {format_percent(result.recovery.value)} of the training "
        f"records, against {format_percent(result.baseline.value)} by imputation without the model. The attacker's "
        f"advantage is {format_estimate(advantage)}."
    )
    return Finding(headline, detail)
