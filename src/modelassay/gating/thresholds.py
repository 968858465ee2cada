"""The threshold rule: absolute limits on the Pr-2 score, its two levels and any metric."""

from collections.abc import Iterator, Mapping

from pydantic import TypeAdapter, field_validator

from modelassay.auditing.report.document import AuditReport
from modelassay.auditing.report.summary import describe_level_status
from modelassay.core.errors import InputError, suggest_name
from modelassay.core.fields import Fraction
from modelassay.core.frozen import FrozenModel
from modelassay.gating.coverage import build_coverage_failure
from modelassay.gating.report.document import RuleResult
from modelassay.reporting.formats import format_estimate
from modelassay.rubric.criteria import round_for_comparison
from modelassay.stats.interval import NOT_TESTED

_FRACTIONS = TypeAdapter(dict[str, Fraction])
_TRIVIAL_UPPER_LIMIT = 0.9
"""An upper limit this high would pass a model that clearly leaks."""
_EXTERNAL_METRIC_PREFIX = "checks."
_NON_PRIVACY_METRIC_PREFIXES = ("poisoning.", "evasion.", _EXTERNAL_METRIC_PREFIX)
_USER_NAMED_METRIC_SUFFIXES = {"attribute.": (".advantage", ".recovery"), "poisoning.triggers.": (".attack_success",)}
"""The suffixes, by prefix, of the metric paths that contain the name of a column or a trigger."""


class Thresholds(FrozenModel):
    """The validated limits of one gate run. Each field is the argument of `modelassay.gate` with that name."""

    min_score: Fraction | None
    """The minimum Pr-2 score."""
    min_inference: Fraction | None
    """The minimum inference level."""
    min_extraction: Fraction | None
    """The minimum extraction level."""
    at_most: dict[str, float]
    """Upper limits, by the metric's dotted path."""
    at_least: dict[str, float]
    """Lower limits, by the metric's dotted path."""

    @field_validator("at_most", "at_least")
    @classmethod
    def _validate_limits(cls, limits: dict[str, float]) -> dict[str, float]:
        """Every built-in metric is a fraction; another package's may have any scale."""
        _FRACTIONS.validate_python(
            {name: limits[name] for name in limits if not name.startswith(_EXTERNAL_METRIC_PREFIX)}
        )
        return limits


def check_thresholds(report: AuditReport, thresholds: Thresholds) -> Iterator[RuleResult]:
    """Yield the result of each threshold.

    Raises:
        InputError: A limit names an unknown metric, or bounds it in the wrong direction.
    """
    if thresholds.min_score is not None:
        yield _check_min_score(report, thresholds.min_score)
    if thresholds.min_inference is not None:
        yield _check_min_level(report, "inference", thresholds.min_inference)
    if thresholds.min_extraction is not None:
        yield _check_min_level(report, "extraction", thresholds.min_extraction)
    yield from _check_metric_limits(report, thresholds.at_most, is_upper_limit=True)
    yield from _check_metric_limits(report, thresholds.at_least, is_upper_limit=False)


def has_privacy_threshold(report: AuditReport, thresholds: Thresholds) -> bool:
    """Return whether a threshold would stop a model that clearly leaks, unlike a level of 0 or an AUC of at most 1."""
    has_min_extraction = thresholds.min_extraction and report.rubric.extraction.level is not None
    has_upper_limit = any(
        limit < _TRIVIAL_UPPER_LIMIT and not name.startswith(_NON_PRIVACY_METRIC_PREFIXES)
        for name, limit in thresholds.at_most.items()
    )
    return bool(thresholds.min_score or thresholds.min_inference or has_min_extraction or has_upper_limit)


def _check_min_score(report: AuditReport, min_score: float) -> RuleResult:
    rubric = report.rubric
    levels = ", ".join(f"{dimension} {describe_level_status(level)}" for dimension, level in rubric.dimensions.items())
    may_be_lower = any(level.may_be_lower for level in rubric.dimensions.values())
    is_inconclusive = rubric.incomplete or (min_score > 0 and may_be_lower)
    return RuleResult(
        name="rubric.score",
        rule="threshold",
        passed=round_for_comparison(rubric.score) >= min_score and not is_inconclusive,
        detail=f"The score is {rubric.score:.2f} ({levels}); it must be at least {min_score:.2f}.",
    )


def _check_min_level(report: AuditReport, dimension: str, min_level: float) -> RuleResult:
    """A dimension that the plan declares not applicable passes, as it does in the score."""
    level = report.rubric.dimensions[dimension]
    is_inconclusive = level.status == "incomplete" or (min_level > 0 and level.may_be_lower)
    return RuleResult(
        name=f"rubric.{dimension}.level",
        rule="threshold",
        passed=level.effective_level is None
        or (round_for_comparison(level.effective_level) >= min_level and not is_inconclusive),
        detail=f"The level is {describe_level_status(level)}; it must be at least {min_level:.2f}.",
    )


def _check_metric_limits(
    report: AuditReport, limits: Mapping[str, float], *, is_upper_limit: bool
) -> Iterator[RuleResult]:
    """The whole 95% confidence interval must be within the limit, so that a smaller sample never helps."""
    metrics = report.get_metrics()
    for name, limit in limits.items():
        metric = metrics.get(name)
        if metric is None and not _is_untested_metric(report, name):
            raise InputError(f"There is no metric {name!r} to gate. {suggest_name(name, metrics)}")
        if metric and metric.higher_is_worse != is_upper_limit:
            flag, worse, correct_flag = ("--max", "lower", "--min") if is_upper_limit else ("--min", "higher", "--max")
            raise InputError(
                f"{flag} {name}={limit:g} is invalid: {worse} values of {name} are worse. Use {correct_flag}."
            )
        estimate = metric.estimate if metric else NOT_TESTED
        if estimate.low is None or estimate.high is None:
            yield build_coverage_failure(name, required_by="A threshold names it", reason=estimate.reason)
            continue
        if is_upper_limit:
            passed, requirement = round_for_comparison(estimate.high) <= limit, f"at most {limit:g}"
        else:
            passed, requirement = round_for_comparison(estimate.low) >= limit, f"at least {limit:g}"
        detail = f"It is {format_estimate(estimate)}; the whole confidence interval must be {requirement}."
        if name == "utility.score":
            detail = f"The metric is {report.utility.metric}. {detail}"
        yield RuleResult(name=name, rule="threshold", passed=passed, detail=detail)


def _is_untested_metric(report: AuditReport, name: str) -> bool:
    """Return whether `name` could belong to a column, a trigger or another package's check that was not tested."""
    if name.startswith(_EXTERNAL_METRIC_PREFIX):
        return name.split(".")[1] not in report.checks
    return any(
        name.startswith(prefix) and name.endswith(suffixes) for prefix, suffixes in _USER_NAMED_METRIC_SUFFIXES.items()
    )
