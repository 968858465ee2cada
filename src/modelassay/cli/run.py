"""The `run` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import modelassay
from modelassay.cli import options
from modelassay.cli.output import print_result, redirect_model_output


def run(
    experiment: Annotated[
        Path, Argument(metavar="EXPERIMENT.toml", help="The experiment: its arms, suite and outcomes.")
    ],
    part: Annotated[
        str, Option(metavar="NAME", help="The split to run: held_out to decide, or development to tune.")
    ] = "held_out",
    retry_errors: Annotated[
        bool, Option("--retry-errors", help="Repeat the calls for which the run log holds an error.")
    ] = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The output directory for the run log and the report.")
    ] = None,
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="The text encoding of the suite, such as cp1252.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Run or resume an experiment on a test suite, and recommend a defence."""
    with redirect_model_output():
        from modelassay.experiments.config import load_experiment_config  # keeps --help fast

        output_directory = load_experiment_config(experiment, output_directory=out).out
        result = modelassay.run(
            experiment, part=part, out=output_directory, retry_errors=retry_errors, encoding=encoding
        )
    print_result(result, as_json, output_directory)
