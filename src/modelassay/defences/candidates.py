"""The hyperparameter changes that `suggest` tries."""

from typing import Any

from modelassay.training.base import RegularizableTrainer, Trainer

Hyperparameters = dict[str, Any]


def list_candidates(trainer: Trainer | None) -> list[Hyperparameters]:
    """Return the trainer's regularization candidates in order of increasing strength; none if it knows none."""
    return trainer.list_regularization_candidates() if isinstance(trainer, RegularizableTrainer) else []
