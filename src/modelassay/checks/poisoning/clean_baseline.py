"""The effect of a trigger on models that were never poisoned, since a pattern can be legitimate evidence of a class.

Non-members often come from the same source as the members, including any poison. A baseline that learned the backdoor
from them would make it look legitimate, so records that contain a rare trigger are excluded from its training set.
A baseline may not extrapolate either, unless the target looks linear and no member contains the trigger.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from modelassay.checks.extraction.learners import ModelFamily, build_label_learner, list_model_families
from modelassay.checks.extraction.surrogates import EncodedRecords, SurrogateTrainingSet, predict_labels
from modelassay.checks.features import get_numeric_features
from modelassay.checks.poisoning.triggers import Trigger
from modelassay.core.arrays import Bools, Ints, assign_group_folds
from modelassay.data.featurization import Featurizer
from modelassay.data.records import Records
from modelassay.data.splits import Split
from modelassay.stats.estimates import estimate_mean_rate, estimate_unpaired_difference
from modelassay.stats.interval import IntervalEstimate
from modelassay.stats.rates import estimate_advantage
from modelassay.training.executor import Executor

_MAX_POISON_FRACTION = 0.15
"""A pattern in a larger fraction of the non-members is treated as legitimate."""
_SIGNIFICANCE_LEVEL = 0.001
_FOLD_COUNT = 2


@dataclass(frozen=True, kw_only=True)
class CleanBaseline:
    """Whether clean models predict the trigger's target class, by model family and test record.

    Attributes:
        control_hits: Without the trigger.
        triggered_hits: With the trigger.
        closest_family: The family that agrees with the target most often.
        group_ids: The test records' groups.
    """

    control_hits: Mapping[ModelFamily, Bools]
    triggered_hits: Mapping[ModelFamily, Bools]
    closest_family: ModelFamily
    group_ids: Ints

    def estimate_effect(self, mask: Bools) -> IntervalEstimate:
        """Return the effect on the test records in `mask`: the closest family's, or the second largest if larger."""
        effects = {
            family: estimate_advantage(hits[mask], self.control_hits[family][mask], self.group_ids[mask])
            for family, hits in self.triggered_hits.items()
        }
        second_largest = sorted(effects.values(), key=lambda effect: effect.value or 0)[-2]
        return max(effects[self.closest_family], second_largest, key=lambda effect: effect.value or 0)


def train_clean_baseline(
    trigger: Trigger,
    *,
    members: Records,
    test_split: Split,
    target_predictions: Ints,
    non_members_are_clean: bool,
    rng: np.random.Generator,
    executor: Executor,
) -> CleanBaseline | None:
    """Cross-fit one model of each family on `test_split`, for which the target predicts `target_predictions`.

    Returns:
        None if the trigger is significantly more frequent among the members, which is itself evidence of poisoning.
    """
    records = test_split.records
    is_triggered_member, is_triggered_non_member = trigger.has_trigger(members), trigger.has_trigger(records)
    excess_frequency = estimate_unpaired_difference(
        estimate_mean_rate(is_triggered_member.astype(float)), estimate_mean_rate(is_triggered_non_member.astype(float))
    )
    if excess_frequency.bounds(_SIGNIFICANCE_LEVEL)[0] > 0:
        return None
    is_trusted = ~is_triggered_non_member
    if non_members_are_clean or is_triggered_non_member.mean() > _MAX_POISON_FRACTION:
        is_trusted = np.ones(len(records), dtype=bool)
    clipped_trigger = _clip_to_observed_range(trigger, records.select_rows(is_trusted))
    cross_fit = partial(
        _predict_out_of_fold,
        records=records,
        query_sets=[records, clipped_trigger.apply_trigger(records), trigger.apply_trigger(records)],
        folds=assign_group_folds(test_split.group_ids, _FOLD_COUNT, rng),
        is_trusted=is_trusted,
    )
    families = list_model_families(len(records.spec.classes or ()))
    outputs = executor.run_tasks("Training clean baseline models", [partial(cross_fit, family) for family in families])
    control, clipped, unclipped = (dict(zip(families, group, strict=True)) for group in zip(*outputs, strict=True))
    closest_family = max(families, key=lambda family: (control[family] == target_predictions).mean())
    triggered = dict(clipped)
    if closest_family == "linear" and not is_triggered_member.any():
        triggered["linear"] = unclipped["linear"]
    return CleanBaseline(
        control_hits={family: control[family] == trigger.target_class for family in families},
        triggered_hits={family: triggered[family] == trigger.target_class for family in families},
        closest_family=closest_family,
        group_ids=test_split.group_ids,
    )


def _clip_to_observed_range(trigger: Trigger, records: Records) -> Trigger:
    observed = get_numeric_features(records, list(trigger.numeric_values))
    values = np.fmin(
        np.fmax([*trigger.numeric_values.values()], np.nanmin(observed, axis=0)), np.nanmax(observed, axis=0)
    )
    return replace(trigger, numeric_values=dict(zip(trigger.numeric_values, values, strict=True)))


def _predict_out_of_fold(
    family: ModelFamily, *, records: Records, query_sets: Sequence[Records], folds: Ints, is_trusted: Bools
) -> Ints:
    """Return labels of shape (len(query_sets), len(records)), each from a model trained on the other fold."""
    predictions = np.empty((len(query_sets), len(records)), dtype=np.int64)
    for fold in range(_FOLD_COUNT):
        is_in_fold = folds == fold
        training_records = records.select_rows(~is_in_fold & is_trusted)
        featurizer = Featurizer(training_records)
        model = build_label_learner(family).fit(SurrogateTrainingSet.from_ground_truth(training_records, featurizer))
        for index, queries in enumerate(query_sets):
            inputs = EncodedRecords.from_records(queries.select_rows(is_in_fold), featurizer)
            predictions[index, is_in_fold] = predict_labels(model, inputs)
    return predictions
