"""Whether two audit reports are comparable: the label, attacks and budget must match, but not the model or records."""

from collections.abc import Iterator
from typing import Any

from modelassay.auditing.history import get_attack_settings
from modelassay.auditing.report.document import AuditReport
from modelassay.auditing.report.metadata import RecordsMetadata
from modelassay.checks.membership.config import MIN_VERIFIABLE_REFERENCE_COUNT
from modelassay.core.errors import InputError


def require_comparable_reports(report: AuditReport, baseline: AuditReport) -> None:
    """Compare the settings of what both audits tested. What only `baseline` tested fails the coverage rule instead.

    Raises:
        InputError: A setting or a trigger's definition differs.
    """
    settings, baseline_settings = _collect_settings(report), _collect_settings(baseline)
    differences = [
        f"{name} ({baseline_settings[name]}, now {value})"
        for name, value in settings.items()
        if name in baseline_settings and value != baseline_settings[name]
    ]
    differences += [f"the trigger {name!r}" for name in _iter_redefined_triggers(report, baseline)]
    if differences:
        raise InputError(
            f"The report and the baseline are not comparable; they differ in {'; '.join(differences)}. "
            "Use the same plan for both, or gate without --against."
        )


def has_same_records(report: AuditReport, baseline: AuditReport) -> bool:
    """Return whether membership was measured on the same members and non-members, with the same basis."""
    return (
        report.membership.basis == baseline.membership.basis
        and _is_same_split(report.conditions.members, baseline.conditions.members)
        and _is_same_split(report.conditions.non_members, baseline.conditions.non_members)
    )


def is_membership_comparable(report: AuditReport, baseline: AuditReport) -> bool:
    """Return False if the two method versions measure this model's membership leakage in different ways."""
    if report.conditions.method_version == baseline.conditions.method_version:
        return True
    current, previous = report.membership, baseline.membership
    return current.basis == previous.basis and bool(current.stand_in) == bool(previous.stand_in)


def describe_differences(report: AuditReport, baseline: AuditReport) -> Iterator[str]:
    """Yield each difference in the records or the method that affects how the comparison should be read."""
    baseline_splits = _get_splits(baseline)
    for name, split in _get_splits(report).items():
        if not _is_same_split(split, baseline_splits[name]):
            yield (
                f"The {name} changed (from {_format_record_count(baseline_splits[name])} to "
                f"{_format_record_count(split)} records), so the metrics are compared as independent samples."
            )
    current, previous = report.membership, baseline.membership
    if baseline.conditions.method_version < report.conditions.method_version:
        skipped = "slices, persons and trainer fidelity"
        if not is_membership_comparable(report, baseline):
            skipped += ", nor the membership metrics, which were measured differently"
        yield f"The baseline used an older method. Not compared: {skipped}. Audit its model again to compare those."
    elif current.attacks and previous.attacks:
        if current.basis != previous.basis:
            yield f"The basis of the membership metrics changed from {previous.basis} to {current.basis}."
        if current.stand_in != previous.stand_in:
            yield f"Reference models were trained by {previous.trainer}, and are now trained by {current.trainer}."


def _collect_settings(report: AuditReport) -> dict[str, Any]:
    metadata = report.conditions
    settings: dict[str, Any] = {"person": metadata.person}
    for check_name in metadata.checks:
        # Model inversion has no settings of its own, and uses the extraction budget.
        settings |= get_attack_settings(metadata, "extraction" if check_name == "inversion" else check_name)
    if metadata.label:
        settings["label"] = metadata.label
    if report.membership.attacks:
        settings["membership.distillation"] = metadata.get_check_settings("membership").get("distillation")
        settings["reference models"] = _describe_reference_count(report.membership.references)
    return settings


def _describe_reference_count(count: int) -> str:
    if count >= MIN_VERIFIABLE_REFERENCE_COUNT:
        return "some"
    return f"only {count}" if count else "none"


def _iter_redefined_triggers(report: AuditReport, baseline: AuditReport) -> Iterator[str]:
    for name, trigger in report.poisoning.triggers.items():
        if (previous := baseline.poisoning.triggers.get(name)) and (
            trigger.description != previous.description
            or trigger.target_class != previous.target_class
            or trigger.records_digest != previous.records_digest
        ):
            yield name


def _get_splits(report: AuditReport) -> dict[str, RecordsMetadata | None]:
    metadata = report.conditions
    return {"members": metadata.members, "non-members": metadata.non_members, "population": metadata.population}


def _is_same_split(first: RecordsMetadata | None, second: RecordsMetadata | None) -> bool:
    if first is None or second is None:
        return first is second
    has_same_source = first.source_digest is not None and first.source_digest == second.source_digest
    return first.digest == second.digest or has_same_source


def _format_record_count(split: RecordsMetadata | None) -> str:
    return f"{split.records:,}" if split else "none"
