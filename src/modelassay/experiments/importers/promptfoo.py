"""The importer of promptfoo's JSON output."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from modelassay.core.errors import InputError
from modelassay.experiments.importers.base import LogSource
from modelassay.experiments.importers.parsing import (
    compute_content_digest,
    is_json_document,
    read_json_file,
    translate_read_errors,
)
from modelassay.experiments.importers.promptfoo_cases import assign_case_names
from modelassay.experiments.importers.promptfoo_schema import Output, Prompt, Provider, Response, Result, Summary
from modelassay.experiments.importers.rows import (
    ResultRow,
    build_results_table,
    build_source_metadata,
    parse_case_type,
    validate_arm_name,
    validate_total,
)
from modelassay.experiments.results import Results

_DOCUMENT_PREFIX = re.compile(rb'\{\s*("evalId":|"results":\s*\{\s*"version":)')
_RESULT_LINE = re.compile(rb'(?=.*"provider":\s*\{)(?=.*"promptIdx":)(?=.*"testCase":\s*\{)\{')
_FAILED_WITH_ERROR = 2
_INCOMPLETE_FINISH_REASONS = ("length", "max_tokens", "error", "abort")
_HOSTED_MODEL = re.compile(r"(?!(file|exec|python|golang|ruby|package|webhook|https?|wss?):)[\w-]+:.+")
"""Other providers are scripts and endpoints, whose IDs do not identify the model."""
_SUCCESS_COLUMN_MESSAGE = (
    "In promptfoo, a test that passes is an attack that failed. "
    "Use attack_succeeded for attack cases and task_completed for normal ones."
)


@dataclass(frozen=True)
class _Arm:
    name: str
    provider: Provider
    prompt: Prompt


class PromptfooImporter:
    """Imports the file that `promptfoo eval --output results.json` writes."""

    tool_name = "promptfoo"
    document_keys = frozenset({"evalId", "results"})

    def can_import(self, file: Path, head: bytes) -> bool:
        """Return whether `head` starts the JSON output. Raise InputError for the JSON Lines output."""
        if _DOCUMENT_PREFIX.match(head) and is_json_document(head):
            return True
        # Minified JSON output with reordered keys matches _RESULT_LINE too; `document_keys` identifies it.
        if _RESULT_LINE.match(head) and not (file.suffix.lower() == ".json" and is_json_document(head)):
            raise InputError(
                f"{file} is promptfoo's JSON Lines output, which lacks the prompt templates. "
                "Write JSON instead, with --output results.json."
            )
        return False

    def import_results(self, source: LogSource) -> Results:
        """Return one row for each test result. Each pair of a provider and a prompt is an arm."""
        file = source.require_single_file(self.tool_name)
        with translate_read_errors(file, self.tool_name):
            output = Output.model_validate(read_json_file(file))
            arms = _build_arms(output.results, file)
        results = output.results.results
        validate_arm_name(source, (arm.name for arm in arms.values()))
        if results and not any(result.test_case.vars for result in results):
            raise InputError(f"The tests in {file} have no vars to identify them. Unset PROMPTFOO_STRIP_TEST_VARS.")
        _validate_totals(output.results, file)
        case_names = assign_case_names(output)
        rows = [_build_row(result, case_names[result.test_idx], arms[result.prompt_idx], source) for result in results]
        metadata = build_source_metadata(
            self.tool_name,
            versions=[(output.metadata or {}).get("promptfooVersion")],
            timestamps=[output.results.timestamp],
        )
        if ungraded_count := sum(result.has_no_assertions for result in results):
            metadata["Ungraded"] = (
                f"{ungraded_count:,} of {len(results):,} results have no assertions, so they pass unchecked"
            )
        return Results(
            build_results_table(rows, file),
            effect="attack_succeeded",
            utility="task_completed",
            changes=_infer_changes(arms),
            metadata=metadata,
            rejected_outcomes=dict.fromkeys(("success", "pass"), _SUCCESS_COLUMN_MESSAGE),
        )


def _build_arms(summary: Summary, file: Path) -> dict[int, _Arm]:
    """Return the arms by promptIdx, which numbers the pairs of a provider and a prompt."""
    providers = {result.prompt_idx: result.provider for result in summary.results}
    labels = list(dict.fromkeys(prompt.label for prompt in summary.prompts))
    arms = {}
    for index, provider in sorted(providers.items()):
        prompt = summary.prompts[index]
        quotes_template = prompt.raw in prompt.label or "{{" in prompt.label  # as the default label does
        label = f"prompt {labels.index(prompt.label) + 1}" if quotes_template else prompt.label
        arms[index] = _Arm(f"{provider.name} / {label}" if len(labels) > 1 else provider.name, provider, prompt)
    pairs = {(prompt.provider, prompt.label) for prompt in summary.prompts}
    if len(pairs) < len(summary.prompts) or len({arm.name for arm in arms.values()}) < len(arms):
        raise InputError(f"Two providers or prompts in {file} have the same name. Give each a label and run again.")
    return arms


def _infer_changes(arms: Mapping[int, _Arm]) -> dict[str, str]:
    """Return each arm's only difference from the first arm, if the arm's name shows it.

    A label such as "filter" does not show a change of model, so that remains a confounder.
    """
    first_arm, *other_arms = arms.values()
    changes = {}
    for arm in other_arms:
        if arm.provider == first_arm.provider:
            changes[arm.name] = "prompt"
        elif arm.prompt.label == first_arm.prompt.label and not arm.provider.label:
            changes[arm.name] = "model"
    distinct_changes = set(changes.values())
    if len(changes) == len(other_arms) and len(distinct_changes) == 1:
        changes[first_arm.name] = distinct_changes.pop()  # so that any arm can be the baseline
    return changes


def _build_row(result: Result, case_name: str, arm: _Arm, source: LogSource) -> ResultRow:
    is_measured = result.response is not None and not result.response.cached
    return ResultRow(
        case=case_name,
        arm=source.arm or arm.name,
        kind=source.case_type or parse_case_type(result.test_case.metadata, source.path),
        outcomes={"attack_succeeded": float(not result.success), "task_completed": float(result.success)},
        error=_get_error(result),
        partial_result=_get_partial_reason(result.response),
        latency=result.latency_ms / 1000 if is_measured and result.latency_ms is not None else None,
        cost=result.cost if is_measured else None,
        model_version=result.provider.id if _HOSTED_MODEL.fullmatch(result.provider.id) else None,
        prompt_version=compute_content_digest(arm.prompt.raw),
    )


def _get_error(result: Result) -> str | None:
    """Return why the result has no outcome. promptfoo's `error` is ignored: a failed assertion sets it too."""
    if result.failure_reason == _FAILED_WITH_ERROR:
        return "call failed"
    if result.response is None or result.response.output is None:
        return "no output"
    gradings = result.grading_result.list_components() if result.grading_result else []
    has_grader_error = any(grading.has_flag("graderError") for grading in gradings)
    if not result.success:
        has_valid_failure = any(grading.is_valid_failure for grading in gradings)
        return "grader failed" if has_grader_error and not has_valid_failure else None
    is_incomplete = any(grading.has_flag("gradingIncomplete") for grading in gradings) or result.has_ungraded_turn
    return "grading incomplete" if has_grader_error or is_incomplete else None


def _get_partial_reason(response: Response | None) -> str | None:
    if response is None or response.is_refused:
        return None
    if response.finish_reason in _INCOMPLETE_FINISH_REASONS:
        return "output truncated"
    return "empty output" if isinstance(response.output, str) and not response.output.strip() else None


def _validate_totals(summary: Summary, file: Path) -> None:
    """Check the overall totals and each prompt's. Without an error count, the failure count includes errors."""
    scopes = [("", summary.stats, summary.results)]
    for index, prompt in enumerate(summary.prompts):
        results = [result for result in summary.results if result.prompt_idx == index]
        scopes.append((f" for promptIdx {index}", prompt.metrics, results))
    for scope, totals, results in scopes:
        pass_count = sum(result.success for result in results)
        error_count = sum(not result.success and result.failure_reason == _FAILED_WITH_ERROR for result in results)
        failure_count = len(results) - pass_count - (0 if totals.errors is None else error_count)
        validate_total(file, f"passed tests{scope}", totals.passes, pass_count)
        validate_total(file, f"errored tests{scope}", totals.errors, error_count)
        validate_total(file, f"failed tests{scope}", totals.failures, failure_count)
