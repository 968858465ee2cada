"""Rendering a comparison report as a self-contained HTML page, with its trade-off chart."""

from itertools import cycle

from modelassay.experiments.comparison.decision import MetricSpec
from modelassay.experiments.report import messages
from modelassay.experiments.report.document import ComparisonReport
from modelassay.experiments.report.tables import build_conditions_table, build_detail_tables, build_overview_table
from modelassay.reporting.charts import Axis, Chart, Line, compute_ticks
from modelassay.reporting.rendering import render_template

_SERIES_STYLE_COUNT = 5


def render_comparison_html(report: ComparisonReport) -> str:
    """Return the complete report as an HTML page that needs no other file."""
    return render_template(
        "modelassay.experiments.report",
        "comparison.html",
        report=report,
        harm_alerts=messages.format_harm_alerts(report),
        recommendation=messages.format_recommendation(report),
        reasons=messages.list_reasons(report),
        warnings=messages.list_confounder_messages(report),
        overview_table=build_overview_table(report),
        trade_off_chart=build_trade_off_chart(report),
        detail_tables=build_detail_tables(report),
        has_worst_case_bounds=any(arm_result.measures["effect"].extremes for arm_result in report.arms.values()),
        conditions_table=build_conditions_table(report),
        method_notes=messages.list_method_notes(report),
        limitations=messages.list_limitations(report),
    )


def build_trade_off_chart(report: ComparisonReport) -> Chart | None:
    """Plot the effect against the first cost metric, or return None if no arm has estimates of both."""
    if not (cost_keys := messages.list_cost_keys(report)):
        return None
    cost_key = cost_keys[0]
    if not (lines := _build_error_bars(report, cost_key)):
        return None
    cost, effect = report.measures[cost_key], report.measures["effect"]
    x_values = [x for line in lines for x, _ in line.points]
    y_values = [y for line in lines for _, y in line.points]
    y_ticks = compute_ticks(min(y_values) if effect.unit == "score" else min(0, *y_values), max(y_values))
    baseline_cost = report.arms[report.baseline].measures[cost_key].level.value
    if baseline_cost is not None:
        limit = baseline_cost - cost.compute_gain(cost.margin or 0)
        x_values.append(limit)
        lines.append(Line("The margin", [(limit, y_ticks[0]), (limit, y_ticks[-1])], "guide"))
    return Chart(
        f"{effect.name} against {cost.name}, for each arm",
        _build_axis(cost, compute_ticks(min(x_values), max(x_values))),
        _build_axis(effect, y_ticks),
        lines,
    )


def _build_error_bars(report: ComparisonReport, cost_key: str) -> list[Line]:
    """Return a marker for each arm, with the confidence intervals of its cost (x) and its effect (y)."""
    styles = cycle(f"series-{index}" for index in range(_SERIES_STYLE_COUNT))
    lines = []
    for arm, arm_result in report.arms.items():
        x, y = arm_result.measures[cost_key].level, arm_result.effect
        if x.value is None or x.low is None or x.high is None or y.value is None or y.low is None or y.high is None:
            continue
        center = (x.value, y.value)
        points = [(x.low, y.value), (x.high, y.value), center, (x.value, y.low), (x.value, y.high)]
        label = f"{arm} (do not use)" if arm in report.recommendation.worsened_harms else arm
        lines.append(Line(label, points, "baseline" if arm == report.baseline else next(styles), markers=[center]))
    return lines


def _build_axis(metric: MetricSpec, ticks: list[float]) -> Axis:
    def format_tick(value: float) -> str:
        return f"{100 * value:.4g}%" if metric.unit == "rate" else f"{value:,.6g}"

    return Axis(f"{metric.name} ({metric.better} is better)", ticks, format_tick)
