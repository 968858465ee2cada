"""The bridge from synchronous code: results, concurrency, failures and interrupts."""

import asyncio
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from modelassay.clients.async_bridge import AsyncBridge, process_items


class FakeClient:
    def __init__(self):
        self.is_closed = False

    async def close(self):
        await asyncio.sleep(0)
        self.is_closed = True


def fetch_value():
    client = FakeClient()
    with AsyncBridge([client]) as bridge:
        value = bridge.call_function(lambda: asyncio.sleep(0, result=4))
        assert not client.is_closed
    assert client.is_closed
    return value


def test_call_works_from_any_thread_and_inside_event_loop():
    async def run_notebook_cell():
        return fetch_value()

    with ThreadPoolExecutor(1) as executor:
        assert [fetch_value(), executor.submit(fetch_value).result(), asyncio.run(run_notebook_cell())] == [4, 4, 4]


def test_items_start_in_order_with_bounded_concurrency():
    started_items, active_items, active_counts = [], set(), []

    async def process_item(item):
        started_items.append(item)
        active_items.add(item)
        await asyncio.sleep(0)
        active_counts.append(len(active_items))
        active_items.remove(item)

    process_items(process_item, range(10), concurrency=3, clients=[])
    assert (started_items, max(active_counts)) == (list(range(10)), 3)


def test_items_run_on_calling_thread_unless_it_has_event_loop():
    threads = []

    async def record_thread(item):
        threads.append(threading.current_thread())

    async def run_notebook_cell():
        process_items(record_thread, [0], concurrency=1, clients=[])

    def call_both_ways():
        process_items(record_thread, [0], concurrency=1, clients=[])
        asyncio.run(run_notebook_cell())
        return [thread is threading.current_thread() for thread in threads]

    with ThreadPoolExecutor(1) as executor:
        assert executor.submit(call_both_ways).result() == [True, False]


def raise_exception(exception_type):
    raise exception_type


@pytest.mark.parametrize(
    ("fail", "expected_type"),
    [
        (lambda: raise_exception(ValueError), ValueError),
        (lambda: raise_exception(SystemExit), SystemExit),
        (lambda: raise_exception(asyncio.CancelledError), asyncio.CancelledError),
        (lambda: signal.raise_signal(signal.SIGINT), KeyboardInterrupt),
    ],
    ids=["exception", "exit", "cancellation", "interrupt"],
)
def test_failure_cancels_other_calls_and_closes_clients(fail, expected_type):
    client, cancelled_items = FakeClient(), []

    async def process_item(item):
        if item == 2:
            fail()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled_items.append(item)

    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores SIGINT
    try:
        with pytest.raises(expected_type):
            process_items(process_item, range(10), concurrency=3, clients=[client])
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert {0, 1} <= set(cancelled_items) <= {0, 1, 2}
    assert client.is_closed
