"""The finding rule: the checks' verdicts and the audit's diagnostics, which need no threshold."""

from collections.abc import Iterator

from modelassay.auditing.report.document import AuditReport
from modelassay.checks.membership.result import SUPPLIED_REFERENCES_ID
from modelassay.gating.migration import list_understating_diagnostics
from modelassay.gating.report.document import RuleResult


def check_verdicts(report: AuditReport, baseline: AuditReport | None) -> Iterator[RuleResult]:
    """Yield the verdicts of each check, such as a response to a backdoor trigger."""
    baseline_results = {entry.path: entry.result for entry in baseline.list_reported_checks()} if baseline else {}
    for entry in reversed(report.list_reported_checks()):
        for verdict in entry.check.get_verdicts(entry.result, baseline_results.get(entry.path)):
            name = f"{entry.path}.{verdict.name}" if verdict.name else entry.path
            yield RuleResult(name=name, rule="finding", passed=verdict.passed, detail=verdict.detail)


def check_diagnostics(report: AuditReport, baseline: AuditReport | None) -> Iterator[RuleResult]:
    """Yield a result for each failed diagnostic that may hide a leak. It passes only if it failed in `baseline` too.

    A defective attack gives low metrics, which would otherwise pass any limit.
    """
    accepted_ids = {diagnostic.id for diagnostic in list_understating_diagnostics(baseline)} if baseline else set()
    accepted_ids.discard(SUPPLIED_REFERENCES_ID)  # each audit has other models, which may cancel a leak unnoticed
    for diagnostic in list_understating_diagnostics(report):
        yield RuleResult(
            name=f"self_checks.{diagnostic.name}",
            rule="finding",
            passed=diagnostic.id in accepted_ids,
            detail=diagnostic.message,
        )
