"""A scan's JSON report, and the result object that renders and saves it."""

from datetime import datetime
from typing import Literal

from modelassay.core.errors import escape_control_characters
from modelassay.core.frozen import JsonReport
from modelassay.reporting.renderable import RenderableReport
from modelassay.reporting.rendering import render_template
from modelassay.scanner.findings import ScanOutput, ScanVerdict
from modelassay.scanner.report import messages
from modelassay.scanner.report.sarif import render_sarif


class ScanReport(ScanOutput, JsonReport):
    """The result of `modelassay scan`. Offsets and sizes are in bytes."""

    schema_version: Literal[1] = 1
    """The version of this JSON format."""
    kind: Literal["scan"] = "scan"
    """The report type."""
    verdict: ScanVerdict
    """`found` if a recoverable or suspected model is not allowed; otherwise `incomplete` if `not_inspected` has an
    entry; otherwise `clean`."""
    paths: list[str]
    """The files and directories that were passed to the scan."""
    unused_allowances: list[str]
    """The digests in the allowlist that match no finding."""
    date: datetime
    """When the scan finished, in UTC."""
    version: str
    """The version of modelassay."""


class ScanResult(ScanReport, RenderableReport):
    """The return value of `modelassay.scan`. The keys of report.json are attributes: `result.findings[0].format`."""

    def to_html(self) -> str:
        """Return the report as a self-contained HTML page."""
        return render_template(
            "modelassay.scanner.report",
            "scan.html",
            report=self,
            messages=messages,
            escape_control_characters=escape_control_characters,
        )

    def to_sarif(self) -> str:
        """Return the report as SARIF 2.1.0, for GitHub code scanning."""
        return render_sarif(self)

    def _build_auxiliary_files(self) -> dict[str, str | bytes | None]:
        return {"report.sarif": self.to_sarif() + "\n"}

    def __str__(self) -> str:
        return messages.format_terminal_summary(self)
