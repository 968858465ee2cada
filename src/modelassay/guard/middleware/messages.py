"""Reading ASGI requests and sending ASGI responses."""

import json
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
AsgiApp = Callable[[Message, Receive, Send], Awaitable[None]]


def get_route_path(scope: Message) -> str:
    """Return the path that the application routes on. Some servers prefix `path` with `root_path`, and some do not."""
    path: str = scope["path"]
    suffix = path.removeprefix(scope.get("root_path", ""))
    return suffix if suffix.startswith("/") else path


def get_header_values(message: Message, name: str) -> list[str]:
    """Return every value of the header `name` in a request scope or a response's start message."""
    encoded_name = name.lower().encode()
    return [value.decode("latin-1") for key, value in message.get("headers", ()) if key.lower() == encoded_name]


def get_header_items(message: Message, name: str) -> list[str]:
    """Return the items of a comma-separated header, which may be repeated."""
    return [item.strip() for value in get_header_values(message, name) for item in value.split(",") if item.strip()]


def replay_body(body: bytes, receive: Receive) -> Receive:
    """Return a receive function that yields the already consumed `body`, and then delegates to `receive`."""
    pending_messages: list[Message] = [{"type": "http.request", "body": body, "more_body": False}]

    async def receive_message() -> Message:
        return pending_messages.pop() if pending_messages else await receive()

    return receive_message


async def read_body(receive: Receive, max_bytes: int) -> bytes | None:
    """Return the request body, or None as soon as it exceeds `max_bytes`."""
    body, has_more = bytearray(), True
    while has_more and len(body) <= max_bytes:
        message = await receive()
        body += message.get("body", b"")
        has_more = message.get("more_body", False)
    return bytes(body) if len(body) <= max_bytes else None


async def send_error(send: Send, status: int, message: str, *, retry_after: int = 0) -> None:
    """Send `{"error": message}`, with a Retry-After header if `retry_after` (in seconds) is not 0."""
    await send_response(send, status, json.dumps({"error": message}).encode(), retry_after=retry_after)


async def send_response(
    send: Send, status: int, body: bytes, *, content_type: str = "application/json", retry_after: int = 0
) -> None:
    """Send a complete response, with a Retry-After header if `retry_after` (in seconds) is not 0."""
    headers = {"content-type": content_type, "content-length": len(body), "retry-after": retry_after}
    encoded_headers = [(name.encode(), str(value).encode()) for name, value in headers.items() if value]
    await send({"type": "http.response.start", "status": status, "headers": encoded_headers})
    await send({"type": "http.response.body", "body": body})
