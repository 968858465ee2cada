"""The tables of a comparison report as text cells, which the HTML, Markdown and terminal renderers lay out."""

from dataclasses import dataclass

from modelassay.experiments.comparison.decision import MetricSpec
from modelassay.experiments.confounders import describe_case_type
from modelassay.experiments.report.document import ComparisonReport
from modelassay.experiments.report.messages import (
    format_interval,
    format_metric_title,
    format_metric_value,
    select_summary_keys,
)


@dataclass(frozen=True)
class TextTable:
    """A table of unescaped text. An empty title means that it has no heading of its own."""

    title: str
    headings: list[str]
    rows: list[list[str]]


def build_overview_table(report: ComparisonReport) -> TextTable:
    """Return each arm's main metrics and its verdict."""
    metrics = {key: report.measures[key] for key in select_summary_keys(report)}
    rows = []
    for arm, arm_result in report.arms.items():
        values = [format_metric_value(arm_result.measures[key].level.value, metric) for key, metric in metrics.items()]
        rows.append([arm, *values, arm_result.verdict])
    return TextTable(title="", headings=["Arm", *(metric.name for metric in metrics.values()), "Verdict"], rows=rows)


def build_detail_tables(report: ComparisonReport) -> list[TextTable]:
    """Return one table per metric, and a table of sample sizes if the report has them."""
    tables = [*(_build_metric_table(report, key) for key in report.measures), _build_case_table(report)]
    return [table for table in tables if table.rows]


def build_conditions_table(report: ComparisonReport) -> TextTable:
    """Return the source metadata and the values of each experimental condition."""
    metadata = report.conditions
    rows = [[name, value] for name, value in metadata.facts.items()]
    for condition, values_by_arm in metadata.settings.items():
        texts = {arm: ", ".join(values) for arm, values in values_by_arm.items()}
        if len(set(texts.values())) == 1 and len(texts) == len(report.arms):
            rows.append([condition, texts[report.baseline]])
        else:
            rows.append([condition, "; ".join(f"{arm}: {text}" for arm, text in texts.items())])
    rows.append(["Report", f"{metadata.date:%Y-%m-%d %H:%M} UTC, by modelassay {metadata.version}"])
    return TextTable(title="", headings=["Condition", "Value"], rows=rows)


def _build_metric_table(report: ComparisonReport, key: str) -> TextTable:
    metric = report.measures[key]
    rows = []
    for arm, arm_result in report.arms.items():
        metric_result = arm_result.measures[key]
        row = {
            "Arm": arm,
            "Estimate": format_interval(metric_result.level, metric),
            "Difference from baseline": format_interval(metric_result.difference, metric, signed=True),
        }
        if key == "effect":
            if len(report.arms) > 2:
                row["Holm-adjusted"] = format_interval(arm_result.adjusted_effect_difference, metric, signed=True)
            row["Exact upper limit"] = format_metric_value(arm_result.effect_below, metric)
        if key not in ("latency", "cost"):
            row["Worst-case bounds"] = _format_bounds(metric_result.extremes, metric, signed=False)
            row["Worst-case difference"] = _format_bounds(metric_result.difference_extremes, metric, signed=True)
        rows.append(row)
    return _build_table(format_metric_title(key, metric), rows)


def _format_bounds(bounds: tuple[float, float] | None, metric: MetricSpec, *, signed: bool) -> str:
    return " to ".join(format_metric_value(endpoint, metric, signed) for endpoint in bounds or ())


def _build_case_table(report: ComparisonReport) -> TextTable:
    rows = [
        {
            "Arm": arm,
            "Case type": describe_case_type(case_type),
            "Cases": f"{counts.cases:,}",
            "Results": f"{counts.results:,}",
            "Errors": f"{counts.errors:,}",
            "Missing cases": f"{counts.missing:,}",
            "Succeeded on every repeat": "" if counts.always_hit is None else f"{counts.always_hit:,}",
        }
        for arm, arm_result in report.arms.items()
        for case_type, counts in arm_result.cases.items()
    ]
    return _build_table("Cases", rows)


def _build_table(title: str, rows: list[dict[str, str]]) -> TextTable:
    """Build a table from rows of cells by heading, omitting the columns that are empty in every row."""
    headings = [heading for heading in (rows[0] if rows else ()) if any(row[heading] for row in rows)]
    return TextTable(title=title, headings=headings, rows=[[row[heading] for heading in headings] for row in rows])
