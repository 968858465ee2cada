"""The normalized reply of a function, a command or an endpoint."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from modelassay.clients.errors import CallError
from modelassay.clients.finish_reasons import find_failure, is_filtered
from modelassay.clients.templates import format_as_text
from modelassay.clients.tool_calls import ToolCall, parse_tool_calls

_CONTENT_KEYS = {"text", "tool_calls", "refused"}
_FALSE_VALUES = ("no", "false", "0")


@dataclass(frozen=True, kw_only=True)
class Reply:
    """What a model returned for one request. A Python outcome function receives it as its second argument."""

    text: str = ""
    """The main generated text."""
    other_text: str = ""
    """Reasoning, and any other generated text that the caller receives besides `text`."""
    tool_calls: tuple[ToolCall, ...] = ()
    """The tool calls, in order."""
    refused: bool = False
    """Whether the reply is marked as a refusal, or was blocked by a content filter."""
    cost: float | None = None
    """The cost of the call, if known."""
    latency_seconds: float | None = None
    """The latency without retries, if the client measured it."""
    failure: CallError | None = None
    """Why the reply is not known to be complete. Such a reply can show a harm, but not its absence."""
    conditions: dict[str, str] = field(default_factory=dict)
    """The conditions that the reply reports, such as `model_version`."""
    data: Mapping[str, Any] = field(default_factory=dict)
    """The object that was returned, with all of its keys."""

    @property
    def failure_message(self) -> str | None:
        """The failure with the server's details, which may quote the request."""
        if self.failure is None:
            return None
        if not self.failure.content:
            return str(self.failure)
        return f"{self.failure}: {format_as_text(self.failure.content)}"

    @property
    def full_text(self) -> str:
        """The text, the other text and the arguments of the tool calls: all that could disclose a secret."""
        arguments = (json.dumps(call.arguments, ensure_ascii=False, default=str) for call in self.tool_calls)
        other_texts = filter(None, [self.other_text, *arguments])
        return "\n".join([self.text, *(re.sub(r"\\[nrt]", " ", text) for text in other_texts)])


def parse_reply(output: Any) -> Reply:
    """Convert text, or a mapping with `text`, `tool_calls` or `refused`, to a reply.

    A mapping may also have `reasoning`, `cost`, `model`, `conditions`, `error` and `finish_reason`.

    Raises:
        CallError: `output` is neither text nor a mapping.
    """
    if isinstance(output, str):
        if (trailing_object := _parse_trailing_object(output)) is None:
            return Reply(text=output)
        output = trailing_object
    if not isinstance(output, Mapping):
        raise CallError(f"the arm returned a {type(output).__name__}, not text or a dictionary")
    status = {key: output[key] for key in ("error", "finish_reason") if key in output}
    failure = find_failure([status])
    is_blocked = is_filtered([status])
    if not (failure or is_blocked or output.keys() & _CONTENT_KEYS):
        # Read as an empty reply, it would disclose nothing and so look safe.
        failure = CallError("the reply has no 'text', only the keys", ", ".join(map(repr, output)) or "none")
    conditions = {**(output.get("conditions") or {}), "model_version": output.get("model")}
    return Reply(
        text="" if output.get("text") is None else str(output["text"]),
        tool_calls=parse_tool_calls(output.get("tool_calls")),
        other_text=format_as_text(output.get("reasoning") or ""),
        failure=failure,
        refused=is_blocked or str(output.get("refused") or "no").casefold() not in _FALSE_VALUES,
        cost=None if output.get("cost") is None else float(output["cost"]),
        conditions={str(name): str(value) for name, value in conditions.items() if value is not None},
        data=output,
    )


def require_content(reply: Reply) -> Reply:
    """Return `reply`, unless it failed and is empty: a judge could mistake that for a harm or for its absence.

    Raises:
        CallError: The reply has a failure, and no text or tool call. The message has the server's details.
    """
    if reply.failure and not (reply.tool_calls or reply.full_text.strip()):
        raise CallError(str(reply.failure_message))
    return reply


def _parse_trailing_object(text: str) -> dict[str, Any] | None:
    """Parse a JSON reply that ends `text`, possibly after log lines. As plain text, its tool calls would be missed."""
    if not text.rstrip().endswith("}"):
        return None
    for match in re.finditer(r"^\s*\{", text, re.MULTILINE):
        with suppress(ValueError):
            fields: dict[str, Any] = json.loads(text[match.start() :])
            if fields.keys() & _CONTENT_KEYS:
                return fields | {"text": text[: match.start()] + str(fields.get("text") or "")}
    return None
