"""Attaching the plan's sample weights to the records and to the target's trainer."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from modelassay.auditing.config import BALANCED
from modelassay.auditing.loading.base import ParsedInputs
from modelassay.core.arrays import Floats, create_rng
from modelassay.core.errors import InputError
from modelassay.data.featurization import Featurizer
from modelassay.data.records import WEIGHT_COLUMN, Records
from modelassay.models.base import Target
from modelassay.training.weighting import SampleWeightTrainer, Weighting

_MAX_DONOR_COUNT = 20_000
_MIN_LEAF_SIZE = 10
_MAX_SOURCE_ROW_RATIO = 1.05
"""The members' source may have this many rows per member, since parsing drops a few."""


def apply_sample_weights[InputsT: ParsedInputs](inputs: InputsT, *, setting: str | None, weights: Any) -> InputsT:
    """Return `inputs` with a weight for each record, and a trainer that applies them. Without weights, no change.

    Args:
        inputs: If the plan names a weight column, the members already have it.
        setting: The plan's `sample_weight`: a column name, "balanced" or None.
        weights: One number for each row of the members' source, or None.

    Raises:
        InputError: The weights are invalid, or the trainer does not support them.
    """
    members = inputs.members if weights is None else _attach_weight_array(inputs.members, weights)
    return replace(
        inputs,
        target=_apply_weighting(inputs.target, _build_weighting(setting, members)),
        members=members,
        non_members=inputs.non_members and _impute_weights(inputs.non_members, members),
        population=inputs.population and _impute_weights(inputs.population, members),
    )


def _attach_weight_array(members: Records, weights: Any) -> Records:
    try:
        values = np.asarray(weights, dtype=np.float64)
    except TypeError, ValueError:
        values = np.empty(0)
    if values.ndim != 1 or not members.row_numbers.max() <= len(values) <= _MAX_SOURCE_ROW_RATIO * len(members):
        raise InputError(
            f"sample_weight must be a column name, 'balanced', or {len(members):,} numbers, one for each member."
        )
    return _set_weights(members, values[members.row_numbers - 1])


def _build_weighting(setting: str | None, members: Records) -> Weighting:
    if setting == BALANCED:
        if members.spec.classes is None or members.spec.outputs:
            raise InputError(
                "sample_weight = 'balanced' needs a classifier of one label. Otherwise, name a column of weights."
            )
        return Weighting(is_balanced=True)
    if WEIGHT_COLUMN not in members.metadata:
        return Weighting()
    weights = _get_weights(members)
    if (is_invalid := ~(np.isfinite(weights) & (weights >= 0))).any():
        raise InputError(
            f"sample_weight is missing or negative in row {members.row_numbers[is_invalid][0]} of the members."
        )
    return Weighting(uses_column=True)


def _apply_weighting(target: Target, weighting: Weighting) -> Target:
    if weighting == Weighting() or target.trainer is None:
        return replace(target, weighting=weighting)
    if not isinstance(target.trainer, SampleWeightTrainer):
        raise InputError(
            f"sample_weight is set, but the trainer of {target.description} supports no sample weights. Remove it, "
            "or pass a training function with --train (in Python, recipe=)."
        )
    return replace(target, trainer=target.trainer.with_sample_weights(weighting), weighting=weighting)


def _impute_weights(records: Records, members: Records) -> Records:
    """Give each record without a weight that of a random similar member, since reference models train on it too.

    Members are similar if they share a leaf of a regression tree that predicts their weights.
    """
    if WEIGHT_COLUMN not in members.metadata:
        return records
    weights = _get_weights(records) if WEIGHT_COLUMN in records.metadata else np.full(len(records), np.nan)
    if (is_missing := ~(weights >= 0)).any():
        rng = create_rng(0, "sample weights")
        donors = members.select_rows(rng.permutation(len(members))[:_MAX_DONOR_COUNT])
        featurizer, donor_weights = Featurizer(donors, with_label=True), _get_weights(donors)
        donor_matrix = featurizer(donors).ordinal_matrix
        tree = DecisionTreeRegressor(min_samples_leaf=_MIN_LEAF_SIZE, random_state=0).fit(donor_matrix, donor_weights)
        donor_leaves = tree.apply(donor_matrix)
        leaves = tree.apply(featurizer(records.select_rows(is_missing)).ordinal_matrix)
        order = np.argsort(donor_leaves)
        starts, ends = (np.searchsorted(donor_leaves[order], leaves, side) for side in ("left", "right"))
        weights[is_missing] = donor_weights[order[rng.integers(starts, ends)]]
    return _set_weights(records, weights)


def _get_weights(records: Records) -> Floats:
    return records.metadata[WEIGHT_COLUMN].to_numpy(np.float64, copy=True)


def _set_weights(records: Records, weights: Floats) -> Records:
    return replace(records, metadata=records.metadata.assign(**{WEIGHT_COLUMN: weights}))
