"""A circuit breaker, so that requests do not queue behind a store that does not respond."""

import time
from collections.abc import Callable
from copy import copy
from threading import Lock

from modelassay.guard.stores.base import Store, StoreError, Transaction

_LOCK_TIMEOUT_SECONDS = 5
_MIN_SLOW_FAILURE_SECONDS = 0.5


class CircuitBreaker:
    """Runs the transactions of one process serially.

    After a slow failure, calls fail immediately for as long as that failure took. Then one call at a time probes the
    store, until it responds. A fast failure, such as a refused connection, builds no queue and changes nothing.
    """

    def __init__(self, store: Store, clock: Callable[[], float] = time.monotonic) -> None:
        self._store, self._clock, self._lock = store, clock, Lock()
        self._failure: StoreError | None = None
        self._retry_time = -float("inf")

    def run_transaction[T](self, operation: Callable[[Transaction], T]) -> T:
        """Run `operation` in the wrapped store, or raise its last StoreError while the circuit is open."""
        self._raise_if_open()
        if failure := self._failure:
            if not self._lock.acquire(blocking=False):
                raise copy(failure)
        elif not self._lock.acquire(timeout=_LOCK_TIMEOUT_SECONDS):
            error = StoreError(f"the store is still busy after {_LOCK_TIMEOUT_SECONDS} s")
            self._record_failure(error, _LOCK_TIMEOUT_SECONDS)
            raise error
        try:
            self._raise_if_open()  # the previous holder of the lock may have failed
            return self._run_timed_transaction(operation)
        finally:
            self._lock.release()

    def _run_timed_transaction[T](self, operation: Callable[[Transaction], T]) -> T:
        start_time = self._clock()
        try:
            result = self._store.run_transaction(operation)
        except StoreError as error:
            self._record_failure(error, self._clock() - start_time)
            raise
        self._failure = None
        return result

    def _record_failure(self, error: StoreError, seconds: float) -> None:
        self._retry_time = self._clock() + seconds
        self._failure = copy(error) if seconds >= _MIN_SLOW_FAILURE_SECONDS else None

    def _raise_if_open(self) -> None:
        if (failure := self._failure) and self._clock() < self._retry_time:
            raise copy(failure)
