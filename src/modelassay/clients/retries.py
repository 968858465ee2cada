"""Which failures are retried, how often, and the delay that a server requests."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Literal

from tenacity import RetryCallState

from modelassay.clients.errors import HttpStatusError, TransientError

MAX_RETRY_AFTER = 300
RATE_LIMIT_SECONDS = 65
"""Longer than the usual window of one minute."""

_TRANSIENT_STATUS_CODES = {HTTPStatus.REQUEST_TIMEOUT, *range(500, 600)} - {HTTPStatus.NOT_IMPLEMENTED}
_UNITS_PER_SECOND = {"retry-after-ms": 1000, "x-ms-retry-after-ms": 1000, "retry-after": 1}


@dataclass(frozen=True)
class RetryPolicy:
    """How a request is retried.

    Args:
        retry_count: The maximum number of retries.
        on_rate_limit: The response to HTTP 429. "retry" treats it as any transient failure. "wait" retries beyond
            `retry_count`, for RATE_LIMIT_SECONDS, unless the server requests a delay over MAX_RETRY_AFTER. "fail"
            never retries.
    """

    retry_count: int
    on_rate_limit: Literal["retry", "wait", "fail"] = "retry"

    def is_retryable(self, error: BaseException) -> bool:
        """Return whether another attempt may succeed after `error`."""
        if not isinstance(error, HttpStatusError):
            return isinstance(error, TransientError)
        if not _is_rate_limit(error):
            return error.status_code in _TRANSIENT_STATUS_CODES
        return self.on_rate_limit == "retry" or (self.on_rate_limit == "wait" and error.retry_after <= MAX_RETRY_AFTER)

    def is_exhausted(self, state: RetryCallState) -> bool:
        """Return whether no retry remains."""
        if self.on_rate_limit == "wait" and state.outcome and _is_rate_limit(state.outcome.exception()):
            return state.attempt_number > 1 and (state.seconds_since_start or 0) > RATE_LIMIT_SECONDS
        return state.attempt_number > self.retry_count


def _is_rate_limit(error: BaseException | None) -> bool:
    return isinstance(error, HttpStatusError) and error.status_code == HTTPStatus.TOO_MANY_REQUESTS


def parse_retry_after(headers: Mapping[str, str]) -> float:
    """Return the delay in seconds. A header in milliseconds takes precedence, and `Retry-After` may be a date."""
    for name, units_per_second in _UNITS_PER_SECOND.items():
        with suppress(KeyError, ValueError):
            if (delay := float(headers[name]) / units_per_second) >= 0:
                return delay
    with suppress(KeyError, ValueError, TypeError):
        return max(0.0, (parsedate_to_datetime(headers["retry-after"]) - datetime.now(UTC)).total_seconds())
    return 0.0
