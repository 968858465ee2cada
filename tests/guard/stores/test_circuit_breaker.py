from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from modelassay.guard.stores.base import StoreError
from modelassay.guard.stores.circuit_breaker import CircuitBreaker


class FailingStore:
    """Each transaction advances `clock` by `failure_seconds` and fails, unless that is None."""

    def __init__(self, clock, failure_seconds):
        self.clock, self.failure_seconds, self.call_count = clock, failure_seconds, 0

    def run_transaction(self, operation):
        self.call_count += 1
        if self.failure_seconds is None:
            return operation(None)
        self.clock.now += self.failure_seconds
        raise StoreError("timeout")


def is_successful(store):
    try:
        return store.run_transaction(lambda transaction: True)
    except StoreError:
        return False


@pytest.mark.parametrize(("failure_seconds", "expected_call_count"), [(2, 1), (0.01, 20)])
def test_breaker_skips_the_store_only_after_a_slow_failure(failure_seconds, expected_call_count, clock):
    store = FailingStore(clock, failure_seconds)
    breaker = CircuitBreaker(store, lambda: clock.now)
    with ThreadPoolExecutor(4) as executor:
        assert not any(executor.map(is_successful, [breaker] * 20))
    assert store.call_count == expected_call_count
    store.failure_seconds, clock.now = None, clock.now + 2
    assert is_successful(breaker)


def test_breaker_does_not_queue_calls_behind_a_probe(clock):
    store, has_started, may_finish = FailingStore(clock, 2), Event(), Event()
    breaker = CircuitBreaker(store, lambda: clock.now)
    assert not is_successful(breaker)
    store.failure_seconds, clock.now = None, clock.now + 2
    with ThreadPoolExecutor(1) as executor:
        executor.submit(breaker.run_transaction, lambda transaction: (has_started.set(), may_finish.wait(60)))
        has_started.wait(60)
        with pytest.raises(StoreError, match="timeout"):
            breaker.run_transaction(lambda transaction: None)
        may_finish.set()
    assert is_successful(breaker)
