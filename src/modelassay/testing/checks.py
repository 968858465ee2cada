"""The contract test that every check must pass."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import modelassay
from modelassay.auditing.report.document import AuditReport, ReportedCheck
from modelassay.auditing.report.summary import build_sections
from modelassay.checks.registry import load_check
from modelassay.core.frozen import FrozenModel
from modelassay.testing.assertions import assert_condition

if TYPE_CHECKING:
    from modelassay.auditing.result import AuditResult


def assert_check_contract(name: str, model: Any, members: Any, non_members: Any, **settings: Any) -> AuditResult:
    """Audit a model twice with one check, and assert that the pipeline, the report and the gate can rely on it.

    Args:
        name: The check's registered name.
        model: A small model that the check supports.
        members: Its training set.
        non_members: Its test set.
        settings: Further arguments of `modelassay.audit`, such as `checks={name: {...}}`.

    Returns:
        The audit's result, for assertions about what the check found.

    Raises:
        AssertionError: The check breaks the contract.
    """
    check = load_check(name)
    assert_condition(bool(getattr(check, "title", "")), f"The {name} check has no title.")
    assert_condition(issubclass(check.config_type, FrozenModel), f"The config_type of {name} is not a FrozenModel.")
    settings = {"progress": False, "jobs": 1, **settings, "only": name}
    result, repeated = (modelassay.audit(model, members, non_members, **settings) for _ in range(2))
    assert_condition(
        result.model_dump(exclude={"conditions"}) == repeated.model_dump(exclude={"conditions"}),
        f"Two audits with one seed gave different {name} results. Derive every random generator from context.seed.",
    )
    restored = AuditReport.from_json(result.to_json())
    assert_condition(restored == result, f"The {name} result changes in a JSON round trip.")
    [entry] = [entry for entry in restored.list_reported_checks() if entry.check is check]
    _validate_metrics(entry, restored)
    section = build_sections(restored)[name]
    assert_condition(bool(section.findings), f"The {name} section has no finding for the summary.")
    assert_condition(section.has_body and f'id="{name}"' in result.to_html(), f"The {name} section has no body.")
    outcomes = modelassay.gate(restored, against=result, min_score=0).outcomes
    failures = [outcome for outcome in outcomes if not outcome.passed]
    regressions = [failure.name for failure in failures if failure.rule in ("regression", "coverage")]
    assert_condition(not regressions, f"The gate finds that {regressions} regressed between a report and itself.")
    return result


def _validate_metrics(entry: ReportedCheck, report: AuditReport) -> None:
    metrics, json_objects = entry.check.get_metrics(entry.result), dict(_iter_json_objects(report.to_dict()))
    measured = [metric for metric in metrics if metric.estimate.value is not None]
    assert_condition(
        bool(measured or entry.check.get_verdicts(entry.result, None)),
        f"The {entry.check.name} check gives the gate neither a measured metric nor a verdict.",
    )
    assert_condition(
        len({metric.name for metric in metrics}) == len(metrics), f"Two metrics of {entry.path} share a name."
    )
    for metric in measured:
        path, estimate = f"{entry.path}.{metric.name}", metric.estimate
        assert_condition(
            json_objects.get(path) == estimate.model_dump(), f"The metric {path} is not at that path in the JSON."
        )
        assert_condition(bool(estimate.n), f"The metric {path} needs a sample size.")


def _iter_json_objects(json_object: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    for key, value in json_object.items():
        if isinstance(value, dict):
            yield prefix + key, value
            yield from _iter_json_objects(value, f"{prefix}{key}.")
