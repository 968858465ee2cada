"""Terminating worker processes when their parent ends, even by SIGKILL."""

import os
from functools import cache
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from threading import Thread


def get_parent_pipe() -> Connection:
    """Return the read end of a pipe that reaches end-of-file when this process ends."""
    return _create_pipe()[0]


def start_parent_watcher(parent_pipe: Connection) -> None:
    """Start a thread that terminates this worker process when `parent_pipe` reaches end-of-file."""

    def wait_and_exit() -> None:
        wait([parent_pipe])
        os._exit(1)

    Thread(target=wait_and_exit, daemon=True).start()


@cache  # keeps the write end open, and lets joblib reuse its pool, which it does only for equal initargs
def _create_pipe() -> tuple[Connection, Connection]:
    return Pipe(duplex=False)
