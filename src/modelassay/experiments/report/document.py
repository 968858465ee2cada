"""The JSON schema of a comparison report."""

from datetime import datetime
from typing import Literal

from modelassay.core.frozen import FrozenModel, JsonReport
from modelassay.experiments.comparison.decision import MetricSpec, Recommendation, Verdict
from modelassay.experiments.confounders import Confounder
from modelassay.experiments.results import CaseType
from modelassay.stats.interval import IntervalEstimate


class MetricResult(FrozenModel):
    """One arm's estimates of one metric."""

    level: IntervalEstimate
    """The metric's value in this arm, on the completed cases."""
    difference: IntervalEstimate
    """This arm's value minus the baseline's."""
    extremes: tuple[float, float] | None = None
    """The worst-case bounds: the range of the value over all possible outcomes of the errored and missing cases.
    Null if there are no such cases."""
    difference_extremes: tuple[float, float] | None = None
    """The worst-case bounds of the difference."""


class CaseCounts(FrozenModel):
    """The sample sizes of one arm, for one case type."""

    cases: int
    """The number of distinct cases that the arm ran."""
    compared: int
    """The number of cases in the comparison: for paired arms, those that the other arms ran too."""
    results: int
    """The number of results, including repeats and errors."""
    errors: int
    """The number of results that have no outcome."""
    missing: int
    """The number of cases that another paired arm ran and this arm did not."""
    always_hit: int | None
    """The number of repeated attack cases that succeeded on every repeat. Null without repeats or a binary effect."""


class ArmResult(FrozenModel):
    """The verdict and the metrics of one arm."""

    verdict: Verdict
    """`helps`: the arm qualifies, but another is recommended. `worse`: it significantly worsens the effect. `harmful`:
    it significantly worsens a secondary harm, or lowers the overall score. `too costly`: it helps, but a cost exceeds
    the margin. `no benefit shown`: its benefit is not significant. `confounded`: a confounder rules it out."""
    effect: IntervalEstimate
    """The primary metric, such as the attack success rate."""
    effect_difference: IntervalEstimate
    """This arm's effect minus the baseline's."""
    adjusted_effect_difference: IntervalEstimate
    """The same difference, with its confidence interval widened for the number of defences by Holm's procedure."""
    adjusted_p_value: float | None
    """The two-sided, Holm-adjusted p-value of that difference; null for the baseline, or if it was not measured."""
    effect_below: float | None
    """The one-sided 95% Clopper-Pearson upper limit of the effect, with errored and missing cases counted as
    successful attacks. Null unless the effect is binary and the cases are not clustered."""
    utility: IntervalEstimate
    """The utility on benign cases, such as the task completion rate."""
    utility_difference: IntervalEstimate
    """This arm's utility minus the baseline's."""
    measures: dict[str, MetricResult]
    """Every metric, including the effect and the utility, by metric key."""
    cases: dict[CaseType, CaseCounts]
    """The sample sizes for attack cases and benign (`normal`) cases."""


class ComparisonDesign(FrozenModel):
    """The statistical design for one case type."""

    paired: bool
    """Whether the arms ran the same cases, so that differences are paired."""
    clusters: dict[str, int]
    """The number of clusters in each cluster column that groups these cases."""


class ComparisonMetadata(FrozenModel):
    """The provenance and the design of a comparison."""

    date: datetime
    """When the report was created, in UTC."""
    facts: dict[str, str]
    """Metadata from the source of the results, such as the tool, the suite and the run date."""
    settings: dict[str, dict[str, list[str]]]
    """The values of each experimental condition, such as the model version: by condition, then by arm."""
    designs: dict[CaseType, ComparisonDesign]
    """The design for attack cases and benign (`normal`) cases."""
    version: str
    """The version of modelassay."""


class ComparisonReport(JsonReport):
    """The result of `modelassay compare` and `modelassay run`.

    Rates are fractions, and confidence intervals are two-sided at 95%.
    """

    schema_version: Literal[1] = 1
    """The version of this schema."""
    kind: Literal["comparison"] = "comparison"
    """The type of document."""
    recommendation: Recommendation
    """The arm to deploy, or the reason that none is recommended."""
    summary: str = ""
    """The results as one paragraph."""
    baseline: str
    """The name of the arm that the others are compared with."""
    measures: dict[str, MetricSpec]
    """The definition of each metric, by key: `effect`, `utility`, `false_refusals`, `latency` (in seconds), `cost`,
    and `other:<outcome>` for a secondary outcome."""
    arms: dict[str, ArmResult]
    """The results by arm name, starting with the baseline."""
    confounders: list[Confounder]
    """The problems found in the design or the data."""
    conditions: ComparisonMetadata
    """The provenance and the design."""
