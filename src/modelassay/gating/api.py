"""`modelassay.gate`."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError

from modelassay.auditing.history import GatedRun, append_run, compute_series_digests
from modelassay.auditing.report.document import AuditReport
from modelassay.core.config_loading import validate_config
from modelassay.core.errors import InputError
from modelassay.core.files import expand_user_path, require_file
from modelassay.core.limits import MAX_REPORT_BYTES, validate_size
from modelassay.gating.comparability import require_comparable_reports
from modelassay.gating.coverage import check_coverage, check_utility_metric
from modelassay.gating.findings import check_diagnostics, check_verdicts
from modelassay.gating.flags import iter_flags
from modelassay.gating.migration import compute_report_digest
from modelassay.gating.regressions import check_regressions
from modelassay.gating.report.document import RuleResult
from modelassay.gating.result import GateResult
from modelassay.gating.thresholds import Thresholds, check_thresholds, has_privacy_threshold

ReportSource = AuditReport | str | Path


def gate(
    report: ReportSource,
    against: ReportSource | None = None,
    *,
    min_score: float | None = None,
    min_inference: float | None = None,
    min_extraction: float | None = None,
    at_most: Mapping[str, float] | None = None,
    at_least: Mapping[str, float] | None = None,
    history: str | Path | None = None,
) -> GateResult:
    """Decide whether an audited model may be released.

    A metric that a threshold or the baseline names, and that `report` lacks, fails the gate.

    Args:
        report: The result of an audit, its report.json, or the directory that contains that file.
        against: A baseline report with the same attack settings, in any of those forms. No metric may be significantly
            worse than in the baseline.
        min_score: The minimum Pr-2 score.
        min_inference: The minimum inference level.
        min_extraction: The minimum extraction level.
        at_most: Upper limits by metric, such as `{"membership.auc": 0.65}`. The whole 95% confidence interval must be
            within the limit.
        at_least: Lower limits by metric, such as `{"utility.score": 0.85}`, which apply in the same way.
        history: A JSON Lines file to append this run to. It is created if necessary.

    Returns:
        The outcome of each rule. The result is truthy if all of them passed.

    Raises:
        InputError: A report cannot be read, the two reports are not comparable, a threshold is invalid, or there is
            nothing to test.
    """
    thresholds = validate_config(
        Thresholds,
        {
            "min_score": min_score,
            "min_inference": min_inference,
            "min_extraction": min_extraction,
            "at_most": at_most or {},
            "at_least": at_least or {},
        },
    )
    current = _load_report(report)
    baseline = None if against is None else _load_report(against)
    if history and baseline and baseline.to_json() == current.to_json():
        raise InputError(
            f"A report that is gated against itself cannot fail, so it cannot be added to the history {history}. "
            "Use another baseline, or omit --history."
        )
    rule_results = _apply_rules(current, baseline, thresholds)
    run = _build_gated_run(
        current,
        passed=all(result.passed for result in rule_results),
        could_fail=baseline is not None or has_privacy_threshold(current, thresholds),
    )
    return GateResult(
        passed=run.passed,
        model=run.model,
        score=run.score,
        outcomes=rule_results,
        flags=list(iter_flags(current, baseline)),
        history=append_run(expand_user_path(history), run) if history else [],
    )


def _load_report(source: ReportSource) -> AuditReport:
    if isinstance(source, AuditReport):
        return source
    path = expand_user_path(source)
    file = require_file(path / "report.json" if path.is_dir() else path)
    hint = "Pass the report.json that modelassay audit wrote."
    try:
        validate_size(file, file.stat().st_size, MAX_REPORT_BYTES, hint)
        return AuditReport.from_json(file.read_text("utf-8-sig"))
    except ValidationError, UnicodeDecodeError, OSError:
        raise InputError(f"{file} is not a complete audit report in UTF-8. {hint}") from None


def _apply_rules(report: AuditReport, baseline: AuditReport | None, thresholds: Thresholds) -> list[RuleResult]:
    results = [*check_thresholds(report, thresholds), *check_verdicts(report, baseline)]
    if baseline:
        require_comparable_reports(report, baseline)
        results += check_coverage(report, baseline)
        results += check_regressions(report, baseline)
        if "utility.score" in thresholds.at_least:
            results += check_utility_metric(report, baseline)
    if not results:
        raise InputError("There is nothing to gate on. Pass --against, a level such as --min-score, --max or --min.")
    # An underestimated metric would pass any --max, so then the baseline excuses no failed diagnostic.
    return [*results, *check_diagnostics(report, None if thresholds.at_most else baseline)]


def _build_gated_run(report: AuditReport, *, passed: bool, could_fail: bool) -> GatedRun:
    metadata = report.conditions
    return GatedRun(
        date=metadata.date,
        audit=compute_report_digest(report),
        series=compute_series_digests(metadata),
        model=metadata.model.file or metadata.model.description,
        answers_digest=metadata.model.answers_digest,
        score=report.rubric.score,
        passed=passed,
        could_fail=could_fail,
        figures={
            name: metric.estimate
            for name, metric in report.get_metrics().items()
            if metric.is_compared and metric.estimate.n
        },
    )
