"""Progress reporting on standard error."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as ProgressBar

from modelassay.core.errors import escape_control_characters

Advance = Callable[[], None]
"""Records that one step has completed."""
Progress = Callable[[str, int], AbstractContextManager[Advance]]
"""Starts a progress display, from a description and the total number of steps."""

_LOG_INTERVAL_SECONDS = 5


def get_progress_reporter(is_enabled: bool) -> Progress:
    """Return `show_progress` if `is_enabled`, else `hide_progress`."""
    return show_progress if is_enabled else suppress_progress


@contextmanager
def suppress_progress(description: str, total: int) -> Iterator[Advance]:
    """Display nothing."""
    yield lambda: None


def show_progress(description: str, total: int) -> AbstractContextManager[Advance]:
    """Display a progress bar in a terminal, or periodic lines in a log or a notebook."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, force_jupyter=False)
    show = _show_bar if console.is_terminal else _show_log_lines
    return show(console, escape_control_characters(description), total)


@contextmanager
def _show_bar(console: Console, description: str, total: int) -> Iterator[Advance]:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with ProgressBar(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task_id = bar.add_task(description, total=total)
        yield lambda: bar.advance(task_id)


@contextmanager
def _show_log_lines(console: Console, description: str, total: int) -> Iterator[Advance]:
    console.print(f"{description} ...")
    completed_count, last_log_time = 0, monotonic()

    def advance_progress() -> None:
        nonlocal completed_count, last_log_time
        completed_count += 1
        if monotonic() - last_log_time >= _LOG_INTERVAL_SECONDS:
            console.print(f"{description}: {completed_count} of {total}")
            last_log_time = monotonic()

    yield advance_progress
