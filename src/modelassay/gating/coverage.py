"""The coverage rule: whatever should have been tested, and was not, fails the gate."""

from collections.abc import Iterator

from modelassay.auditing.report.document import AuditReport
from modelassay.gating.report.document import RuleResult


def build_coverage_failure(
    name: str, *, required_by: str = "The baseline has it", reason: str | None = None
) -> RuleResult:
    """Return the failure for something that the report lacks.

    Args:
        name: The dotted path of the missing check or metric.
        required_by: A clause that says why it is expected.
        reason: The report's reason why it is unavailable.
    """
    detail = f"{required_by}, but this report lacks it ({reason or 'not tested'})."
    return RuleResult(name=name, rule="coverage", passed=False, detail=detail)


def check_coverage(report: AuditReport, baseline: AuditReport) -> Iterator[RuleResult]:
    """Yield a failure for each check, sensitive column or trigger that only `baseline` has, and for a smaller scan."""
    check_names = report.conditions.checks
    missing_names = [name for name in baseline.conditions.checks if name not in check_names]
    if "membership" in check_names and report.membership.attacks:
        columns = sorted(baseline.membership.by_group.keys() - report.membership.by_group.keys())
        missing_names += [f"membership.by_group.{column}" for column in columns]
    if "poisoning" in check_names:
        trigger_names = sorted(baseline.poisoning.triggers.keys() - report.poisoning.triggers.keys())
        missing_names += [f"poisoning.triggers.{name}" for name in trigger_names]
        if baseline.poisoning.backdoor and not report.poisoning.backdoor:
            missing_names.append("poisoning.backdoor")
    yield from map(build_coverage_failure, missing_names)
    if 0 < len(report.conditions.artifacts) < len(baseline.conditions.artifacts):
        unscanned_names = sorted(set(baseline.conditions.artifacts) - set(report.conditions.artifacts))
        yield build_coverage_failure("artifacts", required_by=f"The baseline scanned {', '.join(unscanned_names)}")


def check_utility_metric(report: AuditReport, baseline: AuditReport) -> Iterator[RuleResult]:
    """Yield a failure if the utility metric changed, since a threshold that was set for one does not suit another."""
    if baseline.utility.metric not in (None, report.utility.metric):
        yield build_coverage_failure(
            "utility.metric",
            required_by=f"The threshold on utility.score last applied to {baseline.utility.metric}",
            reason="set the same metric in the plan",
        )
