"""An arm's worst case: how well mislabelled canary records are detected (Aerni et al., arXiv 2404.17399)."""

from dataclasses import dataclass, replace

import numpy as np

from modelassay.checks.membership.result import HIGH_CONFIDENCE_FPR
from modelassay.checks.membership.statistics import collect_outputs, compute_attack_statistics
from modelassay.core.arrays import Bools, create_rng
from modelassay.data.records import Records, concatenate_records
from modelassay.data.splits import Splits
from modelassay.models.base import Target
from modelassay.stats.epsilon import compute_epsilon_lower_bound
from modelassay.stats.interval import ONE_SIDED_TAIL, IntervalEstimate
from modelassay.stats.roc import Roc

_MIN_CANARY_COUNT, _MAX_CANARY_COUNT, _CANARY_FRACTION = 200, 2000, 0.2
_GUESS_FRACTIONS = (0.05, 0.2, 0.5)
"""Of the canaries, guessed at each end of the ranking."""


@dataclass(frozen=True)
class CanaryResult:
    """The TPR at 1% FPR on the canaries, and the 95% lower bound on epsilon that they give."""

    tpr: IntervalEstimate
    epsilon_lower_bound: float


@dataclass(frozen=True)
class Canaries:
    """Mislabelled records, and a training set of the members plus those for which `is_included` is true."""

    records: Records
    is_included: Bools
    training_set: Records
    seed: int

    @classmethod
    def draw_from_splits(cls, splits: Splits, seed: int) -> Canaries:
        """Mislabel some non-members, and add each to the training set by a coin toss."""
        rng, members, source = create_rng(seed, "canaries"), splits.members.records, splits.non_members
        count = int(np.clip(_CANARY_FRACTION * len(members), _MIN_CANARY_COUNT, _MAX_CANARY_COUNT))
        candidates = np.unique(source.group_ids, return_index=True)[1]
        records = source.records.select_rows(rng.permutation(candidates[source.is_distinct[candidates]])[:count])
        if classes := records.spec.classes:
            labels = (records.labels + rng.integers(1, len(classes), len(records))) % len(classes)
        else:
            low, median, high = np.quantile(members.labels, [0.01, 0.5, 0.99])
            labels = np.where(records.labels > median, low, high)
        records, is_included = replace(records, labels=labels), rng.random(len(records)) < 0.5
        training_set = concatenate_records([members, records.select_rows(is_included)])
        return cls(records, is_included, training_set.select_rows(rng.permutation(len(training_set))), seed)

    def measure_detection(self, with_canaries: Target, without_canaries: Target, delta: float) -> CanaryResult:
        """Score each canary by how much better the model trained with canaries fits it than the clean model."""
        outputs = np.array([collect_outputs([self.records], model) for model in (with_canaries, without_canaries)])
        statistic = compute_attack_statistics(outputs, self.records).statistic
        scores = statistic[0] - statistic[1]
        ranked = self.is_included[np.lexsort((create_rng(self.seed, "ties").random(len(scores)), -scores))]
        bounds = []
        for count in (max(1, int(fraction * len(ranked))) for fraction in _GUESS_FRACTIONS):
            # Guess "included" for the highest scores, alone and together with "excluded" for the lowest.
            for guesses in (ranked[:count], np.concatenate([ranked[:count], ~ranked[-count:]])):
                bound = compute_epsilon_lower_bound(
                    canary_count=len(ranked),
                    guess_count=len(guesses),
                    correct_count=int(guesses.sum()),
                    delta=delta,
                    alpha=ONE_SIDED_TAIL / (2 * len(_GUESS_FRACTIONS)),
                )
                bounds.append(bound)
        return CanaryResult(
            Roc(scores, self.is_included).estimate_tpr(HIGH_CONFIDENCE_FPR, allow_small_sample=True),
            round(max(bounds), 3),
        )
