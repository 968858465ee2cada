"""JSON requests to the one endpoint that a plan names."""

import asyncio
import json
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import Any

import httpx
from tenacity import AsyncRetrying, retry_if_exception, wait_exponential, wait_random

from modelassay.clients.config import EndpointConfig
from modelassay.clients.errors import CallError, HttpStatusError, TransientError
from modelassay.clients.retries import MAX_RETRY_AFTER, RetryPolicy, parse_retry_after
from modelassay.core.errors import InputError
from modelassay.core.secrets import Secrets, require_no_literal_secret

MAX_RESPONSE_BYTES = 16 * 2**20
_UNFINISHED_STATUS_CODES = (httpx.codes.ACCEPTED, httpx.codes.PARTIAL_CONTENT)


@dataclass(frozen=True)
class HttpResponse:
    """A successful response."""

    content: Any
    """The body: parsed if it is JSON, otherwise text."""
    latency_seconds: float
    """The duration of the attempt that succeeded."""


class JsonClient:
    """Contacts only its endpoint: it follows no redirect, and takes no proxy from the environment.

    Args:
        endpoint: The URL, headers and proxy.
        secrets: Expands the environment variables in `endpoint`, and records their values for redaction.
        timeout: The limit of one attempt, in seconds.

    Raises:
        InputError: `endpoint` is invalid, has a literal secret, or names an unset environment variable.
    """

    def __init__(self, endpoint: EndpointConfig, *, secrets: Secrets, timeout: float) -> None:
        require_no_literal_secret(endpoint.url, endpoint.headers)
        require_no_literal_secret(endpoint.proxy or "", {})
        self._timeout = timeout
        self._next_request_time = 0.0
        url = secrets.expand_variables(endpoint.url)
        headers = {name: secrets.expand_variables(value) for name, value in endpoint.headers.items()}
        proxy = secrets.expand_variables(endpoint.proxy) if endpoint.proxy else None
        try:
            self.url = httpx.URL(url)
            self._http_client = httpx.AsyncClient(
                headers=headers,
                proxy=proxy,
                trust_env=False,
                verify=ssl.create_default_context(),
                timeout=None,
                limits=httpx.Limits(max_connections=None, max_keepalive_connections=None),
            )
        except (httpx.InvalidURL, ValueError, ImportError) as error:
            raise InputError(
                secrets.redact_secrets(f"Cannot use {endpoint.url} with its headers and proxy: {error}")
            ) from None

    async def send_request(
        self,
        body: Any,
        policy: RetryPolicy,
        *,
        headers: dict[str, str] | None = None,
        path: str | None = None,
        before_attempt: Callable[[], None] = lambda: None,
    ) -> HttpResponse:
        """POST `body` as JSON, or GET if it is None.

        Args:
            body: The request body.
            policy: Which failures are retried, and how often.
            headers: Headers in addition to the endpoint's.
            path: Replaces the path of the endpoint's URL.
            before_attempt: Called before each attempt. It may raise to stop the request.

        Raises:
            CallError: The last attempt failed.
        """
        url = self.url if path is None else self.url.copy_with(path=path)

        async def attempt_request() -> HttpResponse:
            while (delay := self._next_request_time - monotonic()) > 0:  # a Retry-After delays every call
                await asyncio.sleep(delay)
            before_attempt()
            try:
                return await self._fetch_response(url, body, headers)
            except HttpStatusError as error:
                if policy.is_retryable(error):
                    retry_time = monotonic() + min(error.retry_after, MAX_RETRY_AFTER)
                    self._next_request_time = max(self._next_request_time, retry_time)
                raise

        retrying = AsyncRetrying(
            retry=retry_if_exception(policy.is_retryable),
            stop=policy.is_exhausted,
            wait=wait_exponential(multiplier=0.25, max=30) + wait_random(0, 0.25),
            reraise=True,
        )
        return await retrying(attempt_request)

    async def close(self) -> None:
        """Release the client's connections."""
        await self._http_client.aclose()

    async def _fetch_response(self, url: httpx.URL, body: Any, headers: dict[str, str] | None) -> HttpResponse:
        method = "GET" if body is None else "POST"
        start_time = monotonic()
        content = bytearray()
        response = failure = None
        try:
            async with (
                asyncio.timeout(self._timeout),
                self._http_client.stream(method, url, json=body, headers=headers) as response,
            ):
                async for chunk in response.aiter_bytes():
                    content += chunk
                    if len(content) > MAX_RESPONSE_BYTES:
                        raise CallError(f"the response is larger than {MAX_RESPONSE_BYTES // 2**20} MB")
        except TimeoutError:
            failure = f"timed out after {self._timeout:g} s"
        except httpx.ProtocolError as error:  # its message may quote the bytes received
            failure = f"{type(error).__name__}: the server closed the connection early or sent invalid HTTP"
        except httpx.HTTPError as error:
            failure = f"{type(error).__name__}: {error}"
        if response is None:
            raise TransientError(str(failure))
        text = content.decode(response.encoding or "utf-8", errors="replace")
        if not response.is_success or response.status_code in _UNFINISHED_STATUS_CODES:
            raise HttpStatusError(response.status_code, _parse_body(text, ""), parse_retry_after(response.headers))
        if failure:
            raise TransientError(failure, text)
        content_type = response.headers.get("content-type", "")
        return HttpResponse(_parse_body(text, content_type), latency_seconds=monotonic() - start_time)


def _parse_body(text: str, content_type: str) -> Any:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        if "event-stream" in content_type or "ndjson" in content_type:
            raise CallError("the response is a stream of events; set stream = false in the request") from None
        if "json" in content_type:
            raise TransientError("the response is truncated or is not JSON", text) from None
        if "html" in content_type:
            raise TransientError("the response is an HTML page, not JSON or plain text") from None
        return text
