"""Attacks that compare a model with the reference models that were (IN) and were not (OUT) trained on each record."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from modelassay.checks.membership.statistics import AttackStatistics
from modelassay.core.arrays import Bools, Floats

_VARIANCE_PRIOR_WEIGHT = 3
_PEAK_FEATURE_COUNT = 5


@dataclass(frozen=True, kw_only=True)
class GaussianFit:
    """Each record's normal distribution across reference models. `shrunk_variance` is shrunk to the mean variance."""

    mean: Floats
    variance: Floats
    shrunk_variance: Floats

    def compute_z_scores(self, values: Floats) -> Floats:
        """Return `values`, one for each record, standardized with the shrunk variance."""
        return np.asarray((values - self.mean) / np.sqrt(self.shrunk_variance))


@dataclass(frozen=True, kw_only=True)
class ReferenceComparison:
    """Scores one model's records against the reference models. A higher score indicates a member.

    Attributes:
        statistics: The statistics of the target and the reference models.
        model_index: The attacked model's row in `statistics`.
        training_masks: Shape (reference_model_count, record_count); True where a record is in the training set.
        is_usable: Same shape; True where that reference model may be used to score that record.
    """

    statistics: AttackStatistics
    model_index: int
    training_masks: Bools
    is_usable: Bools

    def compute_base_scores(self) -> Floats:
        """Return BASE (Lassila et al., arXiv 2505.24089): the log of the likelihood over the reference models' mean."""
        return np.asarray(sum(comparison._compute_base_term() for comparison in self._observations))

    def compute_lira_scores(self) -> Floats:
        """Return the log-likelihood ratios of online LiRA (Carlini et al., arXiv 2112.03570), with shrunk variances."""
        return np.asarray(sum(comparison._compute_lira_term() for comparison in self._observations))

    def compute_features(self) -> Floats:
        """Return the attack classifier's features, with one row for each record. Column 0 is the BASE score."""
        columns = [self.compute_base_scores(), *self._compute_gaussian_features()]
        if neighbors := self.statistics.neighbors:
            neighbor_comparison = replace(self, statistics=neighbors)
            peak_statistics = replace(self.statistics, statistic=self.statistics.statistic - neighbors.statistic)
            columns += [
                neighbor_comparison.compute_base_scores(),
                neighbor_comparison._model_statistic - neighbor_comparison._out_fit.mean,
                *replace(self, statistics=peak_statistics)._compute_gaussian_features()[:_PEAK_FEATURE_COUNT],
            ]
        if self.statistics.components:
            features = (np.array(comparison._compute_gaussian_features()) for comparison in self._observations)
            columns += list(np.asarray(sum(features)) / len(self._observations))
        return np.column_stack(columns)

    def _compute_base_term(self) -> Floats:
        log_likelihood = self.statistics.log_likelihood
        reference_values = np.where(self.is_usable, log_likelihood[1:], -np.inf)
        max_values = reference_values.max(axis=0)
        scaled_mean = np.exp(reference_values - max_values).sum(axis=0) / self.is_usable.sum(axis=0)
        return np.asarray(log_likelihood[self.model_index] - max_values - np.log(scaled_mean))

    def _compute_lira_term(self) -> Floats:
        values, in_fit, out_fit = self._model_statistic, self._in_fit, self._out_fit
        distances = np.square(out_fit.compute_z_scores(values)) - np.square(in_fit.compute_z_scores(values))
        return np.asarray((distances + np.log(out_fit.shrunk_variance / in_fit.shrunk_variance)) / 2)

    def _compute_gaussian_features(self) -> list[Floats]:
        values, in_fit, out_fit = self._model_statistic, self._in_fit, self._out_fit
        gap = in_fit.mean - out_fit.mean
        discriminant = (values - out_fit.mean - gap / 2) * gap / (in_fit.shrunk_variance + out_fit.shrunk_variance)
        return [
            values,
            discriminant,
            self._compute_lira_term(),
            values - in_fit.mean,
            values - out_fit.mean,
            gap,
            in_fit.mean,
            out_fit.mean,
            in_fit.variance,
            out_fit.variance,
            in_fit.compute_z_scores(values),
            out_fit.compute_z_scores(values),
        ]

    @cached_property
    def _components(self) -> list[ReferenceComparison]:
        return [replace(self, statistics=component) for component in self.statistics.components]

    @property
    def _observations(self) -> list[ReferenceComparison]:
        """The comparisons of the record itself and of each component, whose evidence is added."""
        return [self, *self._components]

    @property
    def _model_statistic(self) -> Floats:
        return np.asarray(self.statistics.statistic[self.model_index])

    @cached_property
    def _in_fit(self) -> GaussianFit:
        return self._fit_gaussian(self.training_masks)

    @cached_property
    def _out_fit(self) -> GaussianFit:
        return self._fit_gaussian(~self.training_masks)

    def _fit_gaussian(self, model_mask: Bools) -> GaussianFit:
        values, mask = self.statistics.statistic[1:], self.is_usable & model_mask
        # A record without such a model is fitted to all usable models, which makes its score uninformative.
        mask = mask | (self.is_usable & ~mask.any(axis=0))
        counts = mask.sum(axis=0)
        mean = (values * mask).sum(axis=0) / counts
        sum_of_squares = (np.square(values - mean) * mask).sum(axis=0)
        variance = sum_of_squares / np.maximum(counts - 1, 1)
        prior_variance = max(float(variance.mean()), 1e-4 * float(values.var()), 1e-12)
        shrunk_sum = sum_of_squares + _VARIANCE_PRIOR_WEIGHT * prior_variance
        return GaussianFit(
            mean=mean, variance=variance, shrunk_variance=shrunk_sum / (counts - 1 + _VARIANCE_PRIOR_WEIGHT)
        )


def compare_target(statistics: AttackStatistics, training_masks: Bools) -> ReferenceComparison:
    """Return the comparison of the target with all the reference models."""
    return ReferenceComparison(
        statistics=statistics, model_index=0, training_masks=training_masks, is_usable=np.ones_like(training_masks)
    )


def compare_pseudo_target(
    statistics: AttackStatistics, training_masks: Bools, reference_index: int
) -> ReferenceComparison:
    """Return the comparison of one reference model, as a pseudo-target with known members, with the others.

    For each record, the nearest reference model with the opposite membership is excluded too (the complementary
    model, if there is one). Otherwise the remaining counts of IN and OUT models would reveal the membership.
    """
    indices = np.arange(len(training_masks))
    distances = np.where(indices == reference_index ^ 1, 0, np.abs(indices - reference_index))
    nearest_first = np.argsort(distances, kind="stable")
    opposite_indices = nearest_first[(training_masks[nearest_first] != training_masks[reference_index]).argmax(axis=0)]
    return ReferenceComparison(
        statistics=statistics,
        model_index=reference_index + 1,
        training_masks=training_masks,
        is_usable=(indices[:, None] != reference_index) & (indices[:, None] != opposite_indices),
    )
