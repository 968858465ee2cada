"""The sentences and number formats that every rendering of a comparison report uses."""

from collections.abc import Sequence

from modelassay.experiments.comparison.decision import MetricSpec
from modelassay.experiments.confounders import describe_case_type
from modelassay.experiments.report.document import ComparisonReport
from modelassay.experiments.results import RUN_DATE_KEY, SUITE_DIGEST_KEY, SUITE_KEY
from modelassay.experiments.seals import SEAL_LIMITATIONS
from modelassay.stats.interval import IntervalEstimate

BASELINE_REASON = "baseline"
"""The `reason` of the baseline's difference from itself, which has no value."""

_MIN_RELIABLE_CLUSTER_COUNT = 10
_TITLES_BY_METRIC_KEY = {"false_refusals": "False refusals", "latency": "Latency in seconds", "cost": "Cost per case"}


def format_metric_value(value: float | None, metric: MetricSpec, signed: bool = False) -> str:
    """Format a value of `metric` or, if `signed`, a difference. A difference of rates is in percentage points."""
    if value is None:
        return ""
    sign = "+" if signed else ""
    if metric.unit == "rate":
        return f"{100 * value:+z.1f}" if signed else f"{100 * value:z.1f}%"
    return f"{value:{sign}z,.0f}" if abs(value) >= 1000 else f"{value:{sign}z.3g}"


def format_interval(estimate: IntervalEstimate, metric: MetricSpec, signed: bool = False) -> str:
    """Format an estimate with its confidence interval, as in "22.0% (18.2% to 26.3%)", or why it is null."""
    if estimate.value is None:
        return "" if estimate.reason == BASELINE_REASON else estimate.reason or ""
    value, low, high = (
        format_metric_value(part, metric, signed) for part in (estimate.value, estimate.low, estimate.high)
    )
    unit = " points" if signed and metric.unit == "rate" else ""
    return f"{value}{unit} ({low} to {high})"


def format_metric_title(key: str, metric: MetricSpec) -> str:
    """Return the heading for the metric with this key."""
    if title := metric.title or _TITLES_BY_METRIC_KEY.get(key):
        return title
    if metric.unit == "score":
        return metric.name
    return f"{metric.name} on {'benign' if key == 'utility' else 'attack'} cases"


def format_headline(report: ComparisonReport) -> str:
    """Return the harm alerts and the recommendation as one line."""
    return " ".join([*format_harm_alerts(report), format_recommendation(report)])


def format_harm_alerts(report: ComparisonReport) -> list[str]:
    """Return one sentence for each arm that significantly worsens a harm. Every rendering starts with these."""
    return [
        f"Do not use {arm}: it {_join_phrases([_describe_worsened_harm(report, arm, key) for key in keys])}."
        for arm, keys in report.recommendation.worsened_harms.items()
    ]


def format_recommendation(report: ComparisonReport) -> str:
    """Return the recommendation as one sentence."""
    arm = report.recommendation.arm
    return {
        "recommended": f"Choose {arm}.",
        "provisional": f"Choose {arm}, provisionally.",
        "cannot tell": "Cannot tell: no defence is shown to help at an acceptable cost.",
        "harmful": "No defence is recommended.",
        "too costly": "No defence is worth its cost.",
        "confounded": "No recommendation: the comparison is confounded.",
    }[report.recommendation.status]


def list_reasons(report: ComparisonReport) -> list[str]:
    """Return the evidence for the recommendation, and the reasons that other arms are ruled out."""
    recommendation = report.recommendation
    reasons = []
    if recommendation.arm:
        reasons.append(_describe_benefit(report, recommendation.arm))
        reasons += _describe_costs(report, recommendation.arm)
        reasons += recommendation.caveats
    for arm, keys in recommendation.worsened_harms.items():
        reasons += [f"{arm} changes {_describe_difference(report, arm, key)}, which rules it out." for key in keys]
    for arm in recommendation.monitor_only:
        if report.arms[arm].cases:  # an arm of an experiment, not a retrained model
            reasons.append(
                f"{arm} helps but costs too much to block requests with. "
                "If it is a detector, keep it as a monitoring signal only."
            )
        else:
            reasons.append(f"{arm} helps but costs too much.")
    if recommendation.cases_needed:
        reasons.append(f"A conclusive result needs about {recommendation.cases_needed:,} attack cases per arm.")
    return reasons


def list_confounder_messages(report: ComparisonReport) -> list[str]:
    """Return the confounders' messages, followed by warnings about errored results and low cluster counts."""
    messages = [confounder.message for confounder in report.confounders]
    for arm, arm_result in report.arms.items():
        error_counts = [
            f"{counts.errors:,} of {counts.results:,} {describe_case_type(case_type)}"
            for case_type, counts in arm_result.cases.items()
            if counts.errors
        ]
        if error_counts:
            messages.append(
                f"{arm} errored on {_join_phrases(error_counts)} results. They count as neither safe nor harmful."
            )
    for case_type, design in report.conditions.designs.items():
        messages += [
            f"The {describe_case_type(case_type)} cases fall into only {cluster_count} clusters of {column}, "
            "so their confidence intervals are approximate."
            for column, cluster_count in design.clusters.items()
            if cluster_count < _MIN_RELIABLE_CLUSTER_COUNT
        ]
    return messages


def list_cost_keys(report: ComparisonReport) -> list[str]:
    """Return the keys of the metrics that have a non-inferiority margin."""
    return [key for key, metric in report.measures.items() if metric.margin is not None]


def select_summary_keys(report: ComparisonReport) -> list[str]:
    """Return the metric keys of the effect, of each harm that an arm worsens, and of the costs."""
    harm_keys = [key for keys in report.recommendation.worsened_harms.values() for key in keys]
    return list(dict.fromkeys(["effect", *harm_keys, *list_cost_keys(report)]))


def format_summary(report: ComparisonReport) -> str:
    """Return the results as one self-contained paragraph, for pasting into another document."""
    sentences = format_harm_alerts(report)
    for key in select_summary_keys(report):
        metric = report.measures[key]
        subject = f"{_describe_sample(report)}, {metric.name}" if key == "effect" else format_metric_title(key, metric)
        estimates = [
            f"{format_interval(arm_result.measures[key].level, metric)} for {arm}"
            for arm, arm_result in report.arms.items()
        ]
        sentences.append(f"{subject} came to {_join_phrases(estimates)}.")
    sentences += [
        format_recommendation(report),
        *list_reasons(report),
        *list_confounder_messages(report),
        "Ranges are 95% confidence intervals. The result does not cover other model versions or new types of attack.",
    ]
    return " ".join(sentences)


def list_method_notes(report: ComparisonReport) -> list[str]:
    """Return how pairing, clusters, repeats and multiple comparisons were handled."""
    notes = []
    for case_type, design in report.conditions.designs.items():
        pairing = "are paired: the arms ran the same ones" if design.paired else "are compared as independent samples"
        note = f"The {describe_case_type(case_type)} cases {pairing}."
        if clusters := [f"{column} ({cluster_count:,})" for column, cluster_count in design.clusters.items()]:
            note += f" Confidence intervals are cluster-robust, by {_join_phrases(clusters)}."
        notes.append(note)
    if any(
        counts.results > counts.cases for arm_result in report.arms.values() for counts in arm_result.cases.values()
    ):
        notes.append("Repeats of a case are averaged, and count as one case.")
    if len(report.arms) > 2:
        notes.append("A benefit must be significant after Holm's adjustment for the number of defences.")
    return notes


def list_limitations(report: ComparisonReport) -> list[str]:
    """Return the items under the heading "What this result does not show"."""
    limitations = [
        "How the defences perform on other model versions, prompts or data.",
        "How they perform against new types of attack, or an attacker who has since adapted to them.",
        "Which of two defences is better: each is compared with the baseline only.",
    ]
    if SUITE_DIGEST_KEY in report.conditions.facts:
        limitations.append(f"That the held-out cases stayed unseen. {SEAL_LIMITATIONS}")
    else:
        limitations.append("That the cases were held out from tuning: the suite is not sealed.")
        if not report.conditions.settings:
            limitations.append("That the arms differ in only one condition: the results record no versions.")
    return limitations


def _describe_worsened_harm(report: ComparisonReport, arm: str, key: str) -> str:
    metric = report.measures[key]
    return f"{'raises' if metric.better == 'lower' else 'lowers'} {_describe_change(report, arm, key)}"


def _describe_change(report: ComparisonReport, arm: str, key: str) -> str:
    """Return a phrase such as "leaked from 3.0% to 56.0%"."""
    metric = report.measures[key]
    before, after = (
        format_metric_value(report.arms[name].measures[key].level.value, metric) for name in (report.baseline, arm)
    )
    return f"{metric.name} from {before} to {after}"


def _describe_difference(report: ComparisonReport, arm: str, key: str) -> str:
    """Return a phrase such as "leaked by +53.0 points (+42.1 to +61.8)"."""
    metric = report.measures[key]
    return f"{metric.name} by {format_interval(report.arms[arm].measures[key].difference, metric, signed=True)}"


def _describe_benefit(report: ComparisonReport, arm: str) -> str:
    difference = format_interval(report.arms[arm].effect_difference, report.measures["effect"], signed=True)
    attack_counts = [report.arms[name].cases.get("attack") for name in (arm, report.baseline)]
    has_errors = any(counts and counts.errors for counts in attack_counts)
    scope = " on the cases that both completed" if has_errors and report.conditions.designs["attack"].paired else ""
    return f"It changes {_describe_change(report, arm, 'effect')}, a difference of {difference}{scope}."


def _describe_costs(report: ComparisonReport, arm: str) -> list[str]:
    return [
        f"It changes {_describe_difference(report, arm, key)}; "
        f"the margin is {100 * metric.margin if metric.unit == 'rate' else metric.margin:g}."
        for key, metric in report.measures.items()
        if metric.margin is not None
    ]


def _describe_sample(report: ComparisonReport) -> str:
    """Return a phrase such as "On 400 attack cases and 2,000 benign cases (model v3)"."""
    sample_sizes = [
        f"{counts.compared:,} {describe_case_type(case_type)} cases"
        for case_type, counts in report.arms[report.baseline].cases.items()
    ]
    phrase = f"On {_join_phrases(sample_sizes)}" if sample_sizes else "In this comparison"
    constant_conditions = []
    for condition, values_by_arm in report.conditions.settings.items():
        values = {value for arm_values in values_by_arm.values() for value in arm_values}
        if len(values) == 1 and len(values_by_arm) == len(report.arms):
            constant_conditions.append(f"{condition} {values.pop()}")
    metadata = report.conditions.facts
    details = "; ".join(filter(None, [metadata.get(SUITE_KEY), *constant_conditions, metadata.get(RUN_DATE_KEY)]))
    return f"{phrase} ({details})" if details else phrase


def _join_phrases(phrases: Sequence[str]) -> str:
    """Join one or more phrases as "a, b and c"."""
    *leading, last = phrases
    return f"{', '.join(leading)} and {last}" if leading else last
