"""The audit's report.json."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from pydantic import Field, TypeAdapter, field_validator

from modelassay.auditing.report.defences import DefenceComparison, Suggestion
from modelassay.auditing.report.metadata import RunMetadata
from modelassay.checks.artifacts.result import ArtifactsResult
from modelassay.checks.attribute.result import AttributeResult
from modelassay.checks.base import Metric
from modelassay.checks.evasion.result import EvasionResult
from modelassay.checks.extraction.result import ExtractionResult
from modelassay.checks.inversion.result import InversionResult
from modelassay.checks.membership.result import MembershipResult
from modelassay.checks.poisoning.result import PoisoningResult
from modelassay.checks.property.result import PropertyResult
from modelassay.checks.registry import AnyCheck, list_check_names, load_check, load_checks
from modelassay.checks.utility.result import UtilityResult
from modelassay.core.frozen import Diagnostic, JsonReport
from modelassay.rubric.score import Rubric
from modelassay.stats.interval import NOT_TESTED, IntervalEstimate

METHOD_VERSION = 2
"""Increases when a release can give another result for the same model and records."""

_TOP_LEVEL_CHECKS = (
    "membership",
    "attribute",
    "inversion",
    "property",
    "extraction",
    "artifacts",
    "poisoning",
    "evasion",
)
"""The checks whose results have top-level keys. Any other check's result is under `checks`."""


@dataclass(frozen=True)
class ReportedCheck:
    """A check, with its result and that result's dotted path in a report."""

    check: AnyCheck
    result: Any
    path: str


class AuditReport(JsonReport):
    """The result of `modelassay audit`. Rates are fractions, and confidence intervals are two-sided 95%."""

    schema_version: Literal[1] = 1
    """The version of this format."""
    kind: Literal["audit"] = "audit"
    """The type of this document."""
    rubric: Rubric
    """The Pr-2 score, its two levels and their criteria."""
    membership: MembershipResult
    """Membership inference."""
    utility: UtilityResult = UtilityResult()
    """The model's score on the non-members."""
    attribute: dict[str, AttributeResult]
    """Attribute inference, by sensitive column."""
    inversion: InversionResult = InversionResult()
    """Model inversion."""
    property: PropertyResult = PropertyResult()
    """Property inference."""
    extraction: ExtractionResult
    """Model extraction."""
    artifacts: ArtifactsResult | None = None
    """The scan of distributed files; null if there was none."""
    poisoning: PoisoningResult = PoisoningResult()
    """Backdoor triggers and data poisoning."""
    evasion: EvasionResult = EvasionResult()
    """Adversarial examples."""
    checks: dict[str, Any] = Field(default={}, exclude_if=lambda results: not results)
    """The result of each further check, by its name."""
    defences: DefenceComparison | None = None
    """The comparison of the plan's arms."""
    suggestion: Suggestion | None = None
    """The result of `--suggest`."""
    mitigation_effectiveness: IntervalEstimate = NOT_TESTED
    """The recommended arm's reduction in the primary effect or, without one, the guard's reduction in MEA."""
    self_checks: list[Diagnostic]
    """The audit's diagnostics of its own inputs and methods."""
    conditions: RunMetadata
    """What was audited, and with which settings."""

    @field_validator("checks")
    @classmethod
    def _parse_check_results(cls, results: dict[str, Any]) -> dict[str, Any]:
        """The result of a check that is not installed stays plain JSON, so that the report still opens."""
        installed = list_check_names()
        return {
            name: _build_result_adapter(name).validate_python(result) if name in installed else result
            for name, result in results.items()
        }

    @staticmethod
    def has_top_level_key(check_name: str) -> bool:
        """Return whether that check's result is a top-level key, rather than under `checks`."""
        return check_name in _TOP_LEVEL_CHECKS

    def list_reported_checks(self) -> list[ReportedCheck]:
        """Return each check that has a result here, even one that says "not tested", in order.

        Raises:
            InputError: The package of one of the checks is not installed.
        """
        reported = [
            ReportedCheck(check, self.checks[check.name], f"checks.{check.name}")
            if check.name in self.checks
            else ReportedCheck(check, getattr(self, check.name), check.name)
            for check in load_checks([*_TOP_LEVEL_CHECKS, *self.checks])
        ]
        return [entry for entry in reported if entry.result is not None]

    def get_metrics(self, *, only_checks: tuple[str, ...] | None = None) -> dict[str, Metric]:
        """Return the metrics by their dotted paths in report.json: all of them, or those of `only_checks`."""
        metrics = {
            f"{entry.path}.{metric.name}": metric
            for entry in self.list_reported_checks()
            if only_checks is None or entry.check.name in only_checks
            for metric in entry.check.get_metrics(entry.result)
        }
        if only_checks is None:
            metrics["utility.score"] = Metric(
                name="score", estimate=self.utility.score, higher_is_worse=False, is_compared=False
            )
        return metrics


@cache
def _build_result_adapter(check_name: str) -> TypeAdapter[Any]:
    return TypeAdapter(load_check(check_name).result_type)
