"""`modelassay demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from modelassay.cli import options
from modelassay.cli.output import print_result, redirect_model_output

_DEFAULT_OUTPUT_DIRECTORY = Path("modelassay-demo")


def demo(
    output_directory: Annotated[
        Path, Option("--out", metavar="DIR", help="The output directory.")
    ] = _DEFAULT_OUTPUT_DIRECTORY,
    as_json: options.Json = False,
) -> None:
    """Audit a random forest on scikit-learn's diabetes dataset."""
    with redirect_model_output():
        from modelassay.auditing.demo import run_demo

        result = run_demo(output_directory)
    print_result(result, as_json, output_directory)
