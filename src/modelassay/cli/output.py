"""The commands' output: the result goes to standard output, and everything else to standard error."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import NoReturn, Protocol

import typer

from modelassay.core.errors import IncompleteError, escape_control_characters

_MAX_LINE_WIDTH = 110
_STDOUT_FD, _STDERR_FD = 1, 2


class CommandResult(Protocol):
    """A result whose `str` is its terminal output."""

    def to_json(self) -> str:
        """Return the result as JSON."""


def exit_with_error(message: str, exit_status: int) -> NoReturn:
    """Print `message` on standard error, and exit."""
    typer.echo(f"Error: {escape_control_characters(message)}", err=True)
    sys.exit(exit_status)


@contextmanager
def redirect_model_output() -> Iterator[None]:
    """Redirect standard output to standard error, whether Python, C code or a worker process writes to it.

    Raises:
        IncompleteError: The user interrupted the command.
    """
    sys.stdout.flush()
    original_stdout_fd = os.dup(_STDOUT_FD)
    os.dup2(_STDERR_FD, _STDOUT_FD)
    try:
        with redirect_stdout(sys.stderr):
            yield
    except KeyboardInterrupt:
        raise IncompleteError("Interrupted. Run the same command again to resume.") from None
    finally:
        os.dup2(original_stdout_fd, _STDOUT_FD)
        os.close(original_stdout_fd)


def print_result(result: CommandResult, as_json: bool, output_directory: Path | None = None) -> None:
    """Print `result` on standard output.

    Args:
        result: The command's result.
        as_json: Whether to print only its JSON. Otherwise its text is printed, wrapped if the output is a terminal.
        output_directory: Where its report was saved, if anywhere. The text ends with the report's path.
    """
    if as_json:
        typer.echo(result.to_json().encode())
        return
    width = min(shutil.get_terminal_size().columns, _MAX_LINE_WIDTH) if sys.stdout.isatty() else None
    for line in str(result).splitlines():
        indent = " " * (len(line) - len(line.lstrip(" -")))
        typer.echo(textwrap.fill(line, width, subsequent_indent=indent) if width else line)
    if output_directory:
        typer.echo(escape_control_characters(f"\nReport: {output_directory / 'report.html'}"))
