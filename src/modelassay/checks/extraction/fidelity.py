"""Measuring how often a surrogate agrees with the target, on records that it was not trained on."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from modelassay.checks.extraction.surrogates import EncodedRecords, Surrogate, predict_labels
from modelassay.core.arrays import Bools, Ints
from modelassay.data.featurization import Featurizer
from modelassay.data.splits import Split
from modelassay.models.base import Target
from modelassay.stats.interval import IntervalEstimate
from modelassay.stats.rates import estimate_advantage

_TOLERANCE_IN_STANDARD_DEVIATIONS = 0.1


@dataclass(frozen=True)
class FidelityEvaluator:
    """A validation or test set, with the target's predictions on it."""

    inputs: EncodedRecords
    group_ids: Ints
    target_predictions: NDArray[Any]

    @classmethod
    def from_split(cls, split: Split, target: Target, featurizer: Featurizer) -> Self:
        """Query `target` on `split`. These queries do not count against the attacker's budget."""
        inputs = EncodedRecords.from_records(split.records, featurizer)
        return cls(inputs, split.group_ids, target.predict_labels(split.records))

    @property
    def tolerance(self) -> float | None:
        """The largest difference between regression values that counts as agreement; None for a classifier."""
        if self.inputs.records.spec.classes:
            return None
        return _TOLERANCE_IN_STANDARD_DEVIATIONS * float(self.target_predictions.std())

    def compute_agreement(self, surrogate: Surrogate) -> Bools:
        """Return whether `surrogate` agrees with the target, for each record."""
        return self._match_predictions(predict_labels(surrogate, self.inputs))

    def compute_constant_agreement(self) -> Bools:
        """Return the per-record agreement of the best constant prediction."""
        constants = np.unique(np.quantile(self.target_predictions, np.linspace(0, 1, 101), method="nearest"))
        return max(map(self._match_predictions, constants), key=np.count_nonzero)

    def compute_utility(self, surrogate: Surrogate) -> float:
        """Return the accuracy of `surrogate` on the ground-truth labels, or its negative mean squared error."""
        predictions, labels = predict_labels(surrogate, self.inputs), self.inputs.records.labels
        if self.tolerance is None:
            return float(np.mean(predictions == labels))
        return float(-np.mean(np.square(predictions - labels)))

    def estimate_mea(self, surrogate_agreement: Bools, baseline_agreement: Bools) -> IntervalEstimate:
        """Return the model extraction advantage, (surrogate - baseline) / (1 - baseline), clipped to [0, 1]."""
        advantage = estimate_advantage(surrogate_agreement, baseline_agreement, self.group_ids)
        return advantage.transform_scale(lambda value: min(1.0, max(0.0, value)))

    def _match_predictions(self, predictions: Any) -> Bools:
        rounding_error = 1e-9 * np.abs(self.target_predictions)  # a constant target has a tolerance of 0
        return np.asarray(np.abs(predictions - self.target_predictions) <= (self.tolerance or 0) + rounding_error)
