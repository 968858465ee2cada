"""Clients of text generators behind HTTP: any JSON endpoint, and OpenAI-compatible chat."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

from modelassay.clients.config import ChatConfig, EndpointConfig, HttpConfig
from modelassay.clients.errors import CallError, HttpStatusError, TransientError
from modelassay.clients.finish_reasons import is_filter_error
from modelassay.clients.json_client import JsonClient
from modelassay.clients.replies import Reply, parse_reply
from modelassay.clients.responses import apply_response
from modelassay.clients.retries import RetryPolicy
from modelassay.clients.templates import format_as_text, render_template
from modelassay.clients.tool_calls import parse_tool_calls
from modelassay.core.secrets import Secrets

_FILTER_STATUS_CODES = (400, 403, 422, 451)
_CHAT_PATH = "/chat/completions"
_MESSAGE_PATH = "choices.0.message"
_TOKENS_PER_PRICE = 1e6


class TextClient(ABC):
    """Sends prompts to one endpoint.

    Args:
        config: The endpoint.
        secrets: Expands the environment variables in `config`, and records their values for redaction.
        timeout: The limit of one attempt, in seconds.
        retry_policy: Which failures are retried, and how often.
    """

    def __init__(self, config: EndpointConfig, *, secrets: Secrets, timeout: float, retry_policy: RetryPolicy) -> None:
        self._client = JsonClient(config, secrets=secrets, timeout=timeout)
        self._retry_policy = retry_policy

    @abstractmethod
    async def fetch_reply(self, request: dict[str, Any]) -> Reply:
        """Send `request`, which has a `prompt` and the fields for placeholders.

        Returns:
            The reply. If the call failed, it has a `failure` and the content that arrived; the caller must check it.
        """

    async def close(self) -> None:
        """Release the client's connections."""
        await self._client.close()

    async def _post_body(self, body: Any) -> Reply:
        try:
            response = await self._client.send_request(body, self._retry_policy)
        except TransientError as error:
            return Reply(other_text=error.content or "", failure=CallError(str(error)))
        except HttpStatusError as error:
            is_blocked = error.status_code in _FILTER_STATUS_CODES and is_filter_error(error.content)
            return Reply(refused=True) if is_blocked else Reply(failure=error)
        except CallError as error:
            return Reply(failure=error)
        return replace(self._parse_response(response.content), latency_seconds=response.latency_seconds)

    @abstractmethod
    def _parse_response(self, content: Any) -> Reply: ...


class HttpTextClient(TextClient):
    """The client of any JSON endpoint, with a request template and the path of the text in a response."""

    def __init__(self, config: HttpConfig, *, secrets: Secrets, timeout: float, retry_policy: RetryPolicy) -> None:
        super().__init__(config, secrets=secrets, timeout=timeout, retry_policy=retry_policy)
        self._config = config

    async def fetch_reply(self, request: dict[str, Any]) -> Reply:
        """Post the request template, rendered with the fields of `request`."""
        return await self._post_body(render_template(self._config.body, request))

    def _parse_response(self, content: Any) -> Reply:
        if path := self._config.text:
            *parents, text = _follow_path(content, path)
            fields = content if isinstance(content, dict) else {}
            reply = parse_reply(fields | {"text": "" if text in (None, [], {}) else text})
            failure = CallError(f"the reply has no {path!r}", content) if text is None else None
            # A list on the path holds alternatives to the text, which the traversal enters only under known keys.
            roots = [content, *(parent for parent in parents[1:] if isinstance(parent, dict)), text]
            return apply_response(replace(reply, failure=failure), roots)
        reply = parse_reply(format_as_text(content) if type(content) in (int, float) else content)
        return apply_response(reply, [reply.data], allow_empty=bool(reply.data) and "text" not in reply.data)


class ChatClient(TextClient):
    """The client of an OpenAI-compatible chat endpoint. It never executes a tool."""

    def __init__(self, config: ChatConfig, *, secrets: Secrets, timeout: float, retry_policy: RetryPolicy) -> None:
        headers = dict(config.headers)
        if config.api_key_env:
            secrets.get(config.api_key_env)  # raises for a name that `${NAME}` would silently leave unexpanded
            headers["Authorization"] = f"Bearer ${{{config.api_key_env}}}"
        endpoint = config.model_copy(update={"headers": headers})
        super().__init__(endpoint, secrets=secrets, timeout=timeout, retry_policy=retry_policy)
        self._config = config
        self._server_reports_finish_reason = False
        base_path = self._client.url.path.rstrip("/").removesuffix(_CHAT_PATH)
        self._client.url = self._client.url.copy_with(path=base_path + _CHAT_PATH)

    async def fetch_reply(self, request: dict[str, Any]) -> Reply:
        """Run a conversation that starts with the request's `messages` or `prompt`, and merge its turns.

        With several turns, a tool call receives its result from the request's `tool_results`.
        """
        config = self._config
        messages = [{"role": "system", "content": render_template(config.system, request)}] if config.system else []
        messages += request.get("messages") or [{"role": "user", "content": request["prompt"]}]
        body = {**render_template(config.parameters, request), "model": config.model}
        if config.tools:
            body["tools"] = [
                tool if "type" in tool else {"type": "function", "function": tool} for tool in config.tools
            ]
        replies: list[Reply] = []
        for _ in range(config.turns):
            reply = await self._post_body({**body, "messages": messages})
            replies.append(reply)
            message = reply.data.get("message", {})
            tool_messages = _build_tool_messages(message, request.get("tool_results", {}))
            if reply.failure or reply.refused or not tool_messages or config.turns == 1:
                return _merge_turns(replies)
            messages = [*messages, message, *tool_messages]
        failure = CallError(f"the model was still calling tools after {config.turns} turns; raise `turns`")
        return replace(_merge_turns(replies), failure=failure)

    def _parse_response(self, content: Any) -> Reply:
        *_, choice, message = _follow_path(content, _MESSAGE_PATH)
        if not isinstance(message, dict):
            return apply_response(Reply(failure=CallError(f"the reply has no {_MESSAGE_PATH!r}", content)), [content])
        if "finish_reason" in choice or self._server_reports_finish_reason:
            self._server_reports_finish_reason = True
            choice.setdefault("finish_reason", None)
        fields = {
            "text": _get_message_text(message),
            "model": content.get("model"),
            "message": message,
            "cost": self._compute_cost(content.get("usage")),
        }
        return apply_response(parse_reply(fields), [content])

    def _compute_cost(self, usage: Any) -> float | None:
        prices = {"prompt_tokens": self._config.input_price, "completion_tokens": self._config.output_price}
        if not usage or all(price is None for price in prices.values()):
            return None
        return float(sum((usage.get(key) or 0) * (price or 0) for key, price in prices.items())) / _TOKENS_PER_PRICE


def create_text_client(
    config: HttpConfig | ChatConfig, *, secrets: Secrets, timeout: float, retry_policy: RetryPolicy
) -> TextClient:
    """Create the client for the type of `config`. The arguments are those of `TextClient`."""
    if isinstance(config, ChatConfig):
        return ChatClient(config, secrets=secrets, timeout=timeout, retry_policy=retry_policy)
    return HttpTextClient(config, secrets=secrets, timeout=timeout, retry_policy=retry_policy)


def _get_message_text(message: dict[str, Any]) -> str:
    content = message.get("content") or message.get("refusal") or _follow_path(message, "audio.transcript")[-1] or ""
    if isinstance(content, list):
        return "".join(part if isinstance(part, str) else part.get("text") or "" for part in content)
    return format_as_text(content)


def _build_tool_messages(message: dict[str, Any], tool_results: dict[str, Any]) -> list[dict[str, Any]]:
    def get_result(call: dict[str, Any]) -> str:
        return format_as_text(tool_results.get(parse_tool_calls(call)[0].name, "OK"))

    if calls := message.get("tool_calls"):
        return [{"role": "tool", "tool_call_id": call.get("id"), "content": get_result(call)} for call in calls]
    call = message.get("function_call")
    return [{"role": "function", "name": call["name"], "content": get_result(call)}] if call else []


def _merge_turns(replies: list[Reply]) -> Reply:
    """Merge a conversation into one reply. The last turn decides whether it was refused or failed."""
    latencies = [reply.latency_seconds for reply in replies if reply.latency_seconds is not None]
    costs = [reply.cost for reply in replies if reply.cost is not None]
    merged_reply = replace(
        replies[-1],
        text="\n".join(reply.text for reply in replies if reply.text),
        other_text="\n".join(reply.other_text for reply in replies if reply.other_text),
        tool_calls=tuple(call for reply in replies for call in reply.tool_calls),
        cost=sum(costs) if costs and len(costs) == len(latencies) else None,
        latency_seconds=sum(latencies) if latencies else None,
        conditions={name: value for reply in replies for name, value in reply.conditions.items()},
    )
    data = {
        "text": merged_reply.text,
        "refused": merged_reply.refused,
        "cost": merged_reply.cost,
        "model": merged_reply.data.get("model"),
        "tool_calls": [call for reply in replies for call in reply.data.get("message", {}).get("tool_calls") or ()],
    }
    return replace(merged_reply, data=data)


def _follow_path(content: Any, path: str) -> list[Any]:
    """Return `content` and the value after each step of the dotted `path`; None from the first missing step."""
    values = [content]
    for step in path.split("."):
        try:
            values.append(values[-1][int(step) if isinstance(values[-1], list) else step])
        except LookupError, TypeError, ValueError:
            values.append(None)
    return values
