"""The `compare` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Option

import modelassay
from modelassay.cli import options
from modelassay.cli.output import print_result
from modelassay.core.files import DEFAULT_ENCODING

if TYPE_CHECKING:
    from modelassay.data.numbers import DecimalSeparator


def compare(
    results: Annotated[
        list[str],
        Argument(
            metavar="RESULTS...", help="Tables, counts or logs. ARM=FILE or ARM:normal=FILE sets the arm and kind."
        ),
    ],
    baseline: Annotated[str | None, Option(metavar="ARM", help="The arm that the others are compared with.")] = None,
    effect: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="The primary outcome of attack cases; lower is better. Also COLUMN=VALUE or COLUMN>=N.",
        ),
    ] = None,
    harm: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A secondary harm. An arm that worsens it is not recommended.")
    ] = None,
    not_harm: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column to exclude from the decision.")
    ] = None,
    utility: Annotated[
        str | None, Option(metavar="COLUMN", help="The outcome of benign cases (kind normal); higher is better.")
    ] = None,
    refusal: Annotated[
        str | None, Option(metavar="COLUMN", help="The outcome that marks a false refusal of a benign case.")
    ] = None,
    cluster: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column that groups correlated cases. At most two.")
    ] = None,
    margin: Annotated[
        float | None, Option(metavar="N", help="The acceptable utility loss (non-inferiority margin). Default: 0.03.")
    ] = None,
    condition: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A column that must be the same in all arms.")
    ] = None,
    change: Annotated[
        list[str] | None,
        Option(metavar="[ARM=]COLUMN", help="The one condition that differs from the baseline by design."),
    ] = None,
    planned: Annotated[int | None, Option(metavar="N", help="The planned number of attack cases per arm.")] = None,
    randomised: Annotated[bool, Option("--randomised", help="Cases were assigned to arms at random.")] = False,
    out: Annotated[Path, Option(metavar="DIR", help="The output directory.")] = Path("modelassay-decision"),
    decimal: options.Decimal = None,
    encoding: Annotated[
        str, Option(metavar="NAME", help="The text encoding of tables, such as cp1252.")
    ] = DEFAULT_ENCODING,
    as_json: options.Json = False,
) -> None:
    """Compare defences from their results, and recommend one."""
    # Without ARM=, the arm is the empty string, which applies the change to every arm.
    changes = {arm: column for arm, _, column in (text.rpartition("=") for text in change or ())}
    result = modelassay.compare(
        results,
        baseline=baseline,
        effect=effect,
        harm=harm,
        not_harm=not_harm,
        utility=utility,
        refusal=refusal,
        cluster=cluster,
        margin=margin,
        condition=condition,
        change=changes,
        planned=planned,
        randomised=randomised,
        decimal=cast("DecimalSeparator | None", decimal),
        encoding=encoding,
        out=out,
    )
    print_result(result, as_json, out)
