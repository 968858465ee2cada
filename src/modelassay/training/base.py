"""The protocols of trained models, and of the trainers that produce them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from modelassay.core.arrays import Floats
from modelassay.data.records import Records
from modelassay.training.resources import Resources


@runtime_checkable
class Predictor(Protocol):
    """A trained classifier or regressor."""

    def predict_scores(self, records: Records) -> Floats:
        """Return probabilities, one column for each of `records.spec.classes`, or a regressor's values."""

    def predict_labels(self, records: Records) -> NDArray[Any]:
        """Return the final predictions, encoded like `records.labels`."""


class Trainer[ModelT = Predictor](Protocol):
    """Trains new models in the way that the target was trained: predictors, unless the target is a language model."""

    @property
    def digest(self) -> str:
        """The cache key, which must change whenever the same records and seed could give a different model."""

    @property
    def resources(self) -> Resources:
        """What one fit requires, by which the executor schedules it."""

    def fit(self, records: Records, seed: int) -> ModelT:
        """Train and return a new model. The same `records` and `seed` must give the same model."""


@runtime_checkable
class BatchTrainer(Protocol):
    """A trainer that trains several models together faster than sequentially."""

    @property
    def group_size(self) -> int:
        """The maximum number of models in one call of `fit_batch`."""

    def fit_batch(self, training_sets: Sequence[Records], seed: int, /) -> list[Predictor]:
        """Train and return one model for each of `training_sets`."""


@runtime_checkable
class TunableTrainer(Protocol):
    """A trainer whose hyperparameters can be changed, as a defence arm does."""

    def with_hyperparameters(self, hyperparameters: Mapping[str, Any], /) -> Trainer:
        """Return a copy with these hyperparameters. An unknown name raises InputError."""


@runtime_checkable
class RegularizableTrainer(TunableTrainer, Protocol):
    """A trainer that knows which of its hyperparameters reduce memorization, as `suggest` requires."""

    def list_regularization_candidates(self) -> list[dict[str, Any]]:
        """Return arguments for `with_hyperparameters`, from weak to strong, omitting the current values."""


@runtime_checkable
class PrivateTrainer(Protocol):
    """A trainer with a differentially private variant, such as DP-SGD. An arm's `epsilon` selects that variant."""

    def with_privacy_budget(self, *, epsilon: float, delta: float) -> Trainer:
        """Return a copy whose fits are (`epsilon`, `delta`)-differentially private, or raise InputError."""


@runtime_checkable
class DistillableTrainer(Protocol):
    """A trainer that can fit another classifier's probabilities instead of the labels."""

    def with_teacher(self, teacher: Callable[[Records], Floats], *, epoch_fraction: float) -> Trainer:
        """Return a copy that fits the probabilities from `teacher`, for that fraction of its usual epochs."""


@runtime_checkable
class ApproximableTrainer(Protocol):
    """A trainer with optimizations that make reference models cheaper to train."""

    def reduce_ensemble_size(self) -> Trainer | None:
        """Return a much cheaper trainer whose models memorize nearly as much; None if there is none."""

    def split_preprocessing(self, pool: Records) -> tuple[Trainer, Callable[[Records], Records]] | None:
        """Return the trainer of the final estimator, and its preprocessing fitted once on `pool`.

        The result is None if sharing the preprocessing would change the models.
        """


@dataclass(frozen=True)
class ConstantClassifier:
    """Predicts one class, as any classifier does whose training set has only that class."""

    label: int

    def predict_scores(self, records: Records) -> Floats:
        """Return probability 1 for `label` and 0 for all other classes."""
        return np.eye(len(records.spec.classes or ())).take(self.predict_labels(records), axis=0)

    def predict_labels(self, records: Records) -> NDArray[Any]:
        """Return `label` for each record."""
        return np.full(len(records), self.label)
