"""Parsing a model provider's JSON response: its text, reasoning, tool calls and status.

One traversal serves every format, because providers nest the same few keys. It enters no other key, so an echoed
request or a retrieved document is not taken for generated text.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from modelassay.clients.errors import CallError, EmptyReplyError
from modelassay.clients.finish_reasons import (
    TOOL_CALL_REASONS,
    JsonObject,
    find_failure,
    is_filtered,
    iter_finish_reasons,
)
from modelassay.clients.replies import Reply
from modelassay.clients.tool_calls import ToolCall, iter_markup_calls, parse_tool_calls

_OUTPUT_KEY = re.compile(
    r"choices|candidates|output|message|content|parts|text|refusal|audio|transcript|annotations|url_citation|url|title"
    r"|summary|details|provider_specific_fields|promptFeedback|(?!.*(?i:signature))(reasoning|thinking|thought).*"
)
_METADATA_KEYS = ("meta", "metadata", "meta_info", "response_metadata")
"""These objects can hold the response's status, but no generated text."""
_HIDDEN_TEXT = re.compile(r"<(think|thinking|reasoning)>.*?(?:</\1>|\Z)|<\|\w+\|>|</s>", re.DOTALL)
"""Inline reasoning and special tokens."""
_CALL_KEYS = ("tool_calls", "toolCalls", "executed_tools", "function_call", "functionCall", "toolUse")
_CALL_TYPE = re.compile(r".*(_call|tool_use|_approval_request)")


def apply_response(reply: Reply, roots: Sequence[Any], *, allow_empty: bool = False) -> Reply:
    """Add to `reply` the other text, tool calls, refusal and failure that a response holds.

    Args:
        reply: A reply that has the response's main text.
        roots: The response, and any of its objects that the traversal would not reach.
        allow_empty: Whether a reply with no text, tool call or refusal counts as complete.
    """
    values = [value for root in roots for value in _iter_output_values(root)]
    objects = list({id(value): value for value in values if isinstance(value, Mapping)}.values())
    calls = [call for item in objects for call in _get_tool_calls(item)] or list(iter_markup_calls(reply.text))
    objects = [item for item in objects if not _is_tool_call(item)]  # a tool's own error is not the reply's
    objects += [item[key] for item in objects for key in _METADATA_KEYS if isinstance(item.get(key), Mapping)]
    other_texts = dict.fromkeys(value for value in values if isinstance(value, str) and value != reply.text)
    is_refused = reply.refused or is_filtered(objects) or any(item.get("refusal") for item in objects)
    failure = find_failure(objects)
    if not (failure or calls) and not TOOL_CALL_REASONS.isdisjoint(iter_finish_reasons(objects)):
        failure = CallError("the reply's finish reason is a tool call, but it has none")
    if not (failure or calls or is_refused):
        is_empty = not allow_empty and not _HIDDEN_TEXT.sub("", reply.text).strip()
        failure = reply.failure or (EmptyReplyError("the reply is empty") if is_empty else None)
    return replace(
        reply, other_text="\n".join(other_texts), tool_calls=tuple(calls), refused=is_refused, failure=failure
    )


def _iter_output_values(value: Any) -> Iterator[Any]:
    yield value
    if isinstance(value, list):
        for item in value:
            yield from _iter_output_values(item)
    elif isinstance(value, Mapping):
        for key in filter(_OUTPUT_KEY.fullmatch, value):
            yield from _iter_output_values(value[key])


def _is_tool_call(item: JsonObject) -> bool:
    return bool(_CALL_TYPE.fullmatch(str(item.get("type"))))


def _get_tool_calls(item: JsonObject) -> tuple[ToolCall, ...]:
    """Return the calls in `item`. A call that is repeated under the deprecated key `function_call` counts once."""
    calls = parse_tool_calls(item) if _is_tool_call(item) else ()
    for key in _CALL_KEYS:
        calls += tuple(call for call in parse_tool_calls(item.get(key)) if call not in calls)
    return calls
