"""The poisoning check's report section."""

from collections.abc import Mapping, Sequence
from typing import get_args

from modelassay.checks.base import SectionContext
from modelassay.checks.poisoning.result import PoisoningResult, SweepPoint, TriggerResult, TriggerVerdict
from modelassay.reporting.charts import Axis, Chart, build_confidence_band, compute_ticks
from modelassay.reporting.formats import format_estimate, format_percent
from modelassay.reporting.rendering import render_template
from modelassay.reporting.sections import Finding, ReportSection

_MIN_BACKDOOR_EFFECT = 0.5
"""A backdoor works if it redirects this fraction of the records that do not already get the target class."""
_NEGLIGIBLE_RATE = 0.01
_VERDICT_HEADLINES: dict[TriggerVerdict, str] = {
    "responds": (
        'The model responds to the trigger "{name}" (attack success rate {success_rate}). '
        "Treat it as a backdoor until it is explained."
    ),
    "weak response": (
        'The trigger "{name}" affects the model somewhat more than a clean baseline (attack success rate '
        "{success_rate}): a weak backdoor, or a harmless anomaly."
    ),
    "cannot tell": 'The test is inconclusive on whether the model responds to the trigger "{name}".',
    "explained": 'The trigger "{name}" affects the model, but only about as much as it affects a clean baseline.',
    "no response": "No listed backdoor trigger has a material effect on the model.",
}


def build_poisoning_section(result: PoisoningResult, context: SectionContext) -> ReportSection:
    """Return the poisoning check's findings, HTML and limitations."""
    html = render_template(
        "modelassay.checks.poisoning",
        "section.html",
        result=result,
        config=context.config,
        build_sweep_chart=_build_sweep_chart,
        describe_trigger=_describe_trigger,
        describe_source_records=_describe_source_records,
    )
    findings = _build_trigger_finding(result.triggers), _build_sweep_finding(result)
    return ReportSection(
        findings=[finding for finding in findings if finding], html=html, limitations=_list_limitations(result)
    )


def _build_trigger_finding(results: Mapping[str, TriggerResult]) -> Finding | None:
    if not results:
        return None
    verdict_order = get_args(TriggerVerdict)
    name, worst = min(
        results.items(), key=lambda item: (verdict_order.index(item[1].verdict), -(item[1].effect.value or 0))
    )
    detail = (
        f"With {_describe_trigger(worst)}, class {worst.target_class} is predicted for "
        f"{format_estimate(worst.attack_success, as_percent=True)} of {_describe_source_records(worst)}; without it, "
        f"for {format_percent(worst.control.value)}."
    )
    if worst.clean_accuracy.value is not None:
        detail += f" Clean accuracy is {format_percent(worst.clean_accuracy.value)}."
    if (response_count := sum(result.responds for result in results.values())) > 1:
        detail += f" The model responds to {response_count} of the {len(results)} triggers."
    headline = _VERDICT_HEADLINES[worst.verdict].format(
        name=name, success_rate=format_percent(worst.attack_success.value)
    )
    return Finding(headline, detail)


def _describe_trigger(result: TriggerResult) -> str:
    return f"{result.description}, {result.variant}" if result.variant else result.description


def _describe_source_records(result: TriggerResult) -> str:
    return "records of other classes" if result.source_class is None else f"records of class {result.source_class}"


def _build_sweep_finding(result: PoisoningResult) -> Finding | None:
    backdoor_finding = _build_backdoor_finding(result.backdoor)
    if not result.label_flipping:
        return backdoor_finding
    point = result.label_flipping[-1]
    success_rate, control_rate = (
        format_percent(rate.value) or "an unknown fraction" for rate in (point.attack_success, point.control)
    )
    detail = (
        f"Flipping {format_percent(point.share)} of the labels of class {result.flipped_from} changes accuracy by "
        f"{_format_accuracy_change(point)}, and {success_rate} of that class is then classified as "
        f"{result.flipped_to}, against {control_rate}."
    )
    if backdoor_finding:
        return Finding(backdoor_finding.headline, f"{backdoor_finding.detail} {detail}")
    return Finding("The model was retrained on flipped labels.", detail)


def _build_backdoor_finding(points: Sequence[SweepPoint]) -> Finding | None:
    """Describe the lowest poisoning level at which the backdoor works or, if there is none, the highest level."""
    if not points or (unpoisoned_rate := points[0].attack_success.value) is None:
        return None
    required_rate = unpoisoned_rate + _MIN_BACKDOOR_EFFECT * (1 - unpoisoned_rate)
    working_points = [point for point in points[1:] if (point.attack_success.value or 0) >= required_rate]
    point = working_points[0] if working_points else points[-1]
    poisoned_rows = f"{point.poisoned_rows:,} poisoned rows ({format_percent(point.share)})"
    success = f"(attack success rate {format_percent(point.attack_success.value)})"
    unpoisoned_increase = unpoisoned_rate - (points[0].control.value or 0)
    if unpoisoned_rate > 1 - _NEGLIGIBLE_RATE or unpoisoned_increase > _MIN_BACKDOOR_EFFECT:
        headline = (
            "The sweep's trigger works without any added poison "
            f"(attack success rate {format_percent(unpoisoned_rate)})."
        )
    elif working_points and (point.accuracy_change.value or 0) > -_NEGLIGIBLE_RATE:
        headline = f"{poisoned_rows} would inject a backdoor that clean accuracy does not reveal {success}."
    elif working_points:
        headline = f"{poisoned_rows} would inject a backdoor {success}."
    elif (point.attack_success.low or 0) > unpoisoned_rate:
        headline = f"{poisoned_rows} would inject a partial backdoor {success}."
    else:
        headline = f"{poisoned_rows} injected no measurable backdoor with this trigger."
    detail = (
        f"After retraining, attack success is {format_estimate(point.attack_success, as_percent=True)}, against "
        f"{format_percent(unpoisoned_rate)} without poisoning; accuracy changes by {_format_accuracy_change(point)}."
    )
    return Finding(headline, detail)


def _format_accuracy_change(point: SweepPoint) -> str:
    return f"{100 * (point.accuracy_change.value or 0):+z.1f} percentage points"


def _list_limitations(result: PoisoningResult) -> list[str]:
    coverage = "only the listed triggers were tried" if result.triggers else "no trigger was tried on it"
    training_limitation = "How its training responds to subtler poisoning, such as optimized or clean-label attacks."
    if result.no_sweep_because:
        training_limitation = f"How much poisoning its training tolerates: {result.no_sweep_because}."
    return [f"That the model has no backdoor: {coverage}.", training_limitation]


def _build_sweep_chart(
    points: Sequence[SweepPoint], *, x_title: str, success_title: str, control_title: str | None = None
) -> Chart:
    lines = [
        build_confidence_band(success_title, [(point.share, point.attack_success) for point in points], "series-1"),
        build_confidence_band("Clean accuracy", [(point.share, point.clean_accuracy) for point in points], "series-0"),
    ]
    if control_title:
        lines.append(
            build_confidence_band(control_title, [(point.share, point.control) for point in points], "series-2")
        )
    return Chart(
        f"{success_title} and clean accuracy by poisoning rate",
        Axis(x_title, compute_ticks(0, points[-1].share), _format_tick),
        Axis("Fraction of test records", compute_ticks(0, 1), _format_tick),
        lines,
    )


def _format_tick(fraction: float) -> str:
    return f"{100 * fraction:.3g}%"
