"""`modelassay gate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import modelassay
from modelassay.cli import options
from modelassay.cli.output import print_result, redirect_model_output
from modelassay.core.errors import InputError

_LIMIT_METAVAR = "METRIC=LIMIT"


def gate(
    report: Annotated[Path, Argument(metavar="REPORT.json", help="An audit report, or its directory.")],
    baseline: Annotated[
        Path | None,
        Option(
            "--against", metavar="BASELINE.json", help="Fail if a metric is significantly worse than in this report."
        ),
    ] = None,
    min_score: Annotated[float | None, Option(metavar="LEVEL", help="The minimum Pr-2 score.")] = None,
    min_inference: Annotated[float | None, Option(metavar="LEVEL", help="The minimum inference level.")] = None,
    min_extraction: Annotated[float | None, Option(metavar="LEVEL", help="The minimum extraction level.")] = None,
    upper_limits: Annotated[
        list[str] | None,
        Option("--max", metavar=_LIMIT_METAVAR, help="An upper limit, such as membership.auc=0.65. Repeatable."),
    ] = None,
    lower_limits: Annotated[
        list[str] | None,
        Option("--min", metavar=_LIMIT_METAVAR, help="A lower limit, such as utility.score=0.85. Repeatable."),
    ] = None,
    history: Annotated[
        Path | None, Option(metavar="FILE", help="Append this run to a history file, and plot its trend.")
    ] = None,
    output_directory: Annotated[
        Path | None, Option("--out", metavar="DIR", help="The output directory for HTML, JSON, Markdown and JUnit XML.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Pass or fail a release on its audit report."""
    if output_directory:
        _validate_output_directory(output_directory, [path for path in (report, baseline) if path])
    with redirect_model_output():
        result = modelassay.gate(
            report,
            baseline,
            min_score=min_score,
            min_inference=min_inference,
            min_extraction=min_extraction,
            at_most=_parse_limits(upper_limits or [], flag="--max", example="membership.auc=0.65"),
            at_least=_parse_limits(lower_limits or [], flag="--min", example="utility.score=0.85"),
            history=history,
        )
        if output_directory:
            result.save(output_directory)
    print_result(result, as_json, output_directory)
    raise Exit(0 if result.passed else 1)


def _validate_output_directory(output_directory: Path, report_paths: list[Path]) -> None:
    for path in report_paths:
        report_directory = path if path.is_dir() else path.parent
        if report_directory.resolve() == output_directory.resolve() and (report_directory / "report.json").exists():
            raise InputError(
                f"--out {output_directory} contains an audit report, which the gate's report would replace. "
                "Choose another directory."
            )


def _parse_limits(arguments: list[str], *, flag: str, example: str) -> dict[str, Any]:
    """Return each limit by its metric. The limits stay strings, which `modelassay.gate` converts and validates."""
    limits = {}
    for argument in arguments:
        name, separator, limit = argument.rpartition("=")
        if not separator:
            raise InputError(f"{flag} {argument!r} is not of the form {_LIMIT_METAVAR}, such as {example}.")
        limits[name.strip()] = limit.strip()
    return limits
