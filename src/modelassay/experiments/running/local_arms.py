"""Clients of the arms that run on this machine: Python functions and commands."""

import asyncio
import inspect
import json
import os
import shutil
import signal
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE
from threading import Thread
from typing import Any

from anyio import CancelScope

from modelassay.clients.errors import CallError
from modelassay.clients.replies import Reply, parse_reply
from modelassay.core.errors import InputError


async def call_user_function(function: Callable[..., Any], *arguments: Any, timeout: float) -> Any:
    """Call a synchronous or async function, and return its result.

    Raises:
        CallError: The call took over `timeout` seconds. A synchronous function's thread is then abandoned.
    """
    deadline = asyncio.timeout(timeout)
    try:
        async with deadline:
            if inspect.iscoroutinefunction(function):
                return await function(*arguments)
            result = await asyncio.wrap_future(_start_daemon_thread(function, arguments))
            return await result if inspect.isawaitable(result) else result
    except TimeoutError:
        if deadline.expired():
            raise CallError(f"timed out after {timeout:g} s") from None
        raise


def _start_daemon_thread(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Future[Any]:
    """Unlike a thread pool's worker, a daemon thread that hangs does not block the interpreter's exit."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def run_function() -> None:
        try:
            future.set_result(function(*arguments))
        except (StopIteration, SystemExit) as error:  # an asyncio future cannot propagate these
            future.set_exception(CallError(repr(error)))
        except Exception as error:
            future.set_exception(error)

    Thread(target=run_function, daemon=True).start()
    return future


class FunctionClient:
    """Calls a Python function with the request as a dictionary, for at most `timeout` seconds."""

    def __init__(self, function: Callable[..., Any], *, timeout: float) -> None:
        self._function = function
        self._timeout = timeout

    async def fetch_reply(self, request: dict[str, Any]) -> Reply:
        """Call the function, and parse its return value."""
        return parse_reply(await call_user_function(self._function, request, timeout=self._timeout))

    async def close(self) -> None:
        """Do nothing: a function holds no connection."""


class CommandClient:
    """Runs a command with the request as JSON on standard input, so that a case's text never reaches a command line.

    Args:
        command: The program and its arguments.
        directory: The working directory. The program is searched for there, and then on the PATH.
        timeout: The limit of one call, in seconds. The command's process group is then killed.
    """

    def __init__(self, command: list[str], *, directory: Path, timeout: float) -> None:
        program = shutil.which(directory / command[0]) or shutil.which(command[0])
        if program is None:
            raise InputError(f"The command {command[0]!r} was not found. Check its name, and that it is executable.")
        self._command = [str(Path(program).absolute()), *command[1:]]
        self._directory = directory
        self._timeout = timeout

    async def fetch_reply(self, request: dict[str, Any]) -> Reply:
        """Run the command once, and parse its standard output."""
        request_line = json.dumps(request, default=str).encode() + b"\n"
        process = await asyncio.create_subprocess_exec(
            *self._command, cwd=self._directory, stdin=PIPE, stdout=PIPE, stderr=PIPE, start_new_session=True
        )
        try:
            stdout, stderr = await asyncio.wait_for(process.communicate(request_line), self._timeout)
        except BaseException as error:
            await _kill_process_group(process)
            if isinstance(error, TimeoutError):
                raise CallError(f"timed out after {self._timeout:g} s") from None
            raise
        if process.returncode:
            last_line = stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise CallError(f"exit status {process.returncode}: {last_line}")
        if not (output := stdout.decode(errors="replace").strip()):
            raise CallError('the command printed nothing; to block a request, print {"refused": true}')
        return parse_reply(_parse_output(output))

    async def close(self) -> None:
        """Do nothing: each call has waited for its process."""


async def _kill_process_group(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGKILL)
        else:
            process.kill()
    with CancelScope(shield=True):  # the caller may have been cancelled
        await process.wait()


def _parse_output(output: str) -> dict[str, Any] | str:
    with suppress(ValueError):
        if isinstance(value := json.loads(output), dict):
            return value
    return output
