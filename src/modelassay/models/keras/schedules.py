"""Estimating the arguments of `fit` that a Keras model does not store, from its optimizer's step count."""

from collections.abc import Sequence
from math import ceil, floor
from typing import NamedTuple

import numpy as np
import pandas as pd

from modelassay.data.records import Records
from modelassay.models.base import Target

_BATCH_SIZE_PRIORS = {32: 40, 64: 17, 128: 15, 16: 7, 256: 7, 512: 4}
_BATCH_SIZE_PRIORS |= dict.fromkeys((4, 8, 10, 20, 50, 100, 200, 500, 1000, 1024, 2048), 1)
_VALIDATION_SPLIT_PRIORS = {0.0: 60, 0.2: 20, 0.1: 12, 0.15: 2, 0.25: 2, 0.3: 2, 0.33: 2}
_ROUND_EPOCHS_PRIOR = 4
_DEFAULT_BATCH_SIZE = 32
_MAX_TESTED_RECORDS = 4000
_MIN_Z_SCORE = 3.5


class Schedule(NamedTuple):
    """Arguments of `Model.fit`."""

    epochs: int
    batch_size: int
    validation_split: float = 0.0


def count_training_records(record_count: int, validation_split: float) -> int:
    """Return the number of leading records that `fit` trains on."""
    return max(1, floor(record_count * (1 - validation_split)))


def list_schedules(
    step_count: int,
    record_count: int,
    *,
    epochs: int | None = None,
    batch_size: int | None = None,
    steps_per_epoch: int | None = None,
) -> list[Schedule]:
    """Return the usual schedules that take exactly `step_count` steps, most probable first, or else an approximation.

    Args:
        step_count: The optimizer's number of steps; 0 if it is unknown, which requires `epochs`.
        record_count: The number of records that were passed to `fit`.
        epochs: The declared value, if any.
        batch_size: The declared value, if any.
        steps_per_epoch: The value in the model's history, if it has one.
    """
    priors: dict[Schedule, int] = {}
    for size, size_prior in ({batch_size: 1} if batch_size else _BATCH_SIZE_PRIORS).items():
        for split, split_prior in _VALIDATION_SPLIT_PRIORS.items():
            steps = ceil(count_training_records(record_count, split) / size)
            epoch_count, remainder = divmod(step_count, steps)
            if epoch_count and not remainder and epochs in (None, epoch_count) and steps_per_epoch in (None, steps):
                epochs_prior = _ROUND_EPOCHS_PRIOR if epoch_count % 5 == 0 or epoch_count < 5 else 1
                priors[Schedule(epoch_count, size, split)] = size_prior * split_prior * epochs_prior
    if priors:
        return sorted(priors, key=lambda schedule: -priors[schedule])
    batch_size = batch_size or (ceil(record_count / steps_per_epoch) if steps_per_epoch else _DEFAULT_BATCH_SIZE)
    return [Schedule(epochs or max(1, round(step_count / ceil(record_count / batch_size))), batch_size)]


def detect_validation_split(target: Target, members: Records, splits: Sequence[float]) -> float:
    """Return the one of `splits` whose trailing members the target fits significantly worse; 0 if there is none."""
    if not splits:
        return 0.0
    indices = np.arange(0, len(members), len(members) // _MAX_TESTED_RECORDS + 1)
    sample = members.select_rows(indices)
    scores = target.predict_scores(sample)
    # Ranks within each class, since the members may be sorted by class, and classes differ in difficulty.
    if scores.ndim == 1:
        losses, groups = np.abs(scores - sample.labels), np.zeros(len(sample))
    else:
        losses, groups = -scores[np.arange(len(sample)), sample.labels], sample.labels
    grouped_losses = pd.Series(losses).groupby(groups)
    ranks = ((grouped_losses.rank() - 0.5) / grouped_losses.transform("size")).to_numpy()

    def compute_z_score(split: float) -> float:
        held_out_ranks = ranks[indices >= count_training_records(len(members), split)]
        return float((held_out_ranks - 0.5).sum() * np.sqrt(12 / (max(len(held_out_ranks), 1) * (1 - split))))

    split = max(splits, key=compute_z_score)
    return split if compute_z_score(split) > _MIN_Z_SCORE else 0.0
