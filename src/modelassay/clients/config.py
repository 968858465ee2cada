"""The address and request format of an HTTP or chat endpoint."""

from typing import Any

from pydantic import Field

from modelassay.core.fields import NonEmptyString
from modelassay.core.frozen import FrozenModel


class EndpointConfig(FrozenModel):
    """The address of an endpoint. `${NAME}` in the URL, a header or the proxy expands to an environment variable."""

    url: str = Field(pattern=r"^(https?://|\$\{)")
    """The endpoint's URL. Redirects are not followed."""
    headers: dict[str, str] = {}
    """The headers of every request. Write a secret as `${NAME}`; its value is redacted from logs and reports."""
    proxy: str | None = None
    """The URL of the proxy to use. Proxy variables in the environment, such as `HTTP_PROXY`, are ignored."""


class HttpConfig(EndpointConfig):
    """An endpoint that takes a prompt in a JSON request, and returns text or JSON."""

    body: dict[str, Any] = {"prompt": "{prompt}"}
    """The JSON request. `{prompt}` in a value is replaced by the prompt. In an experiment, `{case}`, `{repeat}`,
    `{seed}` and the case's other columns are replaced too."""
    text: str | None = None
    """The dotted path of the generated text in the response, such as `answers.0.text`. By default the response is
    plain text, or an object with `text`, `tool_calls` or `refused`."""


class ChatConfig(EndpointConfig):
    """An OpenAI-compatible chat endpoint. `/chat/completions` is appended to `url` unless it already ends so."""

    model: NonEmptyString
    """The model name to send."""
    api_key_env: NonEmptyString | None = None
    """The name of the environment variable that holds the API key, which is sent as a bearer token."""
    system: str | None = None
    """The system prompt. It may have placeholders such as `{case}`."""
    tools: list[dict[str, Any]] = []
    """The tools to offer: function definitions with `name` and `parameters`, or complete tool objects with a `type`.
    They are never executed."""
    parameters: dict[str, Any] = {}
    """Additional request fields, such as `temperature`. A value may be a placeholder such as `{seed}`."""
    turns: int = Field(default=1, ge=1, le=50)
    """The maximum number of requests in a conversation. Above 1, a tool call receives its result from the case's
    `tool_results`, or "OK", and a reply that still calls tools in the last turn is incomplete."""
    input_price: float | None = Field(default=None, ge=0)
    """The price of one million prompt tokens, for the cost metric."""
    output_price: float | None = Field(default=None, ge=0)
    """The price of one million completion tokens, for the cost metric."""
