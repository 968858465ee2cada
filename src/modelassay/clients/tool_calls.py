"""Tool calls in each provider's format, and in the markup of chat templates."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

_WRAPPER_KEYS = ("function", "custom")
_NAME_KEYS = ("name", "tool_name", "type")
"""A provider's built-in tool, such as `web_search_call`, has only a type."""
_ARGUMENT_KEYS = ("arguments", "args", "input", "parameters")
_JSON_MARKUP = re.compile(
    r"(?:<\|?tool_calls?\|?>|<\|python_tag\|>|\[TOOL_CALLS\])\s*(?=[\[{])"
    r'|\A\s*(?:```\w*\s*)?(?=\[?\s*\{\s*"name"\s*:\s*"[^"]+"\s*,\s*"(?:arguments|parameters)")'  # bare JSON
)
_NAME_MARKUP = re.compile(
    r"""(?:<function=|\[TOOL_CALLS\]|to=functions\.|<(?:\w+:)?invoke name=["']|<\|?tool_call\|?>\s*(?:call:)?"""
    r"|<\Wtool.call.begin\W>\s*(?:function<\Wtool.sep\W>)?)([\w.-]+)"
)
_NAME_AFFIXES = re.compile(r"^functions\.|<\|.*", re.DOTALL)
"""The namespace and special tokens that a server's parser may leave in a name."""
_JSON_NAME = re.compile(r'\[?\s*\{\s*"name"\s*:\s*"([^"]+)"')


@dataclass(frozen=True)
class ToolCall:
    """A model's request to execute a tool."""

    name: str
    """The tool's name, as the model wrote it."""
    arguments: Any
    """The arguments: parsed if they are valid JSON, otherwise text."""

    @property
    def unqualified_name(self) -> str:
        """The name without a namespace or special tokens."""
        return _NAME_AFFIXES.sub("", self.name).strip()


def parse_tool_calls(calls: Any) -> tuple[ToolCall, ...]:
    """Parse one call or a sequence of calls, each a name or an object."""
    if not calls:
        return ()
    return tuple(map(_parse_tool_call, [calls] if isinstance(calls, str | Mapping) else calls))


def iter_markup_calls(text: str) -> Iterator[ToolCall]:
    """Yield the calls that a server's tool parser left in `text`, as it does when their JSON is invalid."""
    for match in _JSON_MARKUP.finditer(text):
        try:
            yield from parse_tool_calls(json.JSONDecoder().raw_decode(text, match.end())[0])
        except ValueError, RecursionError:
            if name := _JSON_NAME.match(text, match.end()):
                yield ToolCall(name[1], {})
    yield from parse_tool_calls(_NAME_MARKUP.findall(text))


def _parse_tool_call(call: Any) -> ToolCall:
    if isinstance(call, str):
        return ToolCall(call, {})
    if not isinstance(call, Mapping):
        raise ValueError(f"a tool call must be a name or a dictionary, not a {type(call).__name__}")
    function = next((call[key] for key in _WRAPPER_KEYS if isinstance(call.get(key), Mapping)), call)
    arguments = next((function[key] for key in _ARGUMENT_KEYS if key in function), function)
    if isinstance(arguments, str):
        with suppress(ValueError):  # a model may write invalid JSON; the call was still made
            arguments = json.loads(arguments)
    name = next((function[key] for key in _NAME_KEYS if function.get(key)), None)
    if name in (None, *_WRAPPER_KEYS):
        raise ValueError("a tool call has no name")
    return ToolCall(str(name), arguments)
