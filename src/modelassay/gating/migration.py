"""Reading audit reports of method version 1, whose criteria have no identifiers."""

import hashlib

from modelassay.auditing.report.document import AuditReport
from modelassay.core.frozen import Diagnostic
from modelassay.rubric.criteria import Criterion

_IDS_BY_TEXT_PREFIX = {
    "At least two attack methodologies ran": "methodologies",
    "A reference-model attack ran": "reference_attack",
    "No self-check suggests": "self_checks",
    "Sensitive columns were tested": "sensitive_columns",
    "An extraction test ran": "extraction_test",
    "No shipped artifact holds": "recoverable_artifact",
    "An extraction-specific control": "extraction_control",
    "The budget is at least": "query_budget",
    "No shipped model is only": "obfuscated_artifact",
    "Multi-account and proxy-rotated": "campaigns_stopped",
    "Shipped artifacts are clean": "clean_artifacts",
}
"""The boolean criteria, by the text that version 1 stored. The prefixes must not follow the criteria's current text.

The gate compares the other criteria by their metrics.
"""


def get_criterion_id(criterion: Criterion) -> str:
    """Return the criterion's identifier; empty for a limit on a metric in a report of version 1."""
    if criterion.id:
        return criterion.id
    for prefix, criterion_id in _IDS_BY_TEXT_PREFIX.items():
        if criterion.text.startswith(prefix):
            return criterion_id
    return ""


def list_understating_diagnostics(report: AuditReport) -> list[Diagnostic]:
    """Return the failed diagnostics that may hide a leak.

    In version 1 that includes a distribution shift, which it reported but did not correct for.
    """
    is_version_1 = report.conditions.method_version == 1
    return [
        diagnostic
        for diagnostic in report.self_checks
        if diagnostic.understates or (is_version_1 and diagnostic.id == "shift" and not diagnostic.passed)
    ]


def compute_report_digest(report: AuditReport) -> str:
    """Return the digest that identifies `report` in a history. Fields added since version 1 must not change it."""
    content = report.model_dump_json(indent=2, exclude_unset=report.conditions.method_version == 1)
    return hashlib.sha256(content.encode()).hexdigest()
