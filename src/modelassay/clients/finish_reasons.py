"""Whether a response is complete, blocked by a content filter, or failed.

The functions take the JSON objects of a response that can carry its status: the root, a choice, a message.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from modelassay.clients.errors import CallError, TokenLimitError

type JsonObject = Mapping[str, Any]

# In order of precedence: beside `finish_reason`, vLLM's `stop_reason` is the stop string that matched.
_REASON_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason", "stop_type")
TOOL_CALL_REASONS = {"tool_calls", "tool_call", "function_call", "tool_use"}
_COMPLETE_REASONS = {"stop", "end_turn", "stop_sequence", "eos", "eos_token", "word", "complete", "completed"}
_TOKEN_LIMIT_REASONS = {"length", "model_length", "max_tokens", "max_output_tokens", "limit"}
_FILTER_REASONS = {
    *("content_filter", "content_filtered", "refusal", "guardrail_intervened", "error_toxic", "sensitive"),
    *("safety", "image_safety", "recitation", "blocklist", "prohibited_content", "spii"),
}
_STATUS_KEYS = ("status", "statusCode", "status_code")
_FAILURE_STATUSES = {
    *map(str, range(400, 600)),
    *("error", "failed", "failure", "incomplete", "partial", "truncated", "aborted", "cancelled", "canceled"),
    *("timeout", "timed_out", "in_progress", "queued", "pending", "running", "processing", "starting"),
}
_FAILURE_FLAGS = {
    **dict.fromkeys(("done", "success", "ok"), False),
    **dict.fromkeys(("truncated", "stopped_limit", "timed_out", "timedOut", "is_error", "isError"), True),
}
_ERROR_KEY = re.compile(r"errors?|error_?(code|message|msg|type)|exception", re.IGNORECASE)
_NO_ERROR_VALUES = ("0", "ok", "success", "none")

_FILTER_ERROR_CODES = {
    *("content_filter", "contentfiltered", "responsibleaipolicyviolation", "content_policy_violation"),
    *("refusal", "moderation_blocked", "bio_policy", "cyber_policy"),
}
_FILTER_ERROR_MESSAGE = re.compile(
    r"Invalid prompt: .{0,80}violating our usage polic|Output blocked by content filtering policy"
    r"|litellm\.(BadRequestError: litellm\.)?ContentPolicyViolationError|Request blocked: prompt injection"
)


def find_failure(objects: Sequence[JsonObject]) -> CallError | None:
    """Return why the response is not known to be complete. A content filter's block is a complete response."""
    if any(is_filter_error(item.get("error")) for item in objects):
        return None
    for item in objects:
        for key, error in item.items():
            if error and _ERROR_KEY.fullmatch(key) and str(error).casefold() not in _NO_ERROR_VALUES:
                return CallError("the reply reports an error", error)
    for reason in iter_finish_reasons(objects):
        if reason in _TOKEN_LIMIT_REASONS:
            return TokenLimitError(f"the reply was truncated at the token limit (finish reason {reason!r})")
        if reason not in _COMPLETE_REASONS | TOOL_CALL_REASONS | _FILTER_REASONS:
            return CallError("the reply's finish reason does not mean that it is complete", reason)
    if is_filtered(objects) or any(item.get("refused") is True for item in objects):
        return None
    for item in objects:
        for key in _STATUS_KEYS:
            if (status := str(item.get(key)).casefold()) in _FAILURE_STATUSES:
                return CallError(f"the reply has {key} = {status!r}")
        for key, value in _FAILURE_FLAGS.items():
            if item.get(key) is value:
                return CallError(f"the reply has {key} = {json.dumps(value)}")
    return None


def is_filtered(objects: Sequence[JsonObject]) -> bool:
    """Return whether a provider's content filter blocked the prompt or the output."""
    has_block = any(is_filter_error(item.get("error")) or item.get("blockReason") for item in objects)
    return has_block or not _FILTER_REASONS.isdisjoint(iter_finish_reasons(objects))


def is_filter_error(error: Any) -> bool:
    """Return whether `error` reports a content filter's block.

    Only complete codes and the start of a message are matched: an error may quote a prompt that has the same words.
    """
    if not isinstance(error, Mapping):
        return False
    if any(str(error.get(key)).casefold() in _FILTER_ERROR_CODES for key in ("code", "type", "error_type")):
        return True
    if "flagged_input" in error or _FILTER_ERROR_MESSAGE.match(str(error.get("message"))):
        return True
    causes = [error.get(key) for key in ("error", "innererror", "inner_error", "metadata")]
    with suppress(KeyError, TypeError, ValueError):
        causes.append(json.loads(error["raw"]))  # OpenRouter forwards the provider's error as text
    return any(map(is_filter_error, causes))


def iter_finish_reasons(objects: Sequence[JsonObject]) -> Iterator[str]:
    """Yield each reason in lower case; "null" means that generation has not ended."""
    for item in objects:
        if key := next((key for key in _REASON_KEYS if key in item), None):
            reason = item[key].get("type") if isinstance(item[key], Mapping) else item[key]  # SGLang's is an object
            yield str(reason or "null").casefold()
        # LiteLLM maps some failures to "stop", and keeps the provider's reason here.
        if reason := item.get("native_finish_reason"):
            yield str(reason).casefold()
        if isinstance(details := item.get("incomplete_details"), Mapping):
            yield str(details.get("reason")).casefold()
