"""Failures of one call. They are separate from the client so that local arms need not import httpx."""

from typing import Any


class CallError(Exception):
    """One call failed.

    Args:
        message: The cause. It never quotes a response, because a response may echo a record.
        content: The server's details of the failure, as parsed JSON or text.
    """

    def __init__(self, message: str, content: Any = None) -> None:
        super().__init__(message)
        self.content = content


class HttpStatusError(CallError):
    """The response's status code does not mean a complete result.

    Args:
        status_code: The HTTP status code.
        content: The response body, as parsed JSON or text.
        retry_after: The delay in seconds that the server requests before a retry.
    """

    def __init__(self, status_code: int, content: Any, retry_after: float = 0.0) -> None:
        super().__init__(f"HTTP {status_code}", content)
        self.status_code = status_code
        self.retry_after = retry_after


class TransientError(CallError):
    """A timeout, or a broken connection or body. `content` is the part of a successful response that arrived."""


class TokenLimitError(CallError):
    """Generation stopped at the maximum number of tokens."""


class EmptyReplyError(CallError):
    """The response has no text, tool call or refusal."""
