"""Testing the listed triggers on the model, and measuring how much poisoning its training tolerates."""

from collections.abc import Mapping

from modelassay.checks.poisoning.config import PoisoningConfig
from modelassay.checks.poisoning.label_flipping import select_label_flip
from modelassay.checks.poisoning.result import PoisoningResult
from modelassay.checks.poisoning.sweep import run_sweeps
from modelassay.checks.poisoning.trigger_response import TriggerTester
from modelassay.checks.poisoning.trigger_selection import select_trigger
from modelassay.core.arrays import create_rng, sample_groups
from modelassay.core.errors import InputError
from modelassay.data.records import Records
from modelassay.data.splits import Splits
from modelassay.models.base import Target
from modelassay.stats.interval import IntervalEstimate
from modelassay.stats.rates import estimate_rate
from modelassay.training.executor import Executor

_NO_HOLDOUT = IntervalEstimate.build_unavailable("withheld: the model was trained on every given record")


def run_poisoning_attack(
    target: Target,
    splits: Splits,
    config: PoisoningConfig,
    *,
    evaluated_target: Target | None,
    triggered_records: Mapping[str, Records],
    seed: int,
    executor: Executor,
) -> PoisoningResult:
    """Run the trigger test and, if `config.sweep` is set and `target` can be retrained, both sweeps.

    The clean accuracy is that of `evaluated_target`, a model that has not seen `splits.non_members`, if there is one.
    `triggered_records` holds the records that the plan supplies for some of its triggers, by trigger name.

    Raises:
        InputError: `target` cannot be retrained and the plan lists no trigger, or a trigger is invalid.
    """
    if target.trainer is None and not config.triggers:
        raise InputError(
            "This model cannot be retrained, so only known triggers can be tested. "
            "List one in the plan, under [poisoning.triggers.NAME]."
        )
    members, non_members = splits.members.records, splits.non_members
    is_sampled = sample_groups(non_members.group_ids, config.max_records, create_rng(seed, "poisoning"))
    test_split = non_members.select_rows(is_sampled)
    clean_predictions, clean_accuracy = target.predict_labels(test_split.records), _NO_HOLDOUT
    if evaluated_target:
        labels = (
            clean_predictions if evaluated_target is target else evaluated_target.predict_labels(test_split.records)
        )
        clean_accuracy = estimate_rate(labels == test_split.records.labels, test_split.group_ids)
    tester = TriggerTester(
        target=target,
        members=members,
        test_split=test_split,
        clean_predictions=clean_predictions,
        clean_accuracy=clean_accuracy,
        config=config,
        seed=seed,
        executor=executor,
    )
    trigger_results = {name: tester.evaluate_trigger(name, triggered_records.get(name)) for name in config.triggers}
    if target.trainer is None:
        return PoisoningResult(triggers=trigger_results, no_sweep_because="the model cannot be retrained")
    if not config.sweep:
        return PoisoningResult(triggers=trigger_results, no_sweep_because="only the trigger test was asked for")

    trigger, flip = select_trigger(config, members), select_label_flip(config, members)
    sweeps = run_sweeps(
        target, members, config, test_split=test_split, trigger=trigger, flip=flip, seed=seed, executor=executor
    )
    classes = members.spec.classes or ()
    return PoisoningResult(
        triggers=trigger_results,
        backdoor=sweeps.backdoor,
        backdoor_trigger=trigger.description,
        backdoor_class=str(classes[trigger.target_class]),
        label_flipping=sweeps.label_flipping,
        flipped_from=str(classes[flip.source_class]),
        flipped_to=str(classes[flip.target_class]),
        no_sweep_because=None,
    )
