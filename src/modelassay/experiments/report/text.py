"""Rendering a comparison report as Markdown, and as a summary for the terminal."""

from modelassay.core.errors import escape_control_characters
from modelassay.experiments.report import messages
from modelassay.experiments.report.document import ComparisonReport
from modelassay.experiments.report.tables import (
    TextTable,
    build_conditions_table,
    build_detail_tables,
    build_overview_table,
)
from modelassay.reporting.rendering import escape_markdown


def align_table(table: TextTable) -> list[str]:
    """Return the lines of `table` for a terminal, with left-aligned columns and escaped control characters."""
    rows = [
        [escape_control_characters(" ".join(cell.split())) for cell in row] for row in (table.headings, *table.rows)
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]


def render_comparison_text(report: ComparisonReport) -> str:
    """Return the recommendation, its evidence, the overview table and any warnings, for the terminal."""
    lines = [
        *messages.format_harm_alerts(report),
        messages.format_recommendation(report),
        *messages.list_reasons(report),
        "",
        *align_table(build_overview_table(report)),
    ]
    if warnings := messages.list_confounder_messages(report):
        lines += ["", *(f"Warning: {warning}" for warning in warnings)]
    return escape_control_characters("\n".join(lines))


def render_comparison_markdown(report: ComparisonReport) -> str:
    """Return the complete report as Markdown, with users' text escaped."""
    blocks = [
        f"# {escape_markdown(messages.format_headline(report))}",
        _render_list(messages.list_reasons(report)),
        _render_table(build_overview_table(report)),
        "## Results",
        escape_markdown(report.summary),
        *map(_render_table, build_detail_tables(report)),
        "## Confounders and errors",
        _render_list(messages.list_confounder_messages(report)) or "None was found.",
        "## Conditions",
        _render_table(build_conditions_table(report)),
        _render_list(messages.list_method_notes(report)),
        "## What this result does not show",
        _render_list(messages.list_limitations(report)),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _render_list(items: list[str]) -> str:
    return "\n".join(f"- {escape_markdown(item)}" for item in items)


def _render_table(table: TextTable) -> str:
    header, *rows = (f"| {' | '.join(map(escape_markdown, row))} |" for row in (table.headings, *table.rows))
    title_lines = [f"### {escape_markdown(table.title)}", ""] if table.title else []
    return "\n".join([*title_lines, header, "|---" * len(table.headings) + "|", *rows])
