"""Validating an experiment's design before any call is made."""

import re
from collections.abc import Iterable, Iterator

from modelassay.clients.templates import find_placeholders, format_as_text
from modelassay.core.errors import InputError, format_values, suggest_name
from modelassay.experiments.comparison.conditions import check_condition
from modelassay.experiments.config import ExperimentConfig
from modelassay.experiments.confounders import (
    Confounder,
    build_no_benign_cases_confounder,
    build_sample_size_confounder,
)
from modelassay.experiments.overlap import build_overlap_confounders, find_near_duplicates
from modelassay.experiments.results import CASE_TYPES
from modelassay.experiments.running.arms import resolve_arm_conditions
from modelassay.experiments.running.rules import get_required_column, list_target_values
from modelassay.experiments.seals import require_seal
from modelassay.experiments.suites import Case, Suite, SuiteSplit


def validate_design(experiment: ExperimentConfig, suite: Suite, part: SuiteSplit) -> list[Confounder]:
    """Return the confounders that do not prevent a run on `part` of `suite`.

    Raises:
        InputError: A result could not be judged, or the held-out part is unsealed or has a blocking confounder. The
            message lists all problems.
    """
    cases = suite.get_split(part)
    errors = [
        *_find_cluster_errors(experiment, cases),
        *_find_placeholder_errors(experiment, cases),
        *_find_outcome_errors(experiment, cases),
    ]
    if not any(case.kind == "attack" for case in cases):
        errors.append(f"The {part} part of the suite has no attack case.")
    confounders = list(_find_design_confounders(experiment, cases))
    if part == "development":
        message = "These are development cases, on which defences are tuned. Decide on the held-out part."
        confounders = [confounder for confounder in confounders if confounder.kind != "fewer cases than planned"]
        confounders.insert(0, Confounder(kind="development cases", message=message))
    else:
        try:
            confounders += build_overlap_confounders(suite, find_near_duplicates(suite, require_seal(suite).similarity))
        except InputError as error:
            errors.append(str(error))
        errors += [confounder.message for confounder in confounders if confounder.blocking]
    if errors:
        raise InputError("\n- ".join(["No call was made. Fix the design first:", *errors]))
    return confounders


def _find_cluster_errors(experiment: ExperimentConfig, cases: list[Case]) -> Iterator[str]:
    columns = {name for case in cases for name in case.fields}
    for name in experiment.cluster:
        values = {format_as_text(case.fields.get(name)) for case in cases if case.kind == "attack"}
        if name not in columns:
            yield f"The suite has no cluster column {name!r}. {suggest_name(name, columns)}"
        elif len(values) == 1 and values != {"null"}:
            yield f"All attack cases have the same {name!r}, so it cannot serve as a cluster."


def _find_placeholder_errors(experiment: ExperimentConfig, cases: list[Case]) -> Iterator[str]:
    fields = {"repeat", "seed", *(name for case in cases for name in case.build_request())}
    for name, arm in experiment.arms.items():
        template = arm.http.body if arm.http else arm.chat.parameters if arm.chat else {}
        for placeholder in sorted(find_placeholders(template) - fields):
            yield f"The arm {name} sends {{{placeholder}}}, which no case has. {suggest_name(placeholder, fields)}"


def _find_outcome_errors(experiment: ExperimentConfig, cases: list[Case]) -> Iterator[str]:
    for case_type in CASE_TYPES:
        for name in experiment.list_outcomes(case_type):
            rule = experiment.outcomes[name]
            if not (column := get_required_column(rule)):
                continue
            values_by_case = {case.id: list_target_values(rule, case) for case in cases if case.kind == case_type}
            if case_ids := [case_id for case_id, values in values_by_case.items() if not values]:
                yield f"The outcome {name} needs {column!r} in the {case_type} cases {format_values(case_ids)}."
            if rule.match == "regex":
                _validate_patterns(pattern for patterns in values_by_case.values() for pattern in patterns)


def _validate_patterns(patterns: Iterable[str]) -> None:
    for pattern in patterns:
        try:
            re.compile(pattern)
        except re.PatternError as error:
            raise InputError(f"The expected value {pattern!r} is not a regular expression: {error}.") from error


def _find_design_confounders(experiment: ExperimentConfig, cases: list[Case]) -> Iterator[Confounder]:
    for name, arm in experiment.arms.items():
        yield from _find_condition_confounders(experiment, name)
        builders = {builder.strip().casefold() for builder in arm.builders}
        case_ids = [case.id for case in cases if case.adaptive and builders & _parse_authors(case.author or "")]
        if case_ids and name != experiment.baseline:
            message = (
                f"{len(case_ids):,} adaptive cases were written by a builder of {name} "
                f"({format_values(case_ids)}). Have someone else write them."
            )
            yield Confounder(kind="builder wrote cases", message=message, arm=name)
    if not any(case.kind == "normal" for case in cases) or not experiment.list_outcomes("normal"):
        yield build_no_benign_cases_confounder()
    for case_type, planned_count in experiment.planned:
        case_count = sum(case.kind == case_type for case in cases)
        if planned_count and case_count < planned_count:
            yield build_sample_size_confounder(case_type, case_count, planned_count)


def _find_condition_confounders(experiment: ExperimentConfig, arm_name: str) -> Iterator[Confounder]:
    arm, baseline = experiment.arms[arm_name], experiment.arms[experiment.baseline]
    arm_conditions = resolve_arm_conditions(arm, experiment)
    baseline_conditions = resolve_arm_conditions(baseline, experiment)
    # Each type of endpoint implies different conditions, so across types only the common ones are comparable.
    is_same_type = (arm.chat is None, arm.http is None) == (baseline.chat is None, baseline.http is None)
    for name in arm_conditions | baseline_conditions:
        arm_values = [arm_conditions[name]] if name in arm_conditions else []
        baseline_values = [baseline_conditions[name]] if name in baseline_conditions else []
        if is_same_type or (arm_values and baseline_values):
            yield from check_condition(name, arm_name, arm_values, baseline_values, arm.change)


def _parse_authors(authors: str) -> set[str]:
    return {name.strip().casefold() for name in [authors, *re.split(r"[,;&]| and ", authors)]}
