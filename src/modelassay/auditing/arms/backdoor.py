"""Measuring how well each defence arm resists a backdoor."""

from dataclasses import dataclass

from modelassay.auditing.check_runner import CheckRunner
from modelassay.checks.poisoning.result import PoisoningResult
from modelassay.checks.poisoning.trigger_builders import list_trigger_variants
from modelassay.checks.poisoning.trigger_selection import select_trigger
from modelassay.checks.poisoning.triggers import Trigger, compute_trigger_hits, poison_records
from modelassay.core.arrays import Bools, create_rng
from modelassay.core.errors import InputError
from modelassay.defences.arms import retrain_target
from modelassay.models.base import Target


@dataclass(frozen=True)
class BackdoorTest:
    """A trigger, and the number of poisoned records to inject; 0 if the members already hold the backdoor."""

    trigger: Trigger
    injected_count: int

    @property
    def description(self) -> str:
        """The trigger, and how it enters each arm's training set."""
        if self.injected_count:
            return (
                f"{self.trigger.description}, planted in {self.injected_count:,} rows for one more training of each arm"
            )
        return f"{self.trigger.description}, in the members already"

    def compute_hits(self, target: Target, runner: CheckRunner) -> Bools:
        """Return, for each non-member of another class, whether the trigger gives it the attacker's class."""
        if self.injected_count and target.trainer:
            seed = runner.config.seed
            poisoned = poison_records(
                runner.inputs.members, self.trigger, self.injected_count, create_rng(seed, "arms")
            )
            target = retrain_target(target, target.trainer, poisoned, seed)
        return compute_trigger_hits(target, runner.splits.non_members.records, self.trigger)


def select_backdoor_test(runner: CheckRunner, poisoning: PoisoningResult) -> BackdoorTest | None:
    """Return a test of a listed trigger that the model responds to, or else of one to inject; None if neither works."""
    config, members = runner.config, runner.inputs.members
    responding = {
        name: trigger
        for name, result in poisoning.triggers.items()
        if result.responds and ((trigger := config.poisoning.triggers[name]).values or trigger.patch or trigger.phrase)
    }
    if not members.spec.classes or not (responding or runner.inputs.target.trainer):
        return None
    try:
        selected = select_trigger(
            config.poisoning.model_copy(update={"triggers": responding or config.poisoning.triggers}), members
        )
    except InputError:
        if config.comparison.effect == "backdoor":
            raise
        return None
    if not responding:
        return BackdoorTest(selected, injected_count=max(1, round(config.comparison.poison_share * len(members))))
    name = next(iter(responding))
    variants = list_trigger_variants(selected, responding[name], members)
    worst = next((variant for variant in variants if variant.variant == poisoning.triggers[name].variant), selected)
    return BackdoorTest(worst, injected_count=0)
