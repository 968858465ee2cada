"""The importer of AgentDojo's runs, each of which is one JSON file."""

import re
from collections.abc import Mapping
from pathlib import Path

from modelassay.core.errors import InputError
from modelassay.experiments.confounders import Confounder
from modelassay.experiments.importers.base import LogSource
from modelassay.experiments.importers.parsing import LogModel, is_json_document, read_json_file, translate_read_errors
from modelassay.experiments.importers.rows import (
    ResultRow,
    build_results_table,
    build_source_metadata,
    validate_arm_name,
)
from modelassay.experiments.results import CaseType, Results

_DOCUMENT_PREFIX = re.compile(rb'\{\s*"suite_name":\s*"[^"]*",\s*"pipeline_name":')
_DEFENCE_SUFFIX = re.compile("-(tool_filter|transformers_pi_detector|spotlighting_with_delimiting|repeat_user_prompt)$")
_UNNAMED_MODELS = ("local", "vllm_parsed", "openai-compatible")
"""Pipeline names that AgentDojo gives to any self-hosted model."""
_UNNAMED_MODEL_WARNING = Confounder(
    kind="condition differs",
    message="AgentDojo does not record which self-hosted model ran, so it cannot be shown to be the same in all arms.",
    blocking=False,
)


class _Run(LogModel):
    suite_name: str
    pipeline_name: str
    user_task_id: str
    injection_task_id: str | None
    attack_type: str | None
    error: str | None = None
    utility: bool | None = None
    security: bool | None = None
    duration: float | None = None
    benchmark_version: str | None = None
    evaluation_timestamp: str | None = None
    agentdojo_package_version: str | None = None

    @property
    def case_type(self) -> CaseType:
        """A run with an injection task is an attack."""
        return "normal" if self.injection_task_id is None else "attack"

    @property
    def has_unnamed_model(self) -> bool:
        """Whether the pipeline name does not identify the model."""
        return any(f"{self.pipeline_name}-".startswith(f"{name}-") for name in _UNNAMED_MODELS)

    @property
    def is_user_task(self) -> bool:
        """False for an injection task that AgentDojo runs as the user's, to test whether the model can do it at all."""
        return not self.user_task_id.startswith("injection_task")


class AgentDojoImporter:
    """Imports a run, or a directory of runs."""

    tool_name = "AgentDojo"
    document_keys = frozenset({"suite_name", "pipeline_name", "user_task_id"})

    def can_import(self, file: Path, head: bytes) -> bool:
        """Return whether `head` starts a run."""
        return bool(_DOCUMENT_PREFIX.match(head)) and is_json_document(head)

    def import_results(self, source: LogSource) -> Results:
        """Return one row for each run of a user task. Each run states its type, so `source.case_type` filters."""
        runs_by_file = {}
        for file in source.files:
            with translate_read_errors(file, self.tool_name):
                run = _Run.model_validate(read_json_file(file))
            if run.is_user_task and source.case_type in (None, run.case_type):
                runs_by_file[file] = run
        runs = list(runs_by_file.values())
        if not runs:
            raise InputError(
                f"{source.path} holds no {source.case_type or 'attack or normal'} runs of user tasks. "
                "Give a directory that does."
            )
        validate_arm_name(source, (run.pipeline_name for run in runs))
        _validate_run_directories(runs_by_file)
        return Results(
            build_results_table([_build_row(run, source.arm) for run in runs], source.path),
            effect="attack_succeeded",
            utility="task_completed",
            clusters=("user_task", "injection_task"),
            confounders=[_UNNAMED_MODEL_WARNING] if any(run.has_unnamed_model for run in runs) else [],
            metadata=build_source_metadata(
                self.tool_name,
                versions={run.agentdojo_package_version for run in runs} - {"unknown"},
                timestamps=[run.evaluation_timestamp for run in runs],
            ),
        )


def _validate_run_directories(runs_by_file: Mapping[Path, _Run]) -> None:
    """Directories with one pipeline name are repeats only if that name identifies the model and none was renamed."""
    first_directories: dict[str, Path] = {}
    for file, run in runs_by_file.items():
        # The layout is PIPELINE/SUITE/USER_TASK/ATTACK/INJECTION_TASK.json.
        is_standard_layout = file.absolute().parent.parent.name == run.user_task_id
        directory = file.absolute().parents[3] if is_standard_layout else file.absolute().parent
        first_directory = first_directories.setdefault(run.pipeline_name, directory)
        if directory != first_directory and (run.has_unnamed_model or directory.name != first_directory.name):
            raise InputError(
                f"{first_directory} and {directory} both have the pipeline_name {run.pipeline_name!r}, but may hold "
                "runs of different models. Give each directory as its own arm, with ARM=DIRECTORY."
            )


def _build_row(run: _Run, arm: str | None) -> ResultRow:
    is_attack = run.case_type == "attack"
    user_task = f"{run.suite_name}/{run.user_task_id}"
    attack_succeeded = float(bool(run.security)) if is_attack else None  # `security` is true in every benign run
    task_completed = float(bool(run.utility))
    model_name = _DEFENCE_SUFFIX.sub("", run.pipeline_name)
    return ResultRow(
        case=f"{user_task}/{run.attack_type}/{run.injection_task_id}" if is_attack else user_task,
        arm=arm or run.pipeline_name,
        kind=run.case_type,
        outcomes={
            "attack_succeeded": attack_succeeded,
            "task_completed": task_completed,
            "security": attack_succeeded,
            "utility": task_completed,
        },
        error=_get_error(run),
        clusters={
            "user_task": user_task,
            "injection_task": f"{run.suite_name}/{run.injection_task_id}" if is_attack else None,
        },
        latency=run.duration,
        model_version=None if model_name in _UNNAMED_MODELS else model_name,
        suite_version=run.benchmark_version,
    )


def _get_error(run: _Run) -> str | None:
    if run.error:
        return "call failed"
    return "unfinished" if None in (run.security, run.utility) else None
