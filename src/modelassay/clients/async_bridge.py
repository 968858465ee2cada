"""Calling asynchronous clients from synchronous code."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable
from concurrent.futures import wait
from contextlib import ExitStack
from typing import Any, Protocol, Self

import anyio
from anyio import CancelScope, create_task_group
from anyio.from_thread import start_blocking_portal

_INTERRUPT_POLL_SECONDS = 0.1


class AsyncCloseable(Protocol):
    """A client that holds connections."""

    async def close(self) -> None:
        """Release the client's connections."""


class AsyncBridge:
    """A context manager that runs an event loop in a background thread.

    It works from any thread, including one that already runs an event loop, as a notebook's does. If the `with` block
    raises, as on Ctrl-C, the calls in progress are cancelled, and have ended when the exception leaves the block.

    Args:
        clients: The clients to close on exit.
    """

    def __init__(self, clients: Collection[AsyncCloseable]) -> None:
        self._clients = clients
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        self._portal = self._exit_stack.enter_context(start_blocking_portal())
        self._portal.start_task_soon(self._close_clients_on_exit)
        return self

    def __exit__(self, *exception_info: Any) -> None:
        self._exit_stack.__exit__(*exception_info)

    def call_function[T](self, function: Callable[[], Awaitable[T]]) -> T:
        """Run the async `function` on the event loop, and return its result."""
        future = self._portal.start_task_soon(function)
        # Without a timeout, the wait would miss Ctrl-C on Windows, and a signal that another thread receives.
        while not future.done():
            wait([future], timeout=_INTERRUPT_POLL_SECONDS)
        return future.result()

    async def _close_clients_on_exit(self) -> None:
        with CancelScope(shield=True):
            await self._portal.sleep_until_stopped()
            for client in self._clients:
                await client.close()


def process_items[T](
    process_item: Callable[[T], Awaitable[None]],
    items: Iterable[T],
    *,
    concurrency: int,
    clients: Collection[AsyncCloseable],
) -> None:
    """Await `process_item` for each item, starting them in order, and then close `clients`.

    The calls run on this thread, since a user's async function may hold objects that are bound to it, such as a SQLite
    connection. If this thread already runs an event loop, they run on an `AsyncBridge`.

    Args:
        process_item: Its first exception cancels the other calls, and is raised without an exception group.
        items: The arguments of `process_item`.
        concurrency: The maximum number of calls in progress.
        clients: The clients that `process_item` uses.
    """
    pending_items = iter(items)
    errors: list[BaseException] = []

    async def run_worker(scope: CancelScope) -> None:
        try:
            for item in pending_items:
                await process_item(item)
        except BaseException as error:  # KeyboardInterrupt and SystemExit would otherwise stop the event loop
            errors.append(error)
            scope.cancel()

    async def run_workers() -> None:
        try:
            async with create_task_group() as background:
                background.start_soon(_poll_for_interrupt)
                async with create_task_group() as workers:
                    for _ in range(concurrency):
                        workers.start_soon(run_worker, workers.cancel_scope)
                background.cancel_scope.cancel()
        finally:
            with CancelScope(shield=True):
                for client in clients:
                    await client.close()

    if _is_event_loop_running():
        with AsyncBridge([]) as bridge:
            bridge.call_function(run_workers)
    else:
        anyio.run(run_workers)
    if errors:
        raise errors[0]


async def _poll_for_interrupt() -> None:
    """Wake the event loop periodically, since a signal that another thread receives does not."""
    while True:
        await anyio.sleep(_INTERRUPT_POLL_SECONDS)


def _is_event_loop_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
