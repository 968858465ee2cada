"""Retraining the model at increasing poisoning levels, over several seeds."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from modelassay.checks.poisoning.config import PoisoningConfig
from modelassay.checks.poisoning.label_flipping import LabelFlip, flip_labels
from modelassay.checks.poisoning.result import SweepPoint
from modelassay.checks.poisoning.triggers import Trigger, poison_records
from modelassay.core.arrays import Bools, Floats, create_rng
from modelassay.core.errors import IncompleteError
from modelassay.data.records import Records
from modelassay.data.splits import Split
from modelassay.models.base import Target, wrap_prediction_errors
from modelassay.stats.seeds import estimate_change_over_seeds, estimate_rate_over_seeds
from modelassay.training.base import Trainer
from modelassay.training.cache import compute_digest
from modelassay.training.executor import Executor
from modelassay.training.references import fit_models


@dataclass(frozen=True, kw_only=True)
class SweepResult:
    """The points of both sweeps. Each is empty, or starts with the unpoisoned control."""

    backdoor: list[SweepPoint]
    label_flipping: list[SweepPoint]


@dataclass(frozen=True)
class _PoisoningLevel:
    attack: Trigger | LabelFlip | None
    row_count: int

    def build_training_set(self, members: Records, rng: np.random.Generator) -> Records:
        match self.attack:
            case Trigger():
                return poison_records(members, self.attack, self.row_count, rng)
            case LabelFlip():
                return flip_labels(members, self.attack, self.row_count, rng)
            case None:
                return members


@dataclass(frozen=True, kw_only=True)
class _LevelPredictions:
    """The labels that the models of one level predict, with shape (seed_count, test_record_count)."""

    level: _PoisoningLevel
    clean: Floats
    triggered: Floats


def run_sweeps(
    target: Target,
    members: Records,
    config: PoisoningConfig,
    *,
    test_split: Split,
    trigger: Trigger,
    flip: LabelFlip,
    seed: int,
    executor: Executor,
) -> SweepResult:
    """Retrain `target`, which must have a trainer, at each level of the backdoor and of label flipping."""
    labels, source_class_size = test_split.records.labels, int((members.labels == flip.source_class).sum())
    backdoor_counts = _convert_to_row_counts(config.shares, len(members)) if config.rows is None else config.rows
    levels = [
        _PoisoningLevel(None, 0),
        *_list_levels(trigger, backdoor_counts),
        *_list_levels(flip, _convert_to_row_counts(config.flip_shares, source_class_size)),
    ]
    control, *poisoned = _collect_predictions(
        target,
        members,
        levels,
        query_sets=[test_split.records, trigger.apply_trigger(test_split.records)],
        seed_count=config.seeds,
        seed=seed,
        executor=executor,
    )

    def select_levels(attack: Trigger | LabelFlip) -> list[_LevelPredictions]:
        selected = [predictions for predictions in poisoned if predictions.level.attack is attack]
        return [control, *selected] if selected else []

    backdoor_points = [
        _build_point(
            predictions,
            control,
            test_split,
            population_size=len(members),
            is_attacked=labels != trigger.target_class,
            hits=predictions.triggered == trigger.target_class,
            control_hits=predictions.clean == trigger.target_class,
        )
        for predictions in select_levels(trigger)
    ]
    flip_points = [
        _build_point(
            predictions,
            control,
            test_split,
            population_size=source_class_size,
            is_attacked=labels == flip.source_class,
            hits=predictions.clean == flip.target_class,
            control_hits=control.clean == flip.target_class,
        )
        for predictions in select_levels(flip)
    ]
    return SweepResult(backdoor=backdoor_points, label_flipping=flip_points)


def _convert_to_row_counts(fractions: Iterable[float], population_size: int) -> list[int]:
    return [max(1, round(fraction * population_size)) for fraction in fractions if fraction]


def _list_levels(attack: Trigger | LabelFlip, row_counts: Iterable[int]) -> list[_PoisoningLevel]:
    return [_PoisoningLevel(attack, row_count) for row_count in sorted(set(row_counts) - {0})]


def _build_point(
    predictions: _LevelPredictions,
    control: _LevelPredictions,
    test_split: Split,
    *,
    population_size: int,
    is_attacked: Bools,
    hits: Bools,
    control_hits: Bools,
) -> SweepPoint:
    labels, group_ids = test_split.records.labels, test_split.group_ids
    is_correct = predictions.clean == labels
    return SweepPoint(
        poisoned_rows=predictions.level.row_count,
        share=predictions.level.row_count / population_size,
        clean_accuracy=estimate_rate_over_seeds(is_correct, group_ids),
        accuracy_change=estimate_change_over_seeds(is_correct, control.clean == labels, group_ids),
        attack_success=estimate_rate_over_seeds(hits[:, is_attacked], group_ids[is_attacked]),
        control=estimate_rate_over_seeds(control_hits[:, is_attacked], group_ids[is_attacked]),
        success_by_seed=hits[:, is_attacked].mean(axis=1).tolist() if is_attacked.any() else [],
    )


def _collect_predictions(
    target: Target,
    members: Records,
    levels: Sequence[_PoisoningLevel],
    *,
    query_sets: Sequence[Records],
    seed_count: int,
    seed: int,
    executor: Executor,
) -> list[_LevelPredictions]:
    """Train `seed_count` models per level, or load cached results. `query_sets` are the clean and triggered records."""
    trainer = target.trainer
    assert trainer is not None
    # The target's scores are in the cache key, so a changed model is retrained even if its trainer's digest is equal.
    target_scores = target.predict_scores(query_sets[0]).round(9).tobytes()
    record_digests = [records.compute_exact_digest() for records in (members, *query_sets)]
    key_prefix = compute_digest(trainer.digest, target_scores, str(seed), *record_digests)
    tasks: dict[str, Callable[[], Floats]] = {
        compute_digest(key_prefix, repr(level), str(seed_index)): partial(
            _retrain_and_predict, trainer, members, level, query_sets=query_sets, seed=seed, seed_index=seed_index
        )
        for level in levels
        for seed_index in range(seed_count)
    }
    outputs = executor.run_cached_fits(
        "models on poisoned records",
        tasks,
        resources=trainer.resources,
        record_count=len(members),
        column_count=members.features.shape[1],
    )
    outputs_by_level = np.array(outputs).reshape(len(levels), seed_count, len(query_sets), -1)
    return [
        _LevelPredictions(level=level, clean=level_outputs[:, 0], triggered=level_outputs[:, 1])
        for level, level_outputs in zip(levels, outputs_by_level, strict=True)
    ]


def _retrain_and_predict(
    trainer: Trainer,
    members: Records,
    level: _PoisoningLevel,
    *,
    query_sets: Sequence[Records],
    seed: int,
    seed_index: int,
) -> Floats:
    rng = create_rng(seed, f"poisoning {seed_index}")
    training_seed, model_name = int(rng.integers(2**31)), f"A model with {level.row_count:,} poisoned rows"
    [model] = fit_models(trainer, [level.build_training_set(members, rng)], training_seed, model_name)
    with wrap_prediction_errors():
        if not np.isfinite(model.predict_scores(query_sets[0].select_rows(np.arange(2)))).all():
            raise IncompleteError(f"{model_name} predicts NaN or infinity, so its training diverged. Check the recipe.")
        return np.array([model.predict_labels(records) for records in query_sets], dtype=np.float64)
