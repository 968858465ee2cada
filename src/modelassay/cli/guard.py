"""The `modelassay guard` commands. Each imports its implementation on use, so that `--help` stays fast."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer, echo

from modelassay.cli import options
from modelassay.cli.output import print_result, redirect_model_output
from modelassay.core.errors import IncompleteError, InputError, escape_control_characters

app = Typer(no_args_is_help=True, rich_markup_mode=None, help="Protect a prediction API against model extraction.")

DEFAULT_PROFILE_PATH = Path("guard-profile.json")

ConfigPath = Annotated[Path | None, Option("--settings", metavar="GUARD.toml", help="The guard's configuration file.")]


@app.command("calibrate")
def calibrate_monitor(
    traffic_path: Annotated[Path, Argument(metavar="TRAFFIC", help="A table of benign queries, one per row.")],
    ignored_columns: Annotated[
        list[str] | None, Option("--ignore", metavar="COLUMN", help="A column that callers do not send. Repeatable.")
    ] = None,
    account_column: Annotated[
        str | None, Option("--account", metavar="COLUMN", help="The column that identifies each query's sender.")
    ] = None,
    false_alarm_rate: Annotated[
        float, Option(metavar="FRACTION", help="The maximum false positive probability per benign account.")
    ] = 0.01,
    decimal_separator: Annotated[
        Literal[".", ","] | None,
        Option("--decimal", metavar="SEPARATOR", help="The decimal separator, if it is ambiguous in the file."),
    ] = None,
    encoding: Annotated[str, Option(metavar="NAME", help="The file's text encoding, such as cp1252.")] = "UTF-8",
    output_path: Annotated[Path, Option("--out", metavar="FILE", help="The profile to write.")] = DEFAULT_PROFILE_PATH,
    as_json: options.Json = False,
) -> None:
    """Fit the monitor's profile to benign queries."""
    from modelassay.guard.calibration_data import calibrate_file

    profile = calibrate_file(
        traffic_path,
        ignored_columns=ignored_columns or (),
        account_column=account_column,
        false_alarm_rate=false_alarm_rate,
        output_path=output_path,
        decimal_separator=decimal_separator,
        encoding=encoding,
    )
    print_result(profile, as_json)
    echo(escape_control_characters(f"Wrote {output_path}. Set it as 'profile' in the guard's settings."), err=True)


@app.command("serve")
def serve_model(
    model_path: Annotated[Path, Argument(metavar="MODEL", help="The fitted model's file.")],
    config_path: ConfigPath = None,
    host: Annotated[
        str,
        Option(metavar="ADDRESS", help="The address to listen on. The server does not authenticate its clients."),
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=1, max=65535, help="The port to listen on.")] = 8000,
    architecture: options.Architecture = None,
    trust_pickle: options.TrustPickle = False,
) -> None:
    """Serve a model file behind the guard."""
    from modelassay.guard.server.app import create_guarded_app, run_server

    guarded_app = create_guarded_app(model_path, config_path, trust_pickle=trust_pickle, architecture=architecture)
    run_server(guarded_app, host=host, port=port)


@app.command("trace")
def trace_model(
    model_path: Annotated[Path, Argument(metavar="MODEL", help="The suspect model's file.")],
    config_path: ConfigPath = None,
    alpha: Annotated[float, Option(metavar="FRACTION", help="The significance level of the test.")] = 0.001,
    architecture: options.Architecture = None,
    trust_pickle: options.TrustPickle = False,
    as_json: options.Json = False,
) -> None:
    """Test a model for the watermark, and attribute it to an account."""
    from modelassay.guard.server.tracing import verify_watermark_in_file

    with redirect_model_output():
        result = verify_watermark_in_file(
            model_path, config_path, trust_pickle=trust_pickle, alpha=alpha, architecture=architecture
        )
    print_result(result, as_json)


@app.command("unblock")
def unblock_account(
    account_id: Annotated[str, Argument(metavar="NAME", help="The account's name in the alert.")],
    config_path: ConfigPath = None,
) -> None:
    """Remove the monitor's block from an account."""
    from modelassay.guard import Guard
    from modelassay.guard.stores.base import StoreError

    try:
        was_blocked = Guard(config_path).unblock(account_id)
    except StoreError as error:
        raise IncompleteError(f"Cannot use the guard's store ({error}).") from error
    if not was_blocked:
        raise InputError(f"No blocked account is named {account_id!r}. Copy the name from its alert.")
    echo("The account is unblocked.")
