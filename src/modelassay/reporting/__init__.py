"""Report sections, charts and the HTML and Markdown renderers."""

from modelassay.reporting.formats import format_estimate
from modelassay.reporting.rendering import render_template
from modelassay.reporting.sections import Finding, ReportSection

__all__ = ["Finding", "ReportSection", "format_estimate", "render_template"]
