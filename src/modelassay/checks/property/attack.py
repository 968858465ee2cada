"""Inferring a group's fraction from reference models trained at several fractions (Suri and Evans, arXiv 2109.06024).

A meta-model is trained on the reference models of one half of the records, and evaluated on those of the other half.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from modelassay.checks.context import AuditContext
from modelassay.checks.groups import MIN_GROUP_SIZE, assign_group_names
from modelassay.checks.membership.trainers import build_trainer_search, find_trainer
from modelassay.checks.property.config import PropertyConfig
from modelassay.checks.property.probes import build_probe_set
from modelassay.checks.property.result import PropertyResult
from modelassay.core.arrays import Bools, Floats, Ints, assign_group_folds, create_rng, sample_groups
from modelassay.core.errors import InputError, suggest_name
from modelassay.data.column_index import find_column_name
from modelassay.data.records import concatenate_records
from modelassay.hardening import HardeningConfig
from modelassay.stats.interval import IntervalEstimate
from modelassay.stats.rates import compute_wilson_interval, compute_z_critical
from modelassay.training.references import collect_reference_outputs

_GROUP_FRACTIONS = (0.2, 0.8, 0.35, 0.65)
_MAX_PROBE_COUNT = 3000
_MIN_STRATUM_SIZE = MIN_GROUP_SIZE // 4
_MIN_RELATIVE_TRAINING_SIZE = 0.75
"""Reference models with a much smaller training set than the target's predict differently at any group fraction."""


@dataclass(frozen=True, kw_only=True)
class _ReferenceDesign:
    """For each reference model: the group's fraction, its half of the records, and its row of `training_masks`."""

    fractions: Floats
    halves: Ints
    training_masks: Bools
    training_size: int


def run_property_inference(context: AuditContext, config: PropertyConfig) -> PropertyResult:
    """Measure how well a meta-model infers the group's fraction, and apply it to the target.

    Raises:
        InputError: The group does not exist, or too few records are inside or outside it.
    """
    target, seed, executor = context.exact_target, context.seed, context.executor
    members, held_out, rng = context.splits.members, context.splits.held_out, create_rng(seed, "property")
    column = (
        find_column_name(config.column or "", context.sensitive_columns, "The plan") or context.sensitive_columns[0]
    )
    splits = [held_out, members, context.splits.attacker]
    records = concatenate_records([split.records for split in splits])
    group_ids = np.concatenate([split.group_ids for split in splits])
    group_names = assign_group_names(records, column).astype(str)
    group_name = _select_group(group_names, column, config.value)
    is_in_group = (group_names == group_name).to_numpy(bool)

    probe_count = min(_MAX_PROBE_COUNT, len(held_out.records) // 2)
    is_probe = np.isin(group_ids, held_out.group_ids[sample_groups(held_out.group_ids, probe_count, rng)])
    # Reference models must reveal no more than the target does.
    hardening = HardeningConfig(label_only=True) if target.output_type == "labels" else context.hardening
    probes = build_probe_set(records.select_rows(is_probe), is_in_group[is_probe], column=column, hardening=hardening)
    design = _build_reference_design(
        is_in_group[~is_probe],
        group_ids[~is_probe],
        model_count=config.references,
        max_training_size=len(members.records),
        group_description=f"{column} = {group_name}",
        rng=rng,
    )
    trainer = target.trainer or find_trainer(
        target, build_trainer_search(target, members.records, held_out.records, seed=seed, executor=executor)
    )
    target_features = probes.compute_model_features(target)
    reference_features = collect_reference_outputs(
        trainer,
        records.select_rows(~is_probe),
        design.training_masks,
        probes.compute_model_features,
        target_outputs=target_features,
        seed=seed,
        executor=executor,
    )

    predictions = _predict_out_of_fold(reference_features, design)
    accuracy = _estimate_majority_accuracy(predictions, design)
    if design.training_size >= _MIN_RELATIVE_TRAINING_SIZE * len(members.records):
        prediction = _fit_meta_model(reference_features, design.fractions).predict(target_features[None])[0]
        inferred_fraction = _build_prediction_interval(float(prediction), predictions - design.fractions)
    else:
        inferred_fraction = IntervalEstimate.build_unavailable(
            "the reference models have far fewer training records than the model; pass a larger population"
        )
    member_rows = slice(len(held_out.records), len(held_out.records) + len(members.records))
    return PropertyResult(
        column=column,
        group=group_name,
        accuracy=accuracy,
        advantage=accuracy.transform_scale(lambda rate: max(0.0, 2 * rate - 1)),
        inferred_share=inferred_fraction,
        true_share=round(float(is_in_group[member_rows].mean()), 2),
        reference_records=design.training_size,
    )


def _select_group(group_names: pd.Series[str], column: str, requested_value: str | None) -> str:
    """Return the name of the group that matches `requested_value`; by default the second largest."""
    counts = group_names.value_counts()
    names_by_key = {str(name).casefold(): str(name) for name in counts.index[counts >= MIN_GROUP_SIZE]}
    if requested_value is None:
        if len(names_by_key) < 2:
            raise InputError(
                f"The column {column!r} does not have two groups of at least {MIN_GROUP_SIZE} records. Set "
                "property.column to another column."
            )
        return list(names_by_key.values())[1]
    if (key := requested_value.strip().casefold()) not in names_by_key:
        raise InputError(
            f"property.value is invalid: the column {column!r} has no group {requested_value!r} of at least "
            f"{MIN_GROUP_SIZE} records. {suggest_name(requested_value, names_by_key.values())}"
        )
    return names_by_key[key]


def _build_reference_design(
    is_in_group: Bools,
    group_ids: Ints,
    *,
    model_count: int,
    max_training_size: int,
    group_description: str,
    rng: np.random.Generator,
) -> _ReferenceDesign:
    """Sample equally large training sets, alternately from each half of the records, at each group fraction in turn."""
    model_indices = np.arange(model_count)
    fractions, model_halves = np.take(_GROUP_FRACTIONS, model_indices // 2, mode="wrap"), model_indices % 2
    record_halves = assign_group_folds(group_ids, 2, rng)
    group_rows = [np.flatnonzero((record_halves == half) & is_in_group) for half in (0, 1)]
    other_rows = [np.flatnonzero((record_halves == half) & ~is_in_group) for half in (0, 1)]
    min_stratum_size = min(len(rows) for rows in group_rows + other_rows)
    if min_stratum_size < _MIN_STRATUM_SIZE:
        raise InputError(
            f"Too few records are inside or outside the group {group_description}: one half of the records has "
            f"{min_stratum_size}, and needs {_MIN_STRATUM_SIZE}. Pass more with --population, or change property.value."
        )
    training_size = min(max_training_size, int(min_stratum_size / max(_GROUP_FRACTIONS)))
    training_masks = np.zeros((model_count, len(is_in_group)), dtype=bool)
    for mask, half, fraction in zip(training_masks, model_halves, fractions, strict=True):
        group_size = round(fraction * training_size)
        mask[rng.permutation(group_rows[half])[:group_size]] = True
        mask[rng.permutation(other_rows[half])[: training_size - group_size]] = True
    return _ReferenceDesign(
        fractions=fractions, halves=model_halves, training_masks=training_masks, training_size=training_size
    )


def _fit_meta_model(model_features: Floats, fractions: Floats) -> Pipeline:
    return make_pipeline(StandardScaler(), RidgeCV(np.geomspace(1, 1000, 7))).fit(model_features, fractions)


def _predict_out_of_fold(reference_features: Floats, design: _ReferenceDesign) -> Floats:
    """Return each reference model's fraction, as predicted by the meta-model of the other half."""
    predictions = np.empty(len(design.fractions))
    for half in (0, 1):
        is_test = design.halves == half
        meta_model = _fit_meta_model(reference_features[~is_test], design.fractions[~is_test])
        predictions[is_test] = meta_model.predict(reference_features[is_test])
    return predictions


def _estimate_majority_accuracy(predictions: Floats, design: _ReferenceDesign) -> IntervalEstimate:
    """Return how often `predictions` tell whether the group was the majority."""
    # Each half has its own records, which add the same bias to all of its reference models.
    half_medians = np.array([np.median(predictions[design.halves == half]) for half in (0, 1)])
    accuracy = float(np.mean((predictions > half_medians[design.halves]) == (design.fractions > 0.5)))
    # A chance correlation between the halves affects both directions alike, so only half of the models are independent.
    effective_size = len(predictions) / 2
    return IntervalEstimate.from_bounds(
        accuracy,
        len(predictions),
        lambda tail: compute_wilson_interval(accuracy, effective_size, compute_z_critical(tail)),
    )


def _build_prediction_interval(fraction: float, validation_errors: Floats) -> IntervalEstimate:
    """Return `fraction` with a t-interval from the meta-model's errors on held-out reference models."""
    root_mean_square_error = float(np.sqrt(np.square(validation_errors).mean()))

    def compute_bounds(tail: float) -> tuple[float, float]:
        half_width = -float(stdtrit(len(validation_errors) // 2, tail)) * root_mean_square_error
        return fraction - half_width, fraction + half_width

    interval = IntervalEstimate.from_bounds(fraction, len(validation_errors), compute_bounds)
    return interval.transform_scale(lambda value: min(1.0, max(0.0, value)))
