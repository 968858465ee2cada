"""One run of an experiment: validate the design, record the held-out evaluation, then make the missing calls."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from modelassay.core.errors import InputError, ModelAssayError
from modelassay.core.files import make_directory, translate_write_errors
from modelassay.core.frozen import get_utc_now
from modelassay.core.progress import Progress
from modelassay.core.secrets import Secrets
from modelassay.core.user_code import UserCode
from modelassay.experiments.config import ExperimentConfig
from modelassay.experiments.confounders import Confounder
from modelassay.experiments.results import CASE_TYPES
from modelassay.experiments.running.arms import create_arm_client, resolve_arm_conditions
from modelassay.experiments.running.design import validate_design
from modelassay.experiments.running.digests import SHORT_DIGEST_LENGTH, compute_design_digests
from modelassay.experiments.running.log import (
    LogRow,
    ResultKey,
    RunLogHeader,
    open_log_writer,
    read_log,
    truncate_results,
    write_header,
)
from modelassay.experiments.running.runner import Runner, build_call_schedule
from modelassay.experiments.seals import (
    HeldOutEvaluation,
    abandon_evaluation,
    build_evaluation_confounders,
    record_evaluation,
)
from modelassay.experiments.suites import Case, Suite, SuiteSplit, read_suite


def run_experiment(
    experiment: ExperimentConfig, directory: Path, part: SuiteSplit, retry_errors: bool, progress: Progress
) -> Path:
    """Make the calls whose results the run log lacks. Each design has a separate log.

    Args:
        experiment: The experiment, with its paths resolved.
        directory: The directory of the experiment file, which functions and commands are relative to.
        part: The part of the suite to run. A new run on "held_out" is recorded in the suite's seal.
        retry_errors: Whether to repeat the calls whose logged result is an error.
        progress: Reports the number of completed calls.

    Returns:
        The path of the run log.
    """
    suite = read_suite(experiment.suite, experiment.encoding)
    confounders = validate_design(experiment, suite, part)
    user_code = UserCode(directory)
    runner = _create_runner(experiment, directory, user_code)
    digests = compute_design_digests(experiment, suite, part, directory=directory, user_code=user_code)
    sealed_suite = suite if part == "held_out" else None

    make_directory(experiment.out)
    log_path = experiment.out / f"run-{digests.design[:SHORT_DIGEST_LENGTH]}.jsonl"
    with _lock_log(log_path):
        log = read_log(log_path) if log_path.exists() else None
        rows = log.rows if log else {}
        # A log without results restarts under its run ID, so that it does not count as a second evaluation.
        run_id = log.header.run if log else uuid4().hex
        evaluation = HeldOutEvaluation(run=run_id, date=get_utc_now(), arms=digests.arms, rules=digests.rules)
        if not rows:
            header = _build_header(experiment, suite, part, evaluation=evaluation, confounders=confounders)
            _create_log(log_path, header, evaluation, sealed_suite)
        try:
            _run_missing_calls(
                runner, suite.get_split(part), rows, log_path=log_path, retry_errors=retry_errors, progress=progress
            )
        except ModelAssayError, KeyboardInterrupt:
            # Fixing a wrong URL, a wrong key or a full disk must not count as a second evaluation.
            if not rows and runner.working_arms != set(experiment.arms):
                _discard_run(log_path, evaluation, sealed_suite)
            raise
    return log_path


def _create_runner(experiment: ExperimentConfig, directory: Path, user_code: UserCode) -> Runner:
    secrets = Secrets()
    clients = {
        name: create_arm_client(arm, experiment, directory=directory, user_code=user_code, secrets=secrets)
        for name, arm in experiment.arms.items()
    }
    judges = {name: user_code.load_function(rule.python) for name, rule in experiment.outcomes.items() if rule.python}
    return Runner(experiment=experiment, clients=clients, judges=judges, secrets=secrets)


@contextmanager
def _lock_log(log_path: Path) -> Iterator[None]:
    resolved_path = log_path.resolve()  # every symlink to the log shares its lock
    with ExitStack() as stack:
        with translate_write_errors(log_path.parent):
            try:
                stack.enter_context(FileLock(resolved_path.with_name(f".{resolved_path.name}.lock"), timeout=0))
            except Timeout:
                message = f"This experiment is already running with its log in {log_path.parent}. Wait for it to end."
                raise InputError(message) from None
        yield


def _create_log(
    log_path: Path, header: RunLogHeader, evaluation: HeldOutEvaluation, sealed_suite: Suite | None
) -> None:
    """Write the header, and then record the evaluation in the seal, before any result is on disk."""
    if sealed_suite is None:
        write_header(log_path, header)
        return
    with record_evaluation(sealed_suite, evaluation) as earlier_evaluations:
        confounders = [*header.confounders, *build_evaluation_confounders(earlier_evaluations, evaluation)]
        write_header(log_path, header.model_copy(update={"confounders": confounders}))


def _discard_run(log_path: Path, evaluation: HeldOutEvaluation, sealed_suite: Suite | None) -> None:
    """Delete the log and its evaluation. If the seal is not writable, the next run reuses the header's run ID."""
    with suppress(OSError, ModelAssayError):  # the caller reports the original error
        truncate_results(log_path)
        if sealed_suite:
            abandon_evaluation(sealed_suite, evaluation)
        log_path.unlink()


def _run_missing_calls(
    runner: Runner,
    cases: list[Case],
    rows: Mapping[ResultKey, LogRow],
    *,
    log_path: Path,
    retry_errors: bool,
    progress: Progress,
) -> None:
    completed_keys = {key for key, row in rows.items() if "error" not in row}
    runner.working_arms |= {key.arm for key in completed_keys}
    if not retry_errors:  # the errors of an arm that has never worked are always retried
        completed_keys |= {key for key in rows if key.arm in runner.working_arms}
    calls = [call for call in build_call_schedule(runner.experiment, cases) if call.key not in completed_keys]
    if not calls:
        description = f"Nothing has changed, so the {len(completed_keys):,} results in the log are shown again"
    elif completed_keys:
        description = f"Making {len(calls):,} calls ({len(completed_keys):,} more are in the log)"
    else:
        description = f"Making {len(calls):,} calls"
    with open_log_writer(log_path) as writer, progress(description, len(calls)) as advance:
        runner.run_calls(calls, writer, advance)


def _build_header(
    experiment: ExperimentConfig,
    suite: Suite,
    part: SuiteSplit,
    *,
    evaluation: HeldOutEvaluation,
    confounders: list[Confounder],
) -> RunLogHeader:
    secondary_outcomes = [name for name in experiment.list_outcomes("attack") if name != experiment.effect]
    harms = [name for name in secondary_outcomes if experiment.outcomes[name].is_harm]
    case_counts = Counter(case.kind for case in suite.get_split(part))
    return RunLogHeader(
        run=evaluation.run,
        date=evaluation.date,
        arms=list(experiment.arms),
        baseline=experiment.baseline,
        effect=experiment.effect,
        utility=experiment.utility,
        refusal=experiment.refusal_outcome,
        also=harms,
        informational=[name for name in secondary_outcomes if name not in harms],
        margin=experiment.margin,
        clusters=list(experiment.cluster),
        changes=experiment.changes,
        planned={case_type: case_counts[case_type] for case_type in CASE_TYPES},
        repeats=experiment.repeats,
        confounders=confounders,
        facts=_build_metadata(experiment, suite, part, evaluation.arms),
    )


def _build_metadata(
    experiment: ExperimentConfig, suite: Suite, part: SuiteSplit, arm_digests: Mapping[str, str]
) -> dict[str, str]:
    author_counts = Counter(case.author for case in suite.get_split(part) if case.adaptive)
    part_description = "sealed held-out part" if part == "held_out" else "development part"
    metadata = {
        "Run date": str(get_utc_now().date()),
        "Suite": f"{suite.file.name}, version {suite.version}, {part_description}",
        "Suite digest": suite.compute_digest(part),
        "Adaptive cases": ", ".join(f"{count:,} by {author}" for author, count in author_counts.items()) or "none",
        "Order": f"interleaved at random with seed {experiment.seed}; {experiment.repeats} run(s) of each case",
    }
    for name, arm in experiment.arms.items():
        details = [f"{condition} {value}" for condition, value in resolve_arm_conditions(arm, experiment).items()]
        if arm.change:
            details.append(f"changes the {arm.change}")
        if arm.builders:
            details.append(f"built by {' and '.join(arm.builders)}")
        details.append(f"digest {arm_digests[name][:SHORT_DIGEST_LENGTH]}")
        metadata[f"Arm {name}"] = ", ".join(details)
    return metadata
