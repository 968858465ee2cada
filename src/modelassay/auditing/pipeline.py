"""The audit pipeline, which every kind of model passes through."""

import sys
from contextlib import ExitStack
from dataclasses import replace

from joblib import cpu_count

from modelassay.auditing.arms.runner import ArmRunner
from modelassay.auditing.arms.suggestion import require_candidates, suggest_hyperparameters
from modelassay.auditing.check_runner import CheckRunner, Serving
from modelassay.auditing.config import AuditConfig
from modelassay.auditing.estimate import describe_training_cost
from modelassay.auditing.loading.inputs import AuditInputs, InMemoryInputs, load_inputs
from modelassay.auditing.loading.references import attach_reference_models
from modelassay.auditing.metadata import build_run_metadata
from modelassay.auditing.query_defence import build_query_defence
from modelassay.auditing.result import AuditResult, build_audit_result
from modelassay.auditing.retraining import resolve_trainer
from modelassay.checks.membership.split_consistency import check_split_consistency
from modelassay.checks.membership.target_skill import validate_target_skill
from modelassay.core.files import expand_user_path, make_directory
from modelassay.core.frozen import Diagnostic
from modelassay.core.progress import Progress, suppress_progress
from modelassay.data.splits import Splits, split_members, split_records
from modelassay.hardening import HardeningConfig
from modelassay.models.http.connection import EndpointConnection
from modelassay.models.stability import monitor_stability
from modelassay.training.cache import Cache
from modelassay.training.cluster import connect_cluster
from modelassay.training.executor import Executor, limit_threads_and_warnings

CACHE_DIRECTORY = ".cache"
_MAX_RECORDS_IN_TRAINING = 1_000_000
"""The total over all concurrent fits, unless the plan sets `jobs`."""


def run_audit(config: AuditConfig, in_memory: InMemoryInputs, *, trust_pickle: bool, progress: Progress) -> AuditResult:
    """Load the inputs, run the checks and score the rubric.

    With `config.out`, work is cached there as it finishes, and the report is saved at the end.
    """
    if in_memory.non_members is None and config.non_members is None:  # a population was not trained on either
        in_memory = replace(in_memory, non_members=in_memory.population, population=None)
        config = config.model_copy(update={"non_members": config.population, "population": None})
    with limit_threads_and_warnings(), ExitStack() as resources:
        connection = resources.enter_context(EndpointConnection(config.endpoint)) if config.endpoint else None
        with progress("Loading the model and the records", 1):
            inputs = load_inputs(config, in_memory, trust_pickle, connection)
            inputs = attach_reference_models(inputs, config, trust_pickle=trust_pickle)
            target, monitor = monitor_stability(inputs.target)
            inputs = replace(inputs, target=target)
            serving = Serving(HardeningConfig(), build_query_defence(config, inputs, connection=connection))
            splits = _split_inputs(inputs, config.seed)
            metadata = build_run_metadata(config, in_memory, inputs, splits)
        executor = _build_executor(config, inputs, splits, progress)
        executor = replace(executor, cluster=resources.enter_context(connect_cluster(config.scheduler)))
        runner = CheckRunner(
            config=config,
            check_names=config.check_names,
            inputs=inputs,
            splits=splits,
            executor=executor,
            model_file_digest=metadata.model.file_digest,
            input_diagnostics=(*inputs.diagnostics, *splits.diagnostics),
        ).select_checks(serving)
        _validate_target(runner)
        if progress is not suppress_progress and (cost := describe_training_cost(runner, serving)):
            print(cost, file=sys.stderr)
        runner = resolve_trainer(runner)
        arm_runner = ArmRunner(runner, trust_pickle)
        if config.suggest:
            require_candidates(runner)

        shared_outputs = runner.run_baseline_checks(serving)
        consistency = _check_splits(runner)
        if config.arms:
            outputs, comparison = arm_runner.compare_arms(shared_outputs)
        else:
            [outputs], comparison = runner.run_checks(runner.inputs.target, [serving], shared_outputs), None
        suggestion = suggest_hyperparameters(arm_runner, outputs, shared_outputs) if config.suggest else None
        if monitor:
            monitor.verify_responses()

    result = build_audit_result(
        config,
        metadata.model_copy(update={"checks": runner.check_names}),
        outputs.with_diagnostics(consistency),
        comparison=comparison,
        suggestion=suggestion,
    )
    if config.out:
        result.save(config.out)
    return result


def _split_inputs(inputs: AuditInputs, seed: int) -> Splits:
    if inputs.non_members:
        return split_records(inputs.members, inputs.non_members, inputs.population, inputs.columns.person, seed)
    return split_members(inputs.members, inputs.columns.person, seed)


def _build_executor(config: AuditConfig, inputs: AuditInputs, splits: Splits, progress: Progress) -> Executor:
    cache = Cache(None)
    if config.out:
        make_directory(output_directory := expand_user_path(config.out))
        cache = Cache(output_directory / CACHE_DIRECTORY)
    max_fits = None if config.jobs else max(1, _MAX_RECORDS_IN_TRAINING // len(splits.members.records))
    # A language model uses every core itself, and several would not fit in memory.
    jobs = (config.jobs or cpu_count()) if inputs.target.is_predictor else 1
    return Executor(jobs, cache, progress, max_concurrent_fits=max_fits)


def _can_test_inputs(runner: CheckRunner) -> bool:
    """Return whether a check relies on the splits being as declared, of a model whose predictions can show it."""
    return runner.inputs.target.is_predictor and any(check.runs_on_arms for check in runner.checks)


def _validate_target(runner: CheckRunner) -> None:
    """Reject a black box that is at chance on its members, unless that would spend an endpoint's queries."""
    may_query = "membership" in runner.check_names or not runner.config.endpoint
    if _can_test_inputs(runner) and runner.inputs.target.trainer is None and may_query:
        validate_target_skill(runner.inputs.target, runner.inputs.members, runner.config.seed)


def _check_splits(runner: CheckRunner) -> list[Diagnostic]:
    """Test that the members and non-members are as declared, where the membership check does not do so."""
    target, splits = runner.inputs.target, runner.splits
    can_compare = splits.has_non_members and (target.trainer or not runner.config.endpoint)
    if "membership" in runner.check_names or not (_can_test_inputs(runner) and can_compare):
        return []
    return [check_split_consistency(target, splits, runner.config.seed, runner.executor)]
