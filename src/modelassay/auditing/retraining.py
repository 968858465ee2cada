"""Verifying the trainer before the work that relies on it: defence arms, and an audit without non-members."""

from dataclasses import replace

from modelassay.auditing.check_runner import CheckRunner
from modelassay.checks.membership.target_skill import validate_target_skill
from modelassay.checks.membership.trainers import build_fidelity_diagnostic, build_trainer_search, verify_trainer
from modelassay.core.errors import InputError
from modelassay.core.frozen import Diagnostic
from modelassay.training.proxies import ProxyTrainer

_RESPLIT_MESSAGE = (
    "No non-members were given, so the model was retrained on a random 80% of the members, and tested on the rest. "
    "That measures the training recipe on these records, and misses any leak of a step that was fitted outside the "
    "model, such as target encoding. A test set (--non-members) would test the model itself."
)


def resolve_trainer(runner: CheckRunner) -> CheckRunner:
    """Return `runner` with the trainer that best reproduces the target, and without the checks that then cannot run.

    Raises:
        InputError: There are no non-members, no trainer reproduces the target, and the plan requires a holdout.
    """
    config, splits, target = runner.config, runner.splits, runner.inputs.target
    compares_defences = bool(config.arms or config.suggest)
    if splits.has_non_members and not (target.trainer and compares_defences):
        return runner
    members = (splits.resplit_members or splits.members).records
    non_members = splits.non_members.records if splits.has_non_members else None
    search = build_trainer_search(target, members, non_members, seed=config.seed, executor=runner.executor)
    trainer, fidelity = verify_trainer(target, search)
    if not isinstance(trainer, ProxyTrainer):
        target = replace(target, trainer=trainer)
        runner = replace(runner, inputs=replace(runner.inputs, target=target))
    if splits.has_non_members:
        return runner
    if fidelity.passed:
        diagnostic = Diagnostic(name="holdout", passed=False, message=_RESPLIT_MESSAGE)
        return replace(runner, resplit_trainer=trainer, input_diagnostics=(*runner.input_diagnostics, diagnostic))
    validate_target_skill(target, members, config.seed)
    skipped = [check.name for check in runner.checks if check.requires_holdout]
    if compares_defences or any(map(runner.is_required, skipped)):
        cause = build_fidelity_diagnostic(target, trainer, fidelity).message
        raise InputError(f"Without --non-members this audit needs a trainer that reproduces the model. {cause}")
    message = "No non-members were given, and no trainer reproduces the model."
    if skipped:
        message += f" These checks were therefore not run: {', '.join(skipped)}."
    return runner.with_skipped_checks(skipped, [Diagnostic(name="holdout", passed=False, message=message)])
