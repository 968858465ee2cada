"""ROC analysis of scores that separate members from non-members. Tied scores form one step of the curve."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil, floor, sqrt

import numpy as np
from scipy.optimize import brentq
from scipy.special import betainc
from scipy.stats import binom

from modelassay.core.arrays import Bools, Floats, Ints
from modelassay.stats.interval import IntervalEstimate
from modelassay.stats.rates import compute_design_effect, compute_wilson_interval, compute_z_critical

MIN_FALSE_POSITIVE_COUNT = 2
"""The TPR at an FPR is unavailable unless the number of non-members allows this many false positives."""


@dataclass(frozen=True)
class Roc:
    """The ROC curve of `scores`, with members as the positive class. All arrays have shape (record_count,)."""

    scores: Floats
    """A higher score predicts a member."""
    is_member: Bools
    group_ids: Ints | None = None
    """Records with the same ID are correlated, which widens the confidence intervals. None if all are independent."""

    def select_rows(self, mask: Bools) -> Roc:
        """Return the curve of the records in `mask`."""
        return Roc(self.scores[mask], self.is_member[mask], self._select_group_ids(mask))

    def compute_auc(self) -> float:
        """Return the area under the curve: the probability that a member outscores a non-member, ties counting half."""
        pair_count = len(self._member_scores) * len(self._non_member_scores)
        return int(_compute_doubled_ranks(self._non_member_scores, self._member_scores).sum()) / (2 * pair_count)

    def compute_block_influence(self, block_indices: Ints, block_count: int) -> Floats:
        """Return each block's term in the sampling error of the AUC. Their squares sum to its variance.

        Args:
            block_indices: The block of each record, below `block_count`.
            block_count: The length of the result.
        """
        terms = np.zeros(block_count)
        for is_member, sign in ((True, 1), (False, -1)):
            placements = self._compute_placements(is_member)
            deviations = sign * (placements - placements.mean()) / len(placements)
            terms += np.bincount(block_indices[self.is_member == is_member], deviations, block_count)
        return terms

    def compute_auc_standard_error(self, baseline: Roc | None = None) -> float:
        """Return DeLong's standard error of the AUC, inflated by the design effect of the groups.

        Args:
            baseline: Another curve on the same records. If given, the result is that of the difference of the AUCs.
        """
        variance = 0.0
        for is_member in (True, False):
            placements = self._compute_placements(is_member) - (
                baseline._compute_placements(is_member) if baseline else 0
            )
            design_effect = compute_design_effect(placements, self._select_group_ids(self.is_member == is_member))
            variance += float(placements.var(ddof=1)) / len(placements) * design_effect
        return sqrt(variance)

    def compute_z_score(self) -> float:
        """Return the z-score of the AUC against 0.5, with at least the standard error of random scores."""
        member_count, non_member_count = len(self._member_scores), len(self._non_member_scores)
        null_error = sqrt((member_count + non_member_count + 1) / (12 * member_count * non_member_count))
        return (self.compute_auc() - 0.5) / max(self.compute_auc_standard_error(), null_error)

    def estimate_auc(self, comparison_count: int = 1) -> IntervalEstimate:
        """Return the AUC with a Wilson interval at the effective sample size that DeLong's variance implies.

        Args:
            comparison_count: The number of curves among which this one may be selected as the best. The lower bound is
                Bonferroni-corrected for it.
        """
        auc, standard_error = self.compute_auc(), self.compute_auc_standard_error()
        minority_count = min(len(self._member_scores), len(self._non_member_scores))
        effective_size = auc * (1 - auc) / standard_error**2 if standard_error > 1e-12 else minority_count

        def compute_bounds(tail: float) -> tuple[float, float]:
            low = compute_wilson_interval(auc, effective_size, compute_z_critical(tail / comparison_count))[0]
            high = compute_wilson_interval(auc, effective_size, compute_z_critical(tail))[1]
            return low, high

        return IntervalEstimate.from_bounds(auc, len(self.scores), compute_bounds)

    def compute_threshold(self, fpr: float) -> float:
        """Return the lowest score that a fraction of at most `fpr` of the non-members exceeds."""
        false_positive_count = floor(fpr * len(self._non_member_scores) + 1e-9)
        return float(self._compute_thresholds(np.array([false_positive_count]))[0])

    def compute_tpr(self, fpr: float) -> float:
        """Return the true positive rate at a false positive rate of at most `fpr`."""
        return int((self._member_scores > self.compute_threshold(fpr)).sum()) / len(self._member_scores)

    def estimate_tpr(
        self, fpr: float, subset_mask: Bools | None = None, comparison_count: int = 1, allow_small_sample: bool = False
    ) -> IntervalEstimate:
        """Return the true positive rate at `fpr`, with an interval that includes the uncertainty of the threshold.

        The number of non-members above the true threshold is binomial. For each such number, two adjacent
        non-member scores bracket the threshold, and Clopper and Pearson's beta distributions bracket the
        fraction of members above it. The interval is that of the mixture.

        Args:
            fpr: The maximum false positive rate.
            subset_mask: A mask that restricts the rate to a subset of the members. The threshold uses all non-members.
            comparison_count: As for `estimate_auc`.
            allow_small_sample: Whether to estimate the rate even if `fpr` allows fewer than MIN_FALSE_POSITIVE_COUNT
                false positives.
        """
        non_member_count, required_count = len(self._non_member_scores), ceil(MIN_FALSE_POSITIVE_COUNT / fpr)
        if non_member_count < required_count and not allow_small_sample:
            return IntervalEstimate.build_unavailable(
                f"needs {required_count:,} non-members; there are {non_member_count:,}"
            )
        member_mask = self.is_member if subset_mask is None else self.is_member & subset_mask
        scores, is_flagged = np.sort(self.scores[member_mask]), self.scores > self.compute_threshold(fpr)
        member_effect, non_member_effect = (
            compute_design_effect(is_flagged[mask], self._select_group_ids(mask))
            for mask in (member_mask, ~self.is_member)
        )
        distribution = binom(round(non_member_count / non_member_effect), fpr)
        false_positive_counts = np.arange(distribution.ppf(1e-6), distribution.isf(1e-6) + 1)
        probabilities = distribution.pmf(false_positive_counts)
        weights = probabilities / probabilities.sum()

        def compute_quantile(ranks: Floats, *, extra_positives: int, probability: float) -> float:
            thresholds = self._compute_thresholds(np.round(ranks * non_member_effect).astype(np.int64))
            true_positives = (len(scores) - np.searchsorted(scores, thresholds, side="right")) / member_effect
            false_negatives = len(scores) / member_effect - true_positives
            return _compute_beta_mixture_quantile(
                true_positives + extra_positives, false_negatives + 1 - extra_positives, weights, probability
            )

        def compute_bounds(tail: float) -> tuple[float, float]:
            low = compute_quantile(false_positive_counts - 1, extra_positives=0, probability=tail / comparison_count)
            high = compute_quantile(false_positive_counts, extra_positives=1, probability=1 - tail)
            return low, high

        tpr = int(is_flagged[member_mask].sum()) / len(scores)
        return IntervalEstimate.from_bounds(tpr, len(scores), compute_bounds)

    def compute_curve(self, max_point_count: int = 60) -> list[tuple[float, float]]:
        """Return (FPR, TPR) points on a logarithmic FPR grid. Each TPR is achieved by a threshold, not interpolated."""
        member_count, non_member_count = len(self._member_scores), len(self._non_member_scores)
        false_positives = np.unique(np.round(np.geomspace(1, non_member_count, max_point_count)).astype(np.int64))
        false_negatives = np.searchsorted(self._member_scores, self._compute_thresholds(false_positives), side="right")
        return list(zip(false_positives / non_member_count, 1 - false_negatives / member_count, strict=True))

    def compute_percentiles(self) -> Floats:
        """Return, for each record, the fraction of non-members with a lower score, ties counting half."""
        return _compute_doubled_ranks(self._non_member_scores, self.scores) / (2 * len(self._non_member_scores))

    @cached_property
    def _member_scores(self) -> Floats:
        return np.sort(self.scores[self.is_member])

    @cached_property
    def _non_member_scores(self) -> Floats:
        return np.sort(self.scores[~self.is_member])

    def _compute_placements(self, is_member: bool) -> Floats:
        """Return DeLong's placement values of one class: the fraction of the other class below each score."""
        other_scores = self._non_member_scores if is_member else self._member_scores
        return _compute_doubled_ranks(other_scores, self.scores[self.is_member == is_member]) / (2 * len(other_scores))

    def _select_group_ids(self, mask: Bools) -> Ints | None:
        return None if self.group_ids is None else self.group_ids[mask]

    def _compute_thresholds(self, false_positive_counts: Ints) -> Floats:
        descending_scores = np.concatenate([[np.inf], self._non_member_scores[::-1], [-np.inf]])
        return np.asarray(descending_scores[np.clip(false_positive_counts + 1, 0, len(descending_scores) - 1)])


def compute_macro_auc(scores: Floats, labels: Ints) -> float:
    """Return the mean one-versus-rest AUC of the classes in `labels`; 0.5 if there is only one.

    Args:
        scores: Shape (record_count, class_count).
        labels: The class index of each record.
    """
    present_labels = np.unique(labels)
    if len(present_labels) < 2:
        return 0.5
    return float(np.mean([Roc(scores[:, label], labels == label).compute_auc() for label in present_labels]))


def _compute_doubled_ranks(sorted_values: Floats, scores: Floats) -> Ints:
    """Return twice the number of `sorted_values` below each score, ties counting half, which is an integer."""
    return np.searchsorted(sorted_values, scores, side="left") + np.searchsorted(sorted_values, scores, side="right")


def _compute_beta_mixture_quantile(alphas: Floats, betas: Floats, weights: Floats, probability: float) -> float:
    # A shape parameter of zero is a point mass at one end, which a tiny positive value approximates.
    alphas, betas = np.maximum(alphas, 1e-12), np.maximum(betas, 1e-12)
    quantile = brentq(lambda rate: float(weights @ betainc(alphas, betas, rate)) - probability, 0, 1, xtol=1e-11)
    return round(float(quantile), 9)
