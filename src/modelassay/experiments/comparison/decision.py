"""The decision rule: recommend an arm from metric estimates, whether an experiment or an audit produced them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil
from typing import Literal, NamedTuple

from modelassay.core.frozen import FrozenModel
from modelassay.experiments.confounders import Confounder
from modelassay.stats.estimates import Estimate, adjust_holm
from modelassay.stats.interval import TWO_SIDED_TAIL, IntervalEstimate
from modelassay.stats.rates import compute_z_critical

ALPHA = 2 * TWO_SIDED_TAIL
_POWER = 0.8
_TARGET_RELATIVE_REDUCTION = 1 / 3
"""The reduction of the effect to plan the sample size for, if no benefit was observed."""

Verdict = Literal[
    "baseline", "recommended", "helps", "harmful", "too costly", "no benefit shown", "worse", "confounded"
]
RecommendationStatus = Literal["recommended", "provisional", "cannot tell", "harmful", "too costly", "confounded"]


class Bounds(NamedTuple):
    """The endpoints of a closed interval."""

    low: float
    high: float


class MetricSpec(FrozenModel):
    """A metric on which the arms are compared, and its role in the decision."""

    name: str
    """The outcome's column name, or the metric's display name."""
    better: Literal["lower", "higher"]
    """The direction in which the metric improves."""
    unit: Literal["rate", "amount", "score"] = "rate"
    """`rate` is a fraction of cases, `amount` a mean per case, and `score` a statistic such as an AUC."""
    margin: float | None = None
    """For a cost metric such as utility, the non-inferiority margin: how much worse than the baseline an arm may be."""
    title: str | None = None
    """The heading of its table in the report, if it is not a per-case outcome."""
    is_harm: bool = False
    """Whether it is a secondary harm. An arm that is significantly worse on one is never recommended."""

    def compute_gain(self, difference: float) -> float:
        """Return a difference from the baseline, signed so that an improvement is positive."""
        return difference if self.better == "higher" else -difference

    def compute_gain_bounds(self, difference_bounds: tuple[float, float]) -> Bounds:
        """Return the minimum and maximum gain within the bounds of a difference."""
        return Bounds(*sorted(map(self.compute_gain, difference_bounds)))


@dataclass(frozen=True)
class MetricEstimate:
    """One arm's estimates of one metric. A field is None if it was not measured or does not apply."""

    estimate: Estimate | None = None
    """The metric's value in this arm."""
    difference: Estimate | None = None
    """This arm's value minus the baseline's."""
    worst_case_bounds: Bounds | None = None
    """The range of the value over all possible outcomes of the errored and missing cases."""
    worst_case_difference_bounds: Bounds | None = None
    """The same range for the difference."""


@dataclass(frozen=True)
class ComparisonInput:
    """Everything that the decision rule reads."""

    baseline: str
    """The name of the baseline arm."""
    metrics: Mapping[str, MetricSpec]
    """By metric key. The primary metric has the key "effect"; every metric with a margin is a cost."""
    estimates: Mapping[str, Mapping[str, MetricEstimate]]
    """By arm name, then by metric key."""
    confounders: Sequence[Confounder] = ()
    """A blocking confounder rules out the arms that it concerns."""
    caveats: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By arm name, reasons other than its metrics that make a recommendation of the arm provisional."""
    overall_scores: Mapping[str, float] = field(default_factory=dict)
    """By arm name, an optional score that takes precedence over the effect. An arm that lowers it is harmful."""

    @property
    def defences(self) -> list[str]:
        """The names of all arms except the baseline."""
        return [arm for arm in self.estimates if arm != self.baseline]

    def get_estimate(self, arm: str, metric_key: str) -> MetricEstimate:
        """Return an arm's estimates of a metric, which are all None if it was not measured."""
        return self.estimates[arm].get(metric_key, MetricEstimate())


class Recommendation(FrozenModel):
    """The arm to deploy, or the reason that none is recommended."""

    arm: str | None
    """The recommended arm, or null if there is none."""
    status: RecommendationStatus
    """`recommended`: the benefit is significant and every cost is within its margin. `provisional`: the benefit is
    significant, but see `caveats`. `cannot tell`: no arm qualifies. `harmful`: every arm worsens a harm. `too costly`:
    every arm that helps exceeds a margin. `confounded`: a confounder rules out every arm."""
    caveats: list[str] = []
    """The reasons that the recommendation is provisional."""
    monitor_only: list[str] = []
    """Arms that help but cost too much to block requests with. A detector among them can still monitor traffic."""
    cases_needed: int | None = None
    """Without a recommendation, the attack cases per arm needed to confirm the observed benefit at 80% power or,
    if none was observed, to detect a reduction of one third."""
    worsened_harms: dict[str, list[str]] = {}
    """By arm, the keys of the harm metrics, including the effect, on which it is significantly worse."""


@dataclass(frozen=True)
class Decision:
    """The output of the decision rule. Each dictionary is keyed by arm name."""

    recommendation: Recommendation
    verdicts: dict[str, Verdict]
    adjusted_differences: dict[str, IntervalEstimate]
    """The difference in the effect, with a confidence interval at the level at which Holm's procedure tests it."""
    adjusted_p_values: dict[str, float]
    """The Holm-adjusted p-value of that difference."""


def compare_arms(comparison: ComparisonInput) -> Decision:
    """Test each defence against the baseline, and recommend the best one that qualifies.

    A defence qualifies if its benefit is significant after Holm's adjustment, no confounder blocks it, it worsens no
    harm, and none of its costs is shown to exceed the margin.
    """
    differences = {
        arm: difference
        for arm in comparison.defences
        if (difference := comparison.get_estimate(arm, "effect").difference)
    }
    raw_p_values = {arm: difference.compute_p_value() for arm, difference in differences.items()}
    p_values = _adjust_p_values(raw_p_values)
    worsened_harms = {
        arm: metric_keys
        for arm in comparison.defences
        if (metric_keys := _find_worsened_harms(comparison, arm, p_values.get(arm, 1.0)))
    }
    verdicts = {
        arm: _decide_verdict(comparison, arm, p_values.get(arm, 1.0), worsened_harms.get(arm, []))
        for arm in comparison.estimates
    }
    recommendation = _recommend_arm(comparison, verdicts, differences)
    if recommendation.arm is not None:
        verdicts[recommendation.arm] = "recommended"
    return Decision(
        recommendation=recommendation.model_copy(update={"worsened_harms": worsened_harms}),
        verdicts=verdicts,
        adjusted_differences=_compute_adjusted_intervals(differences, raw_p_values),
        adjusted_p_values=p_values,
    )


def _adjust_p_values(raw_p_values: Mapping[str, float]) -> dict[str, float]:
    return dict(zip(raw_p_values, adjust_holm(list(raw_p_values.values())), strict=True))


def _compute_adjusted_intervals(
    differences: Mapping[str, Estimate], raw_p_values: Mapping[str, float]
) -> dict[str, IntervalEstimate]:
    """Holm's significance level rises with each rejected hypothesis, up to the first that is not rejected."""
    significant_count = sum(p_value < ALPHA for p_value in _adjust_p_values(raw_p_values).values())
    ranked_arms = sorted(differences, key=lambda arm: raw_p_values[arm])
    return {
        arm: differences[arm].to_interval(TWO_SIDED_TAIL / (len(ranked_arms) - min(rank, significant_count)))
        for rank, arm in enumerate(ranked_arms)
    }


def _find_worsened_harms(comparison: ComparisonInput, arm: str, effect_p_value: float) -> list[str]:
    """Return the keys of the harms on which `arm` is significantly worse. Holm's family is its secondary harms."""
    metrics = comparison.metrics
    differences = {key: difference for key in metrics if (difference := comparison.get_estimate(arm, key).difference)}
    harm_keys = [key for key in differences if key != "effect" and metrics[key].is_harm]
    harm_p_values = _adjust_p_values({key: differences[key].compute_p_value() for key in harm_keys})
    p_values = {"effect": effect_p_value, **harm_p_values}
    return [
        key
        for key, p_value in p_values.items()
        if p_value < ALPHA and metrics[key].compute_gain(differences[key].value) < 0
    ]


def _decide_verdict(comparison: ComparisonInput, arm: str, p_value: float, worsened_harms: list[str]) -> Verdict:
    if arm == comparison.baseline:
        return "baseline"
    relevant_arms = (None, arm, comparison.baseline)
    if any(confounder.blocking and confounder.arm in relevant_arms for confounder in comparison.confounders):
        return "confounded"
    if worsened_harms:
        return "worse" if "effect" in worsened_harms else "harmful"
    if comparison.overall_scores.get(arm, 0) < comparison.overall_scores.get(comparison.baseline, 0):
        return "harmful"
    if p_value >= ALPHA:
        return "no benefit shown"
    if any(_exceeds_margin(metric, comparison.get_estimate(arm, key)) for key, metric in comparison.metrics.items()):
        return "too costly"
    return "helps"


def _exceeds_margin(metric: MetricSpec, estimate: MetricEstimate) -> bool:
    """Return whether the whole confidence interval of a cost lies beyond the margin."""
    if metric.margin is None or estimate.difference is None:
        return False
    return _compute_gain_interval(metric, estimate.difference).high < -metric.margin


def _compute_gain_interval(metric: MetricSpec, difference: Estimate) -> Bounds:
    return metric.compute_gain_bounds(difference.bounds(TWO_SIDED_TAIL))


def _recommend_arm(
    comparison: ComparisonInput, verdicts: Mapping[str, Verdict], differences: Mapping[str, Estimate]
) -> Recommendation:
    costly_arms = [arm for arm, verdict in verdicts.items() if verdict == "too costly"]
    if qualified_arms := [arm for arm, verdict in verdicts.items() if verdict == "helps"]:
        effect = comparison.metrics["effect"]
        best_arm = max(
            qualified_arms,
            key=lambda arm: (comparison.overall_scores.get(arm, 0), effect.compute_gain(differences[arm].value)),
        )
        caveats = _list_caveats(comparison, best_arm)
        return Recommendation(
            arm=best_arm, status="provisional" if caveats else "recommended", caveats=caveats, monitor_only=costly_arms
        )
    if all(verdicts[arm] == "confounded" for arm in comparison.defences):
        return Recommendation(arm=None, status="confounded")

    inconclusive_arms = [arm for arm in differences if verdicts[arm] == "no benefit shown"]
    status: RecommendationStatus = "cannot tell"
    if not inconclusive_arms and "confounded" not in verdicts.values():
        if costly_arms:
            status = "too costly"
        elif "harmful" in verdicts.values():
            status = "harmful"
    case_counts = [count for arm in inconclusive_arms if (count := _estimate_required_cases(comparison, arm))]
    return Recommendation(
        arm=None, status=status, monitor_only=costly_arms, cases_needed=min(case_counts, default=None)
    )


def _list_caveats(comparison: ComparisonInput, arm: str) -> list[str]:
    """Return the reasons that a recommendation of `arm` is provisional."""
    metrics = comparison.metrics
    estimates = {key: comparison.get_estimate(arm, key) for key in metrics}
    caveats = [
        *comparison.caveats.get(arm, ()),
        _get_effect_caveat(metrics["effect"], estimates["effect"]),
        *(_get_cost_caveat(metric, estimates[key]) for key, metric in metrics.items()),
        *(_get_harm_caveat(metric, estimates[key]) for key, metric in metrics.items() if metric.is_harm),
    ]
    return [caveat for caveat in caveats if caveat is not None]


def _get_effect_caveat(metric: MetricSpec, estimate: MetricEstimate) -> str | None:
    worst_case = estimate.worst_case_difference_bounds
    if worst_case and metric.compute_gain_bounds(worst_case).low <= 0:
        return "Errored or missing cases could reverse the benefit."
    return None


def _get_cost_caveat(metric: MetricSpec, estimate: MetricEstimate) -> str | None:
    if metric.margin is None:
        return None
    if estimate.difference is None or _compute_gain_interval(metric, estimate.difference).low <= -metric.margin:
        return f"Its cost in {metric.name} is not shown to be within the margin."
    worst_case = estimate.worst_case_difference_bounds
    if worst_case and metric.compute_gain_bounds(worst_case).low < -metric.margin:
        return f"Errored or missing cases could put its cost in {metric.name} beyond the margin."
    return None


def _get_harm_caveat(metric: MetricSpec, estimate: MetricEstimate) -> str | None:
    """Return why a harm that is not significantly worse still makes the recommendation provisional, if it does."""
    if estimate.difference is None:
        return f"Its change in {metric.name} was not measured."
    gain = _compute_gain_interval(metric, estimate.difference)
    if gain.high < 0:
        return f"It may worsen {metric.name}: the change is significant only before Holm's adjustment."
    worst_case = estimate.worst_case_difference_bounds
    if worst_case and metric.compute_gain_bounds(worst_case).low < min(0, gain.low):
        return f"Errored or missing cases could hide an increase in {metric.name}."
    return None


def _estimate_required_cases(comparison: ComparisonInput, arm: str) -> int | None:
    """Return the cases per arm that confirm the observed benefit, or else detect _TARGET_RELATIVE_REDUCTION."""
    difference = comparison.get_estimate(arm, "effect").difference
    baseline = comparison.get_estimate(comparison.baseline, "effect").estimate
    if difference is None or baseline is None:
        return None
    observed_gain = comparison.metrics["effect"].compute_gain(difference.value)
    target_gain = observed_gain if observed_gain > 0 else abs(baseline.value) * _TARGET_RELATIVE_REDUCTION
    if not target_gain:
        return None
    low, high = difference.bounds(TWO_SIDED_TAIL)
    standard_error = (high - low) / 2 / compute_z_critical(TWO_SIDED_TAIL)
    z_sum = compute_z_critical(TWO_SIDED_TAIL / len(comparison.defences)) + compute_z_critical(1 - _POWER)
    return ceil(difference.n * (z_sum * standard_error / target_gain) ** 2)
