"""Rendering the audit report as an HTML page and as terminal text."""

from modelassay.auditing.report import defence_summary, summary
from modelassay.auditing.report.document import AuditReport
from modelassay.checks.membership.section import ATTACK_NAMES
from modelassay.checks.registry import load_check
from modelassay.core.errors import escape_control_characters
from modelassay.experiments.report.messages import format_headline, list_confounder_messages, list_reasons
from modelassay.experiments.report.page import build_trade_off_chart
from modelassay.experiments.report.text import align_table
from modelassay.reporting.rendering import render_template


def render_audit_html(report: AuditReport) -> str:
    """Return `report` as one self-contained HTML page."""
    sections = summary.build_sections(report)
    return render_template(
        "modelassay.auditing.report",
        "templates/audit.html",
        **dict(report),
        report=report,
        sections=sections,
        titles={name: load_check(name).title for name in sections},
        summary=summary,
        defence_summary=defence_summary,
        format_headline=format_headline,
        list_reasons=list_reasons,
        list_confounder_messages=list_confounder_messages,
        trade_off_chart=report.defences and build_trade_off_chart(report.defences.comparison),
        attack_names=ATTACK_NAMES,
    )


def render_audit_text(report: AuditReport) -> str:
    """Return the report's summary for a terminal."""
    rubric, score = report.rubric, summary.get_headline_score(report.rubric)
    levels = ", ".join(
        f"{dimension} {summary.describe_dimension(rubric, dimension)}" for dimension in rubric.dimensions
    )
    lines = [f"{score.name} {score.value:.2f} of 1.00: {levels}", summary.describe_verdict(rubric), ""]
    for section in summary.build_sections(report).values():
        for finding in section.findings:
            lines += [finding.headline, f"  {finding.detail}"]
    if utility := summary.describe_utility(report):
        lines.append(utility)
    if declarations := summary.list_declarations(report):
        lines += ["", "Declared in the plan, not measured:", *(f"  - {statement}" for statement in declarations)]
    if report.defences:
        lines += ["", *align_table(defence_summary.build_overview_table(report.defences))]
    for advice in defence_summary.list_defence_advice(report):
        lines += ["", advice.heading, *(f"  {sentence}" for sentence in advice.sentences)]
    for advice in summary.list_next_steps(rubric):
        lines += ["", f"{advice.heading}:", *(f"  - {step}" for step in advice.sentences)]
    if warnings := summary.list_warnings(report):
        lines += ["", *(f"Warning: {warning}" for warning in warnings)]
    return escape_control_characters("\n".join(lines))
