"""The audit's verdict, next steps, warnings and limitations, as text."""

from dataclasses import dataclass

from modelassay.auditing.report.document import AuditReport
from modelassay.checks.base import SectionContext
from modelassay.checks.registry import load_built_in_checks
from modelassay.checks.utility.result import METRIC_NAMES
from modelassay.reporting.formats import format_estimate
from modelassay.reporting.sections import ReportSection
from modelassay.rubric.extraction import OUTPUT_COVERAGE_ID
from modelassay.rubric.levels import LEVEL_STEP, RubricLevel
from modelassay.rubric.score import Rubric

_LEVEL_MEANINGS = {
    0.0: "Attacks succeed, and no control is on record.",
    0.25: "Attacks succeed in part, or no tested control prevents them.",
    0.5: "Resistance is tested and partial.",
    0.75: "Attacks are difficult within the tested budget.",
    1.0: "Attacks stay near chance, and this is checked continuously.",
}


@dataclass(frozen=True)
class Advice:
    """A heading, with the sentences that support or detail it."""

    heading: str
    sentences: list[str]


@dataclass(frozen=True)
class HeadlineScore:
    """The number that leads the report, and its name."""

    name: str
    value: float


def build_sections(report: AuditReport) -> dict[str, ReportSection]:
    """Return the section of each check that ran, by the check's name."""
    metadata = report.conditions
    return {
        entry.check.name: entry.check.build_section(
            entry.result,
            SectionContext(
                config=metadata.get_check_settings(entry.check.name),
                member_count=metadata.members.records,
                non_member_count=metadata.non_members.records if metadata.non_members else 0,
                may_underestimate_risk=any(diagnostic.understates for diagnostic in report.self_checks),
            ),
        )
        for entry in report.list_reported_checks()
        if entry.check.name in metadata.checks
    }


def get_headline_score(rubric: Rubric) -> HeadlineScore:
    """Return the Pr-2 score or, if only one dimension was tested, that dimension's level."""
    if len(rubric.tested_dimensions) == 1 and any(level.status == "incomplete" for level in rubric.dimensions.values()):
        return HeadlineScore(f"Pr-2 {next(iter(rubric.tested_dimensions))} level", rubric.tested_score)
    return HeadlineScore("Pr-2 score", rubric.score)


def describe_verdict(rubric: Rubric) -> str:
    """Return what the headline score means."""
    if not rubric.tested_dimensions:
        return "Incomplete: a required test was not run, so this score is not a finding about the model."
    value = get_headline_score(rubric).value
    meaning = _LEVEL_MEANINGS[value // LEVEL_STEP * LEVEL_STEP]
    if any(level.may_be_lower and level.effective_level == value for level in rubric.dimensions.values()):
        meaning = "In doubt: a self-check shows that the attack may have missed a leak, so the true level may be lower."
    if untested := [dimension for dimension, level in rubric.dimensions.items() if level.status == "incomplete"]:
        return f"{meaning} Incomplete: {untested[0]} was not tested, so the overall score stays at 0.00."
    return meaning


def describe_level_status(level: RubricLevel) -> str:
    """Return the level with its status, and with the assessor's value if one applies."""
    if level.level is None:
        return "not applicable"
    text = f"{level.level:.2f}" if level.status == "placed" else f"{level.level:.2f} ({level.status})"
    if level.assessor and level.assessor.applied:
        return f"{level.assessor.value:g} (the assessor's; the evidence places it at {text})"
    return text


def describe_dimension(rubric: Rubric, dimension: str) -> str:
    """Return a dimension's level. Beside a tested dimension, an untested one is shown without its formal 0.00."""
    level = rubric.dimensions[dimension]
    return "not tested" if rubric.tested_dimensions and level.status == "incomplete" else describe_level_status(level)


def describe_utility(report: AuditReport) -> str:
    """Return the model's score on the test set in one sentence; empty if it was not measured."""
    utility = report.utility
    if utility.metric is None or utility.score.value is None:
        return ""
    owner = "the model's" if report.conditions.non_members else "a retrained model's"
    has_several_outputs = any(diagnostic.id == OUTPUT_COVERAGE_ID for diagnostic in report.self_checks)
    scope = " on its primary output" if has_several_outputs else ""
    return f"On the test set, {owner} {METRIC_NAMES[utility.metric]}{scope} is {format_estimate(utility.score)}."


def list_declarations(report: AuditReport) -> list[str]:
    """Return the plan's statements that a level rests on, and that the audit did not measure."""
    controls: dict[str, str] = {**report.conditions.controls}  # type: ignore[dict-item]
    statements = []
    for level in report.rubric.dimensions.values():
        for criterion in level.criteria:
            control = criterion.id.removeprefix("controls.")
            is_tested_control = control != criterion.id and control not in controls
            is_relied_on = criterion.status == "met" and criterion.level <= (level.level or 0)
            if criterion.source == "declared" and is_relied_on and not is_tested_control:
                statements.append(f"{criterion.text}: {controls.get(control, criterion.detail)}")
    if report.rubric.extraction.level is None:
        statements.append("No untrusted party can query the model, and no file with it is distributed")
    for finding in report.artifacts.findings if report.artifacts else ():
        if finding.allowed_because:
            statements.append(f"{finding.path} is public on purpose: {finding.allowed_because}")
    return list(dict.fromkeys(statements))


def list_next_steps(rubric: Rubric) -> list[Advice]:
    """Return what it takes to raise each dimension that limits the score."""
    return [
        Advice(f"To raise {dimension} above {level.level:.2f}", level.next_steps)
        for dimension, level in rubric.dimensions.items()
        if level.next_steps and level.effective_level in (rubric.score, rubric.tested_score)
    ]


def list_warnings(report: AuditReport) -> list[str]:
    """Return the message of each failed diagnostic or verdict, and of each assessor's value that was not applied."""
    warnings = [diagnostic.message for diagnostic in report.self_checks if not diagnostic.passed]
    for entry in report.list_reported_checks():
        if entry.check.name in report.checks:  # a built-in check's findings already state its verdicts
            failures = [verdict for verdict in entry.check.get_verdicts(entry.result, None) if not verdict.passed]
            warnings += [f"The {entry.check.name} check fails the gate. {failure.detail}" for failure in failures]
    for dimension, level in report.rubric.dimensions.items():
        if level.assessor and not level.assessor.applied:
            warnings.append(
                f"The assessor's {level.assessor.value:g} for {dimension} was not applied: it must lie between a "
                f"tested level and the next, and the evidence gives {describe_level_status(level)}."
            )
    return warnings


def list_limitations(report: AuditReport, sections: dict[str, ReportSection]) -> list[str]:
    """Return what the result does not show: in general, by each check's section, and for the checks not run."""
    metadata = report.conditions
    limitations = [
        "That no stronger attack exists. Each metric is a lower bound on the risk.",
        "How another version of the model, or the same recipe on other data, behaves.",
        *(limitation for section in sections.values() for limitation in section.limitations),
    ]
    not_applicable = {"artifacts": metadata.exposure.artifacts == "none", "attribute": metadata.attribute.none_because}
    if untested := [
        check.title.lower()
        for check in load_built_in_checks()
        if check.name not in metadata.checks and not not_applicable.get(check.name)
    ]:
        limitations.append(f"Any risk that was not tested: {'; '.join(untested)}.")
    if metadata.controls:
        limitations.append("That the declared controls exist or work. The audit did not verify them.")
    if metadata.language:
        limitations.append(
            "Whether the model can be made to recite its training texts, or what it memorised in pretraining."
        )
    return limitations
