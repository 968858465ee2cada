"""The command line, with one module for each command. Heavy imports are deferred until a command runs."""

import atexit
import errno
import gc
import io
import sys

import typer

from modelassay._version import __version__
from modelassay.cli import audit, compare, demo, gate, guard, init, run, scan, seal, size
from modelassay.cli.output import exit_with_error
from modelassay.core.errors import IncompleteError, InputError, ModelAssayError, format_exception

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    demo.demo,
    init.init,
    audit.audit,
    scan.scan,
    gate.gate,
    size.size,
    seal.seal,
    run.run,
    compare.compare,
):
    app.command()(command)
app.add_typer(guard.app, name="guard")


def _show_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"modelassay {__version__}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: bool = typer.Option(False, "--version", help="Show the version.", callback=_show_version, is_eager=True),
) -> None:
    """Measure how much your ML model leaks, how easily it is copied, and which defence is worth its cost."""


def _exit_on_file_system_error(error: OSError) -> None:
    """Exit with a specific message if the user can fix `error`; otherwise return."""
    from modelassay.core.files import DISK_FULL_ERRNOS, build_write_error

    if error.errno == errno.ENAMETOOLONG:
        exit_with_error("A file name is too long for this file system. Check the paths.", InputError.exit_status)
    if error.errno in {*DISK_FULL_ERRNOS, errno.EROFS}:
        write_error = build_write_error(error.filename or "the output", error)
        exit_with_error(str(write_error), write_error.exit_status)
    if isinstance(error, PermissionError) and error.filename:
        message = f"Permission denied for {error.filename}. Check the permissions of the file and its directory."
        exit_with_error(message, InputError.exit_status)


def main() -> None:
    """Run the command in `sys.argv`. An error is printed as one message, without a traceback."""
    gc.set_threshold(50_000)  # importing the scientific libraries otherwise triggers hundreds of collections
    atexit.register(gc.freeze)  # and interpreter shutdown triggers several more
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a pipe's encoding may lack characters of users' text
    try:
        app(prog_name="modelassay")
    except ModelAssayError as error:
        exit_with_error(str(error), error.exit_status)
    except Exception as error:
        if isinstance(error, OSError):
            _exit_on_file_system_error(error)
        if sys.flags.dev_mode:
            raise
        message = f"Unexpected {format_exception(error)}. For the traceback, run again with PYTHONDEVMODE=1."
        exit_with_error(message, IncompleteError.exit_status)
