"""A check's part of the audit report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from modelassay.stats.interval import IntervalEstimate


@dataclass(frozen=True)
class Finding:
    """One entry of the report's summary.

    Attributes:
        headline: The conclusion, in one plain sentence for the decision owner.
        detail: The evidence, with the metrics' standard names.
    """

    headline: str
    detail: str


@dataclass(frozen=True, kw_only=True)
class ReportSection:
    """What a check contributes to the HTML report and the terminal output. All text but `html` is escaped.

    A section with no `description`, `table` or `html` contributes only its findings and limitations.

    Attributes:
        findings: Entries of the summary.
        description: The section's opening paragraph.
        table: The rows of a two-column table, by their headings.
        html: Further content, inserted as it is. Build it with `modelassay.reporting.render_template`, which escapes.
        limitations: Entries of "What this result does not show".
    """

    findings: Sequence[Finding] = ()
    description: str = ""
    table: Mapping[str, IntervalEstimate | str] = field(default_factory=dict)
    html: str = ""
    limitations: Sequence[str] = ()

    @property
    def has_body(self) -> bool:
        """Whether the section gets a heading of its own in the HTML report."""
        return bool(self.description or self.table or self.html)
