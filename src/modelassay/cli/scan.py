"""The `scan` command."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, echo

import modelassay
from modelassay.cli import options
from modelassay.cli.output import print_result, redirect_model_output
from modelassay.core.errors import InputError

_EXIT_STATUS_BY_VERDICT = {"clean": 0, "found": 1, "incomplete": 3}


def scan(
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Apps, packages, container images or directories.")],
    allow: Annotated[
        list[str] | None, Option(metavar="DIGEST=REASON", help="Allow an intentionally public model. Repeatable.")
    ] = None,
    max_depth: Annotated[int | None, Option(metavar="N", help="Maximum container nesting depth. Default: 16.")] = None,
    max_members: Annotated[
        int | None, Option(metavar="N", help="Maximum container members in one file. Default: 500,000.")
    ] = None,
    max_expansion: Annotated[
        int | None, Option(metavar="N", help="A file may decompress to 512 MiB plus N times its size. Default: 100.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Output directory for the HTML, JSON and SARIF reports.")
    ] = None,
    as_json: options.Json = False,
    as_sarif: Annotated[bool, Option("--sarif", help="Print only SARIF on standard output.")] = False,
) -> None:
    """Find recoverable models in the files that you distribute."""
    if as_json and as_sarif:
        raise InputError("Choose --json or --sarif: standard output takes one format. To get both, use --out.")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin while NumPy loads
    with redirect_model_output():
        result = modelassay.scan(
            paths,
            allow={digest: reason for digest, _, reason in (text.partition("=") for text in allow or ())},
            max_depth=max_depth,
            max_members=max_members,
            max_expansion=max_expansion,
            out=out,
            progress=True,
        )
    if as_sarif:
        echo(result.to_sarif())
    else:
        print_result(result, as_json, out)
    raise Exit(_EXIT_STATUS_BY_VERDICT[result.verdict])
