"""Perturbing numeric columns and pixels."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from modelassay.checks.features import get_numeric_features, replace_numeric_features
from modelassay.core.arrays import Bools, Floats, Ints
from modelassay.data.records import Records

_ROUNDING_TOLERANCE = 1e-6
_INITIAL_SQUARE_AREA_FRACTION = 0.3
_FULL_STEP_PROBABILITY = 0.6


@dataclass(frozen=True, kw_only=True)
class NumericSpace:
    """A norm ball around each record. A perturbation holds one shift per feature, in units of that feature's epsilon.

    Attributes:
        description: The budget, as the report states it.
        column_indices: The features that may be perturbed. The next four attributes have one entry for each.
        epsilons: The largest shift, in the feature's own units.
        lower_bounds: The smallest valid value.
        upper_bounds: The largest valid value.
        is_integer: Whether shifts must be integers.
        norm: The norm in which a perturbation has a length of at most 1.
        pixel_grid: For images, each pixel's feature index, with shape (height, width, channels).
    """

    description: str
    column_indices: Ints
    epsilons: Floats
    lower_bounds: Floats
    upper_bounds: Floats
    is_integer: Bools
    norm: Literal["linf", "l2"]
    pixel_grid: Ints | None = None

    def get_values(self, records: Records) -> Floats:
        """Return the values of the features that may be perturbed, with NaN for missing ones."""
        return get_numeric_features(records, self.column_indices)

    def create_identity(self, record_count: int) -> Floats:
        """Return zero shifts."""
        return np.zeros((record_count, len(self.column_indices)))

    def project_perturbation(self, values: Floats, perturbation: Floats) -> Floats:
        """Project a perturbation of `values` onto the norm ball and the bounds.

        A value that is already out of bounds may stay, or move towards them. A missing value stays missing.
        """
        is_finite = np.isfinite(values)
        min_shift = np.where(is_finite, np.clip((self.lower_bounds - values) / self.epsilons, -1, 0), 0)
        max_shift = np.where(is_finite, np.clip((self.upper_bounds - values) / self.epsilons, 0, 1), 0)
        if self.norm == "linf":
            return np.clip(perturbation, min_shift, max_shift)
        # A feature that is at its bound must not use up any of the L2 budget.
        is_at_bound = np.where(perturbation < 0, min_shift, max_shift) == 0
        perturbation = np.where(is_at_bound, 0, perturbation)
        lengths: Floats = np.linalg.norm(perturbation, axis=1, keepdims=True)
        return np.clip(perturbation / np.maximum(1, lengths), min_shift, max_shift)

    def compute_steepest_ascent(self, gradient: Floats) -> Floats:
        """Return the step of unit norm that has the largest inner product with each row of `gradient`."""
        if self.norm == "linf":
            return np.sign(gradient)
        return np.asarray(gradient / np.maximum(np.linalg.norm(gradient, axis=1, keepdims=True), np.finfo(float).tiny))

    def apply_perturbation(self, records: Records, perturbation: Floats) -> Records:
        """Return a copy of `records` with the projected shifts added."""
        values = self.get_values(records)
        shifts = self.project_perturbation(values, perturbation) * self.epsilons
        if self.is_integer.any():
            shifts = self._round_integer_shifts(shifts)
        perturbed = np.clip(values + shifts, np.fmin(self.lower_bounds, values), np.fmax(self.upper_bounds, values))
        return replace_numeric_features(records, self.column_indices, perturbed)

    def sample_neighbor(
        self, records: Records, perturbation: Floats, progress: float, rng: np.random.Generator
    ) -> Floats:
        """Resample the shifts of some random columns or, for images, of one random square."""
        if self.pixel_grid is None:
            mask, shifts = _sample_column_update(perturbation.shape, rng)
        else:
            mask, shifts = _sample_square_update(self.pixel_grid, len(perturbation), progress, rng)
        if self.norm == "linf":
            return np.where(mask, shifts, perturbation)
        step = self.compute_steepest_ascent(mask * shifts) * rng.uniform(0.1, 1.2 - progress, (len(perturbation), 1))
        return self.project_perturbation(self.get_values(records), perturbation + step)

    def _round_integer_shifts(self, shifts: Floats) -> Floats:
        """Round towards zero. In L2, use the budget that this frees to round up the largest remainders."""
        truncated = np.where(self.is_integer, np.trunc(shifts + _ROUNDING_TOLERANCE * np.sign(shifts)), shifts)
        if self.norm == "linf":
            return truncated
        remainders = np.abs(shifts) - np.abs(truncated)
        # The increase in the squared norm from rounding each feature away from zero instead.
        costs = np.where(
            remainders > _ROUNDING_TOLERANCE, (2 * np.abs(truncated) + 1) / np.square(self.epsilons), np.inf
        )
        remaining_budget = 1 - np.square(truncated / self.epsilons).sum(axis=1, keepdims=True)
        order = np.argsort(-remainders, axis=1)
        cumulative_costs = np.take_along_axis(costs, order, axis=1).cumsum(axis=1)
        is_rounded_up = np.empty(shifts.shape, dtype=bool)
        np.put_along_axis(is_rounded_up, order, cumulative_costs <= remaining_budget, axis=1)
        return np.asarray(truncated + is_rounded_up * np.sign(shifts))


def _sample_column_update(shape: tuple[int, ...], rng: np.random.Generator) -> tuple[Bools, Floats]:
    """Return a mask of at least one column per record, and new shifts.

    Most shifts are the full epsilon, but not all: a tree's adversarial region may lie inside the ball.
    """
    record_count, column_count = shape
    draws = rng.random(shape)
    column_fractions = float(column_count) ** -rng.random((record_count, 1)) / 2
    mask = (draws < column_fractions) | (draws == draws.min(axis=1, keepdims=True))
    shifts = rng.uniform(-1, 1, shape)
    return mask, np.where(rng.random(shape) < _FULL_STEP_PROBABILITY, np.sign(shifts), shifts)


def _sample_square_update(
    pixel_grid: Ints, record_count: int, progress: float, rng: np.random.Generator
) -> tuple[Bools, Floats]:
    """Return a mask of one square per image, and one sign per channel (Square Attack: Andriushchenko et al., 2020)."""
    height, width, channel_count = pixel_grid.shape
    square_size = max(1, round(min(height, width) * np.sqrt(_INITIAL_SQUARE_AREA_FRACTION / (1 + 100 * progress))))

    def sample_interval(length: int) -> Bools:
        offsets = np.arange(length) - rng.integers(length - square_size + 1, size=(record_count, 1))
        return np.asarray((offsets >= 0) & (offsets < square_size))

    rows, columns, channels = np.unravel_index(np.argsort(pixel_grid, axis=None), pixel_grid.shape)
    mask = sample_interval(height)[:, rows] & sample_interval(width)[:, columns]
    return mask, rng.choice([-1.0, 1.0], (record_count, channel_count))[:, channels]
