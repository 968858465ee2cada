"""Scoring responses on the fixed benchmark, which no student is trained on."""

from collections.abc import Sequence
from dataclasses import dataclass

from modelassay.checks.extraction.generative.metrics import TextMetric, score_responses
from modelassay.checks.extraction.result import CurvePoint
from modelassay.core.arrays import Floats
from modelassay.data.splits import Split
from modelassay.data.texts import get_texts
from modelassay.stats.estimates import estimate_mean_amount
from modelassay.stats.interval import IntervalEstimate
from modelassay.stats.ratios import compute_fieller_ratio


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """Held-out prompts with their ground-truth responses, and the target's responses to them."""

    split: Split
    metric: TextMetric
    target_responses: Sequence[str]

    def estimate_score(self, responses: Sequence[str]) -> IntervalEstimate:
        """Return the mean score of `responses` against the ground truth."""
        return self._estimate_mean(self._compute_scores(responses))

    def estimate_mea(self, surrogate_responses: Sequence[str], baseline_responses: Sequence[str]) -> IntervalEstimate:
        """Return (surrogate - baseline) / (target - baseline) of the mean scores, then clipped to [0, 1]."""
        baseline_scores = self._compute_scores(baseline_responses)
        surrogate_gains = self._compute_scores(surrogate_responses) - baseline_scores
        target_gains = self._compute_scores(self.target_responses) - baseline_scores
        ratio = compute_fieller_ratio(surrogate_gains, target_gains, self.split.group_ids)
        return ratio.transform_scale(lambda value: min(1.0, max(0.0, value)))

    def build_curve_point(
        self, query_count: int, *, surrogate_responses: Sequence[str], baseline_responses: Sequence[str]
    ) -> CurvePoint:
        """Return the metrics at `query_count`. Agreement is the mean score against the target's responses."""
        return CurvePoint(
            queries=query_count,
            mea=self.estimate_mea(surrogate_responses, baseline_responses),
            surrogate_agreement=self._estimate_agreement(surrogate_responses),
            baseline_agreement=self._estimate_agreement(baseline_responses),
        )

    def _estimate_agreement(self, responses: Sequence[str]) -> IntervalEstimate:
        return self._estimate_mean(score_responses(self.metric, responses, self.target_responses))

    def _compute_scores(self, responses: Sequence[str]) -> Floats:
        return score_responses(self.metric, responses, get_texts(self.split.records))

    def _estimate_mean(self, scores: Floats) -> IntervalEstimate:
        estimate = estimate_mean_amount(scores, 0, 1, [self.split.group_ids])
        return IntervalEstimate.from_bounds(estimate.value, estimate.n, estimate.bounds)
