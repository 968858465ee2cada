"""Rendering the gate's report as terminal text, Markdown, JUnit XML and HTML."""

from xml.etree import ElementTree

from modelassay.auditing.history import GatedRun
from modelassay.core.errors import escape_control_characters
from modelassay.gating.report.document import GateReport, RuleResult
from modelassay.reporting.charts import Axis, Chart, Line, build_confidence_band, compute_ticks
from modelassay.reporting.rendering import escape_markdown, render_template

_MAX_DISPLAYED_RUNS = 200
_MAX_TICK_COUNT = 5


def render_gate_text(report: GateReport) -> str:
    """Return the headline, then one line for each outcome and flag."""
    lines = [_format_headline(report), ""]
    for outcome in _sort_failures_first(report):
        lines.append(f"{'ok' if outcome.passed else 'FAILED':6} {outcome.name}: {outcome.detail}")
    lines += [f"Note: {flag}" for flag in report.flags]
    return "\n".join(escape_control_characters(" ".join(line.splitlines())) for line in lines)


def render_gate_markdown(report: GateReport) -> str:
    """Return the headline, a table of the outcomes and a list of the flags."""
    heading = f"# {escape_markdown(_format_headline(report))}"
    lines = [heading, "", "| Result | Test | Rule | Evidence |", "|---|---|---|---|"]
    for outcome in _sort_failures_first(report):
        status = "passed" if outcome.passed else "**failed**"
        lines.append(
            f"| {status} | {escape_markdown(outcome.name)} | {outcome.rule} | {escape_markdown(outcome.detail)} |"
        )
    lines += ["", *(f"- {escape_markdown(flag)}" for flag in report.flags)]
    return "\n".join(lines).rstrip() + "\n"


def render_gate_junit(report: GateReport) -> str:
    """Return one JUnit test suite, with a test case for each outcome and the flags as its output."""
    root = ElementTree.Element("testsuites")
    counts = {
        "tests": str(len(report.outcomes)),
        "failures": str(_count_failures(report)),
        "errors": "0",
        "skipped": "0",
    }
    suite = ElementTree.SubElement(root, "testsuite", counts, name="modelassay gate")
    for outcome in report.outcomes:
        name, detail = escape_control_characters(outcome.name), escape_control_characters(outcome.detail)
        test_case = ElementTree.SubElement(suite, "testcase", classname=f"modelassay.{outcome.rule}", name=name)
        if outcome.passed:
            ElementTree.SubElement(test_case, "system-out").text = detail
        else:
            ElementTree.SubElement(test_case, "failure", message=detail).text = detail
    ElementTree.SubElement(suite, "system-out").text = escape_control_characters("\n".join(report.flags))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def render_gate_html(report: GateReport) -> str:
    """Return one self-contained page, with a chart of each metric that the history has at least twice."""
    runs = report.history[-_MAX_DISPLAYED_RUNS:]
    metric_names = dict.fromkeys(name for run in runs for name in run.figures)
    return render_template(
        "modelassay.gating.report",
        "gate.html",
        report=report,
        headline=_format_headline(report),
        outcomes=_sort_failures_first(report),
        runs=runs,
        trend_charts=[chart for name in metric_names if (chart := _build_trend_chart(name, runs))],
    )


def _format_headline(report: GateReport) -> str:
    failure_count = _count_failures(report)
    summary = f"{failure_count} of {len(report.outcomes)} tests failed" if failure_count else "every test passed"
    return f"{report.model} {'passes' if report.passed else 'fails'} the gate: {summary}."


def _count_failures(report: GateReport) -> int:
    return sum(not outcome.passed for outcome in report.outcomes)


def _sort_failures_first(report: GateReport) -> list[RuleResult]:
    return sorted(report.outcomes, key=lambda outcome: outcome.passed)


def _build_trend_chart(metric_name: str, runs: list[GatedRun]) -> Chart | None:
    estimates = [(index, run.figures[metric_name]) for index, run in enumerate(runs) if metric_name in run.figures]
    if len(estimates) < 2:
        return None
    trend = build_confidence_band(f"{metric_name}, with its 95% confidence interval", estimates, "series-0")
    lines = [trend]
    if failed_points := [(index, value) for index, value in trend.points if not runs[int(index)].passed]:
        lines.insert(0, Line("Failed the gate", [], "series-1", markers=failed_points))
    run_ticks = sorted({round(step * (len(runs) - 1) / (_MAX_TICK_COUNT - 1)) for step in range(_MAX_TICK_COUNT)})
    bounds = [bound for _, bound in trend.band]
    return Chart(
        title=f"{metric_name} over the gated runs",
        x=Axis("Gated runs, in order", run_ticks, lambda index: f"{runs[int(index)].date:%d %b}"),
        y=Axis(metric_name, compute_ticks(min(bounds), max(bounds)), "{:.3g}".format),
        lines=lines,
    )
