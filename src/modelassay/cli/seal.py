"""The `seal` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import modelassay
from modelassay.cli import options
from modelassay.cli.output import print_result
from modelassay.core.files import DEFAULT_ENCODING


def seal(
    suite: Annotated[Path, Argument(metavar="SUITE", help="The test suite, as CSV or JSON Lines.")],
    similarity: Annotated[
        float | None,
        Option(metavar="FRACTION", help="The Jaccard similarity at which two cases are duplicates. Default: 0.8."),
    ] = None,
    encoding: Annotated[
        str, Option(metavar="NAME", help="The text encoding of the suite, such as cp1252.")
    ] = DEFAULT_ENCODING,
    as_json: options.Json = False,
) -> None:
    """Freeze a suite's held-out split by its digest, or show its evaluations so far."""
    print_result(modelassay.seal(suite, similarity=similarity, encoding=encoding), as_json)
