"""Sample weights, class weights and oversampling: training steps that a fitted model does not store."""

from dataclasses import dataclass, replace
from typing import Literal, Protocol, Self, runtime_checkable

import numpy as np

from modelassay.core.arrays import Floats, create_rng
from modelassay.data.oversampling import oversample_records
from modelassay.data.records import WEIGHT_COLUMN, Records
from modelassay.training.base import Trainer


@dataclass(frozen=True)
class Weighting:
    """How much each record counts in a fit. The default gives all records the same weight."""

    uses_column: bool = False
    """Whether the records' sample weight column applies."""
    is_balanced: bool = False
    """Whether each class is weighted by the inverse of its frequency."""
    class_weights: tuple[float, ...] | None = None
    """A weight for each class index."""
    oversampling: Literal["duplicates", "smote"] | None = None
    """How minority classes are oversampled before the weights apply."""

    def apply_to_records(self, records: Records, seed: int) -> tuple[Records, Floats | None]:
        """Return the training records and their weights; the weights are None if they are all equal."""
        if self.oversampling:
            rng = create_rng(seed, "oversampling")
            records = oversample_records(records, rng, interpolate=self.oversampling == "smote")
        factors = []
        if self.uses_column:
            factors.append(records.metadata[WEIGHT_COLUMN].to_numpy(np.float64))
        if self.is_balanced:
            counts = np.bincount(records.labels)
            factors.append(len(records) / (np.count_nonzero(counts) * counts[records.labels]))
        if self.class_weights:
            factors.append(np.array(self.class_weights)[records.labels])
        return records, np.prod(factors, axis=0) if factors else None

    def scale_classes(self, factors: Floats) -> Weighting:
        """Return a copy whose class weights are multiplied by `factors`."""
        weights = factors * np.array(self.class_weights or 1.0)
        return replace(self, class_weights=tuple(float(f"{weight:.3g}") for weight in weights))

    def describe_steps(self) -> list[str]:
        """Return one phrase for each step that differs from the default."""
        phrases = {
            "the given sample weights": self.uses_column,
            "balanced class weights": self.is_balanced,
            "estimated class weights": self.class_weights is not None,
            "random oversampling": self.oversampling == "duplicates",
            "SMOTE oversampling": self.oversampling == "smote",
        }
        return [phrase for phrase, applies in phrases.items() if applies]


@runtime_checkable
class SampleWeightTrainer(Protocol):
    """A trainer that supports the plan's `sample_weight`."""

    def with_sample_weights(self, weighting: Weighting) -> Trainer:
        """Return a copy that applies `weighting` in each fit and includes it in its digest, or raise InputError."""


@runtime_checkable
class WeightedTrainer(Protocol):
    """A trainer that can apply a `Weighting`."""

    @property
    def weighting(self) -> Weighting:
        """The weighting that each fit applies."""

    def with_weighting(self, weighting: Weighting) -> Self:
        """Return a copy that applies `weighting`."""


def solve_class_weights(probabilities: Floats, labels: np.ndarray, class_counts: Floats) -> Floats:
    """Return the class weights under which `probabilities` on the training records minimize the log loss.

    At the minimum the weighted residuals of each class sum to zero, so weight times class count is the stationary
    distribution of the matrix of mean probabilities by true class. The most frequent class gets weight 1.
    """
    class_count = probabilities.shape[1]
    totals = np.full((class_count, class_count), 1e-9)
    np.add.at(totals, labels, probabilities)
    transitions = totals / totals.sum(axis=1, keepdims=True)
    system = np.vstack([transitions.T - np.eye(class_count), np.full(class_count, 1e-3)])
    stationary = np.linalg.lstsq(system, np.append(np.zeros(class_count), 1e-3))[0]
    weights = np.maximum(stationary, 1e-9) / np.maximum(class_counts, 1)
    return np.asarray(weights / weights[class_counts.argmax()])
