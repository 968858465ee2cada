"""The guard as ASGI middleware, for FastAPI, Starlette or any other ASGI application."""

import asyncio
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from modelassay.core.errors import InputError
from modelassay.guard.alerts import LOGGER
from modelassay.guard.callers import Caller
from modelassay.guard.columns import ColumnMismatchError
from modelassay.guard.middleware.identification import AmbiguousAccountError, HeaderIdentifier
from modelassay.guard.middleware.messages import (
    AsgiApp,
    Message,
    Receive,
    Send,
    get_route_path,
    read_body,
    replay_body,
    send_error,
    send_response,
)
from modelassay.guard.middleware.responses import RESPONSE_ERRORS, harden_response, restrict_encodings
from modelassay.guard.rows import Row, TooManyRowsError, parse_json_rows, parse_query_rows
from modelassay.guard.runtime import Guard, RefundFunction, RefusedError

_FULL_REFUND_STATUSES = (307, 308, 401, 403, 404, 405)
"""The application did not evaluate the rows. After any other error, the account's budget stays charged."""


class _UncountableRowsError(Exception):
    """The request is not in a format whose rows the guard can count."""


class _AdmittedRequest(NamedTuple):
    rows: list[Row]
    refund_budget: RefundFunction


class GuardMiddleware:
    """ASGI middleware that guards every path except those in `web.open_paths`.

    Example:
        app.add_middleware(GuardMiddleware, guard="guard.toml")

    Args:
        app: The ASGI application that serves the predictions.
        guard: A Guard, or its settings as the path of a TOML file or a mapping. None uses the defaults.
        identify: Returns the Caller for an ASGI scope. Default: identify callers by the headers in `[web]`.
        rows: Returns the rows in a request body; it runs in a worker thread. Default: search the body's JSON. Pass it
            for other formats, and for a model with one feature, where a list of numbers would count as one row.
    """

    def __init__(
        self,
        app: AsgiApp,
        guard: Guard | str | Path | Mapping[str, Any] | None = None,
        identify: Callable[[Message], Caller] | None = None,
        rows: Callable[[bytes], list[Row]] | None = None,
    ) -> None:
        self.app, self.guard = app, guard if isinstance(guard, Guard) else Guard(guard)
        self._config = self.guard.settings.web
        feature_names = self.guard.profile.feature_names if self.guard.profile else []
        self._identify_caller = identify or HeaderIdentifier(self._config).identify_caller
        self._parse_body = rows or (
            lambda body: parse_json_rows(
                body, feature_names, max_rows=self.guard.max_rows, max_body_bytes=self._config.largest_body
            )
        )

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        """Handle one ASGI connection.

        Args:
            scope: The ASGI connection scope.
            receive: Receives the client's messages.
            send: Sends messages to the client.
        """
        if scope["type"] == "lifespan" or _matches_path(scope, *self._config.open_paths):
            await self.app(scope, receive, send)
        elif scope["type"] != "http":  # a WebSocket's rows cannot be counted
            await send({"type": "websocket.close", "code": 1008})
        elif scope["method"] == "OPTIONS":  # a CORS preflight is not counted, so it must carry no rows
            await self.app({**scope, "query_string": b""}, replay_body(b"", receive), send)
        elif _matches_path(scope, self._config.metrics_path):
            metrics = await asyncio.to_thread(self.guard.metrics)
            await send_response(send, 200, metrics.encode(), content_type="text/plain; version=0.0.4")
        elif (body := await read_body(receive, self._config.largest_body)) is None:
            await send_error(send, 413, f"The request body is larger than {self._config.largest_body:,} bytes.")
        else:
            await self._handle_request(scope, body, receive, send)

    async def _handle_request(self, scope: Message, body: bytes, receive: Receive, send: Send) -> None:
        try:
            caller = self._identify_caller(scope)
            rows, refund_budget = await asyncio.to_thread(self._admit_request, scope, body, caller)
        except (_UncountableRowsError, AmbiguousAccountError) as error:
            return await send_error(send, 400, str(error))
        except TooManyRowsError as error:
            return await send_error(send, 413, str(error))
        except ColumnMismatchError as error:
            return await send_error(send, 422, str(error))
        except RefusedError as error:
            return await send_error(send, error.status, str(error), retry_after=error.retry_after)
        has_started = False

        async def send_and_refund(message: Message) -> None:
            nonlocal has_started
            if message["type"] == "http.response.start":
                has_started, status = True, message["status"]
                if status >= 400 or status in _FULL_REFUND_STATUSES:
                    await asyncio.to_thread(refund_budget, include_account=status in _FULL_REFUND_STATUSES)
            await send(message)

        try:
            if self.guard.modifies_outputs:
                send_hardened = self._build_hardening_sender(send_and_refund, rows, caller)
                await self.app(restrict_encodings(scope), replay_body(body, receive), send_hardened)
            else:
                await self.app(scope, replay_body(body, receive), send_and_refund)
        except Exception:
            if not has_started:  # an outer layer sends the 500
                await asyncio.to_thread(refund_budget, include_account=False)
            raise
        return None

    def _admit_request(self, scope: Message, body: bytes, caller: Caller) -> _AdmittedRequest:
        """Count at least one row; otherwise an empty body would exempt the query string from the budgets."""
        query_string = scope["query_string"].decode("latin-1")
        try:
            rows = self._parse_body(body) if body else []
            if not rows or (query_string and scope["method"] in ("GET", "HEAD")):
                rows = [*rows, *parse_query_rows(query_string, self.guard.max_rows)]
        except (ValueError, TypeError, RecursionError) as error:
            raise _UncountableRowsError("The rows cannot be counted. Send them as JSON.") from error
        return _AdmittedRequest(rows, self.guard.admit(rows, caller))

    def _build_hardening_sender(self, send: Send, rows: list[Row], caller: Caller) -> Send:
        """Buffer a successful response until it is complete, and pass any other through."""
        buffered_messages: list[Message] = []

        async def send_hardened(message: Message) -> None:
            if not buffered_messages and not 200 <= message.get("status", 0) < 300:
                return await send(message)
            buffered_messages.append(message)
            if message["type"] != "http.response.body" or message.get("more_body"):
                return None
            try:
                messages = await asyncio.to_thread(harden_response, self.guard, buffered_messages, rows, caller)
            except RefusedError as error:
                return await send_error(send, error.status, str(error), retry_after=error.retry_after)
            except RESPONSE_ERRORS as error:
                cause = str(error) if isinstance(error, InputError) else type(error).__name__
                LOGGER.error(json.dumps({"alarm": "hardening", "scores": self._config.scores, "error": cause}))
                return await send_error(send, 500, "The response could not be prepared.")  # never the exact scores
            for hardened_message in messages:
                await send(hardened_message)
            return None

        return send_hardened


def _matches_path(scope: Message, *paths: str | None) -> bool:
    """Return whether the request is for one of `paths`, each with or without the `root_path`."""
    return scope["path"] in paths or get_route_path(scope) in paths
