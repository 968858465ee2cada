"""The `size` command."""

from typing import Annotated

from typer import Option

import modelassay
from modelassay.cli import options
from modelassay.cli.output import print_result


def size(
    rates: Annotated[
        tuple[float, float] | None, Option(metavar="A B", help="Compute the cases needed to distinguish two rates.")
    ] = None,
    below: Annotated[
        float | None, Option(metavar="LIMIT", help="Compute the cases needed to show that a rate is below LIMIT.")
    ] = None,
    non_inferior: Annotated[
        float | None, Option(metavar="RATE", help="Compute the cases needed to show non-inferiority to RATE.")
    ] = None,
    cases: Annotated[int | None, Option(metavar="N", help="Compute what N cases per arm can detect.")] = None,
    rate: Annotated[float | None, Option("--rate", metavar="RATE", help="The baseline rate, with --cases.")] = None,
    failures: Annotated[
        int | None, Option(metavar="N", help="The number of failures, with --below or --cases. Default: 0.")
    ] = None,
    margin: Annotated[
        float | None, Option(metavar="FRACTION", help="The margin for --non-inferior. Default: 0.03.")
    ] = None,
    correlation: Annotated[
        float | None,
        Option(metavar="R", help="The correlation between the arms' outcomes, if they run the same cases."),
    ] = None,
    defences: Annotated[int, Option(metavar="N", help="The number of arms compared with the baseline.")] = 1,
    power: Annotated[float, Option(metavar="FRACTION", help="The statistical power.")] = 0.8,
    alpha: Annotated[float, Option(metavar="FRACTION", help="The significance level.")] = 0.05,
    as_json: options.Json = False,
) -> None:
    """Compute the sample size that an experiment needs."""
    result = modelassay.size(
        rates=rates,
        below=below,
        non_inferior=non_inferior,
        cases=cases,
        rate=rate,
        failures=failures,
        margin=margin,
        correlation=correlation,
        defences=defences,
        power=power,
        alpha=alpha,
    )
    print_result(result, as_json)
