"""The gate's warnings, which a reviewer should read but which do not fail the gate."""

from collections.abc import Iterator

from modelassay.auditing.report.document import AuditReport
from modelassay.auditing.report.summary import describe_level_status
from modelassay.gating.comparability import describe_differences
from modelassay.reporting.formats import format_estimate

_FLAGGED_DIAGNOSTIC_IDS = ("shift", "holdout", "shared_persons", "stores_training_rows")


def iter_flags(report: AuditReport, baseline: AuditReport | None) -> Iterator[str]:
    """Yield the warnings about `report`, and about its differences from `baseline`."""
    if (worst := report.membership.worst_slice) and worst.exposure != "not found":
        yield f"Membership is most exposed in {worst.name}: AUC {format_estimate(worst.auc)} ({worst.exposure})."
    for diagnostic in report.self_checks:
        if not diagnostic.passed and diagnostic.id in _FLAGGED_DIAGNOSTIC_IDS:
            yield diagnostic.message
    if baseline:
        yield from _describe_level_changes(report, baseline)
        yield from describe_differences(report, baseline)
        yield from _describe_metadata_changes(report, baseline)
        yield from _describe_newly_allowed_models(report, baseline)


def _describe_level_changes(report: AuditReport, baseline: AuditReport) -> Iterator[str]:
    for dimension, current in report.rubric.dimensions.items():
        previous = baseline.rubric.dimensions[dimension]
        if current.level != previous.level:
            change = f"from {describe_level_status(previous)} to {describe_level_status(current)}"
            yield f"The {dimension} level went {change}."


def _describe_metadata_changes(report: AuditReport, baseline: AuditReport) -> Iterator[str]:
    current, previous = report.conditions, baseline.conditions
    trigger_note = "" if report.poisoning.triggers else " No trigger was tested."
    for source in current.data_sources:
        if source not in previous.data_sources:
            yield f"The training data has a new source, {source}, which could have introduced a backdoor.{trigger_note}"
    if current.date < previous.date:
        yield "The report is older than the baseline. Check that the two are not swapped."
    version, baseline_version = current.versions["modelassay"], previous.versions["modelassay"]
    if version != baseline_version:
        yield f"The baseline is from modelassay {baseline_version}, the report from {version}: attacks may differ."


def _describe_newly_allowed_models(report: AuditReport, baseline: AuditReport) -> Iterator[str]:
    if report.artifacts is None:
        return
    baseline_findings = baseline.artifacts.findings if baseline.artifacts else ()
    allowed_digests = {finding.digest for finding in baseline_findings if finding.allowed_because}
    for finding in report.artifacts.findings:
        if finding.allowed_because and finding.digest not in allowed_digests:
            yield f"A shipped model is newly allowed, {finding.path}: {finding.allowed_because}"
