"""The result of a gate, as Python callers get it."""

from modelassay.gating.report.document import GateReport
from modelassay.gating.report.rendering import (
    render_gate_html,
    render_gate_junit,
    render_gate_markdown,
    render_gate_text,
)
from modelassay.reporting.renderable import RenderableReport


class GateResult(GateReport, RenderableReport):
    """The result of `modelassay.gate`. It is truthy if the gate passed, and the keys of report.json are attributes."""

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return render_gate_text(self)

    def to_html(self) -> str:
        """Return the report as one self-contained HTML page, with a chart of each metric's history."""
        return render_gate_html(self)

    def to_markdown(self) -> str:
        """Return the report as Markdown, for a pull request or a CI job summary."""
        return render_gate_markdown(self)

    def to_junit(self) -> str:
        """Return the report as JUnit XML, with one test case for each outcome."""
        return render_gate_junit(self)

    def _build_auxiliary_files(self) -> dict[str, str | bytes | None]:
        return {"report.md": self.to_markdown(), "junit.xml": self.to_junit()}
