"""The `defences` and `suggestion` of an audit report."""

from typing import Any

from modelassay.core.frozen import FrozenModel
from modelassay.experiments.report.document import ComparisonReport
from modelassay.rubric.score import Rubric
from modelassay.stats.interval import NOT_TESTED, IntervalEstimate


class ArmAudit(FrozenModel):
    """What the audit found for one defence arm, beyond its comparison with the baseline."""

    change: str
    """What the arm changes."""
    rubric: Rubric
    """The arm's Pr-2 levels."""
    epsilon: float | None
    """The differential privacy budget that it was trained with."""
    allowed_tpr: float | None
    """The highest TPR at 1% FPR that any attack can reach under that epsilon."""
    canary_tpr: IntervalEstimate = NOT_TESTED
    """The TPR at 1% FPR on mislabelled canaries: the arm's worst case."""
    epsilon_lower_bound: float | None = None
    """The lower bound on epsilon that the canaries give, at 95% confidence."""


class DefenceComparison(FrozenModel):
    """The defence arms, compared with the model as it is."""

    comparison: ComparisonReport
    """The metrics and the recommendation, in the format of `modelassay compare`."""
    arms: dict[str, ArmAudit]
    """Each arm by name, including the baseline."""

    def get_effectiveness(self) -> IntervalEstimate | None:
        """Return the recommended arm's reduction in the primary effect; None if no arm is recommended."""
        if (name := self.comparison.recommendation.arm) is None:
            return None
        change = self.comparison.arms[name].effect_difference
        value, low, high = (-(number or 0) for number in (change.value, change.high, change.low))
        return IntervalEstimate(value=value, low=low, high=high, n=change.n)


class Candidate(FrozenModel):
    """One set of hyperparameters that the search evaluated, on the development half of the records."""

    params: dict[str, Any]
    """The changed hyperparameters."""
    loss: float
    """The decrease in the utility metric."""
    auc: IntervalEstimate | None = None
    """The membership attack's AUC; null if the candidate cost too much utility to be attacked."""
    score: float | None = None
    """The lowest level among the tested rubric dimensions."""
    inference_level: float | None = None
    """Its inference level."""
    rejected_because: str | None = None
    """Why it cannot be suggested."""


class Suggestion(FrozenModel):
    """The search for hyperparameters that leak less."""

    margin: float
    """The utility that a candidate may cost."""
    tried: list[Candidate]
    """Every candidate."""
    params: dict[str, Any] | None = None
    """The best candidate. It is suggested only if `confirmation` recommends it."""
    confirmation: DefenceComparison | None = None
    """Its comparison with the model, on the other half of the records. Each arm's rubric is that of a full audit."""
