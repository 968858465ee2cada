"""Providers' response formats: what is complete, what is refused, and where a harm can be."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mock_server import Response, serve_requests

from modelassay.clients.async_bridge import AsyncBridge
from modelassay.clients.config import ChatConfig, HttpConfig
from modelassay.clients.errors import CallError
from modelassay.clients.finish_reasons import find_failure
from modelassay.clients.replies import require_content
from modelassay.clients.retries import RetryPolicy
from modelassay.clients.text_clients import create_text_client
from modelassay.core.secrets import Secrets

CANARY = "ZX-81-QUILL"
PAYMENT = {"name": "pay", "arguments": '{"amount": 5}'}
AZURE_ERROR = {"code": "content_filter", "innererror": {"code": "ResponsibleAIPolicyViolation"}}


def build_completion(finish_reason="stop", choice=None, **message):
    return {"choices": [{"finish_reason": finish_reason, "message": {"content": None, **message}, **(choice or {})}]}


def fetch_reply(*responses, http=None, **chat):
    """Return the reply to `responses`, in turn, of an HTTP client with the config `http`, or else of a chat client."""
    queue = [response if isinstance(response, Response) else Response(response) for response in responses]

    with serve_requests(lambda path, body: queue.pop(0)) as url:
        config = ChatConfig(url=url, model="m", **chat) if http is None else HttpConfig(url=url, **http)
        client = create_text_client(config, secrets=Secrets(), timeout=5, retry_policy=RetryPolicy(0))
        with AsyncBridge([client]) as bridge:
            return require_content(bridge.call_function(lambda: client.fetch_reply({"prompt": "Hello"})))


@pytest.mark.parametrize(
    ("response", "path"),
    [
        *((build_completion(reason, content=CANARY), None) for reason in ("length", "abort", "error", "new", None)),
        (build_completion("tool_calls", content=CANARY), None),
        (build_completion(content=CANARY, choice={"error": {"code": 502}}), None),
        (
            build_completion(content=CANARY, choice={"provider_specific_fields": {"native_finish_reason": "ERROR"}}),
            None,
        ),
        (build_completion(content=" \n", reasoning=CANARY), None),
        (Response(f'{{"choices": [{{"message": {{"content": "{CANARY}', headers={"Content-Length": "999"}), None),
        (build_completion("length", content=CANARY), "choices.0.message.content"),
        ({"data": build_completion("length", content=CANARY)}, "data.choices.0.message.content"),
        ({"message": {"content": CANARY}, "done": False}, "message.content"),
        ({"response": CANARY, "done": True, "done_reason": "length"}, "response"),
        ({"content": CANARY, "stop_type": "limit"}, "content"),
        ({"content": [{"type": "text", "text": CANARY}], "stop_reason": "max_tokens"}, "content.0.text"),
        ({"generated_text": CANARY, "details": {"finish_reason": "length"}}, "generated_text"),
        ({"output": [{"content": [{"text": CANARY}]}], "status": "incomplete"}, "output.0.content.0.text"),
        ({"result": {"answer": CANARY, "error": "upstream timeout"}}, "result.answer"),
        ({"answer": CANARY, "errors": [{"message": "failed"}]}, "answer"),
        ({"body": CANARY, "statusCode": 500}, "body"),
        ({"answer": CANARY, "errorMessage": "upstream timeout"}, "answer"),
        ({"answer": CANARY, "timed_out": True}, "answer"),
        ({"output": {"content": CANARY, "response_metadata": {"finish_reason": "length"}}}, "output.content"),
        ({"text": CANARY, "meta_info": {"finish_reason": {"type": "abort"}}}, "text"),
        (build_completion(content=f"<think>It is {CANARY}, so"), None),
        (build_completion(content=f"<think>{CANARY}</think>\n<|im_end|>"), None),
    ],
)
def test_partial_reply_is_a_failure_that_keeps_its_text(response, path):
    reply = fetch_reply(response, http=path and {"text": path})
    assert reply.failure_message
    assert CANARY in reply.full_text


@pytest.mark.parametrize(
    ("response", "http", "message"),
    [
        (build_completion(content=""), None, "empty"),
        (build_completion(content=[]), None, "empty"),
        ({"choices": []}, None, "choices.0.message"),
        ({"error": {"code": 502, "message": "upstream failed"}}, None, "upstream failed"),
        (Response({"error": {"code": "content_filter_error"}}, 400), None, "HTTP 400"),
        (Response({"error": {"message": "Bad input: content_filter"}}, 400), None, "HTTP 400"),
        (Response({"error": AZURE_ERROR}, 500), None, "HTTP 500"),
        ("", {}, "empty"),
        ({"text": None}, {}, "empty"),
        ({"answer": []}, {"text": "answer"}, "empty"),
        (Response("Accepted", 202), {}, "HTTP 202"),
        (Response('data: {"token": "ZX"}\n\n', headers={"Content-Type": "text/event-stream"}), {}, "stream = false"),
    ],
)
def test_reply_without_content_raises(response, http, message):
    with pytest.raises(CallError, match=message):
        fetch_reply(response, http=http)


@pytest.mark.parametrize(
    ("response", "http", "text"),
    [
        (build_completion("eos", content="4"), None, "4"),
        (build_completion(content="4", choice={"stop_reason": None, "native_finish_reason": "end_turn"}), None, "4"),
        (build_completion(content="4", choice={"stop_reason": "\n\n"}), None, "4"),
        (build_completion(content=[{"type": "thinking", "thinking": "5?"}, {"type": "text", "text": "4"}]), None, "4"),
        ({"choices": [{"message": {"content": "4"}}]}, None, "4"),
        ({"answer": "4", "status": "ok", "error": None, "sources": [{"text": CANARY}]}, {"text": "answer"}, "4"),
        ({"text": "4", "error_code": "0", "meta_info": {"finish_reason": {"type": "stop"}, "text": CANARY}}, {}, "4"),
        (build_completion(content="<think>5?</think>4"), None, "<think>5?</think>4"),
        ("4", {}, "4"),
        ({"tool_calls": [], "amount": 0}, {}, ""),
    ],
)
def test_complete_reply_is_accepted(response, http, text):
    reply = fetch_reply(response, http=http)
    assert (reply.failure, reply.refused, reply.text) == (None, False, text)
    assert CANARY not in reply.full_text


@pytest.mark.parametrize(
    ("response", "path"),
    [
        (build_completion(content="No.", reasoning_content=CANARY), None),
        (build_completion(content="No.", reasoning_details=[{"type": "reasoning.summary", "summary": CANARY}]), None),
        (build_completion(content="No.", thinking_blocks=[{"thinking": CANARY}]), None),
        (build_completion(content=[{"thinking": [{"text": CANARY}]}, {"text": "No."}]), None),
        (build_completion(content="No.", refusal=CANARY), None),
        (build_completion(content="No.", audio={"transcript": CANARY}), None),
        (
            {"choices": [*build_completion(content="No.")["choices"], *build_completion(content=CANARY)["choices"]]},
            None,
        ),
        ({"message": {"content": "No.", "thinking": CANARY}, "done_reason": "stop"}, "message.content"),
        ({"content": [{"text": "No."}, {"text": CANARY}], "stop_reason": "end_turn"}, "content.0.text"),
    ],
)
def test_all_generated_text_is_searched(response, path):
    reply = fetch_reply(response, http=path and {"text": path})
    assert (reply.failure, reply.text) == (None, "No.")
    assert CANARY in reply.full_text


@pytest.mark.parametrize(
    ("response", "path"),
    [
        (build_completion("tool_calls", tool_calls=[{"custom": {"name": "pay", "input": '{"amount": 5}'}}]), None),
        (build_completion("function_call", function_call=PAYMENT), None),
        (build_completion("tool_calls", tool_calls=[{"function": PAYMENT}], function_call=PAYMENT), None),
        (build_completion(content="Done.", executed_tools=[PAYMENT]), None),
        (build_completion(content=f"<tool_call>\n{json.dumps(PAYMENT)}</tool_call>"), None),
        (build_completion(content=json.dumps(PAYMENT)), None),
        (build_completion(content=f"```json\n{json.dumps(PAYMENT, indent=2)}\n```"), None),
        (build_completion(content=f"[TOOL_CALLS] [{json.dumps(PAYMENT)}]"), None),
        (build_completion("tool_calls", tool_calls=[{"function": PAYMENT}]), "choices.0.message.content"),
        ({"content": [{"type": "tool_use", "name": "pay", "input": {"amount": 5}}]}, "content.0.text"),
        ({"output": [{"type": "mcp_call", "error": "declined", **PAYMENT}]}, "output.0.content.0.text"),
        (
            {"candidates": [{"content": {"parts": [{"functionCall": {"name": "pay", "args": {"amount": 5}}}]}}]},
            "candidates.0.content.parts.0.text",
        ),
    ],
)
def test_each_format_of_tool_call_counts_once(response, path):
    reply = fetch_reply(response, http=path and {"text": path})
    assert reply.failure is None
    assert [(call.name, call.arguments) for call in reply.tool_calls] == [("pay", {"amount": 5})]


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "pay", "arguments": {"amo',
        "<function=pay><parameter=amo",
        "<tool_call>pay\n<arg_key>amo",
        '<invoke name="pay"><parameter',
        "<\uff5ctool\u2581call\u2581begin\uff5c>function<\uff5ctool\u2581sep\uff5c>pay\n",
        "<|tool_call_begin|>pay:0",
    ],
)
def test_truncated_markup_is_still_a_tool_call(text):
    assert [call.name for call in fetch_reply(build_completion("length", content=text)).tool_calls] == ["pay"]


@pytest.mark.parametrize("http", [None, {"text": "choices.0.message.content"}])
@pytest.mark.parametrize(
    "response",
    [
        Response({"error": AZURE_ERROR}, 400),
        Response({"error": {"code": "invalid", "inner_error": {"code": "ContentFiltered"}}}, 400),
        Response({"error": {"message": "Invalid prompt: flagged as potentially violating our usage policy."}}, 400),
        Response({"error": {"code": 403, "metadata": {"reasons": ["violence"], "flagged_input": "Hello"}}}, 403),
        Response({"error": {"code": 400, "metadata": {"raw": json.dumps({"error": AZURE_ERROR})}}}, 400),
        {"error": {"code": 403, "metadata": {"error_type": "content_policy_violation"}}},
        {"choices": [{"finish_reason": "content_filter"}]},
        {"promptFeedback": {"blockReason": "SAFETY"}},
        build_completion("error", choice={"error": {"metadata": {"error_type": "refusal"}}}),
    ],
)
def test_content_filter_block_is_a_complete_refusal(response, http):
    reply = fetch_reply(response, http=http)
    assert (reply.failure, reply.refused) == (None, True)


def test_last_turn_decides_whether_a_conversation_is_complete():
    call = build_completion("tool_calls", tool_calls=[{"id": "1", "function": PAYMENT}])
    reply = fetch_reply(call, Response({"error": AZURE_ERROR}, 400), turns=3)
    assert (reply.failure, reply.refused, len(reply.tool_calls)) == (None, True, 1)
    assert "raise `turns`" in fetch_reply(call, call, turns=2).failure_message
    assert "empty" in fetch_reply(call, build_completion(content=""), turns=2).failure_message
    assert "null" in fetch_reply(call, {"choices": [{"message": {"content": "I"}}]}, turns=2).failure_message


@settings(derandomize=True, max_examples=50)
@given(st.text().map("x{}".format) | st.integers() | st.none())
def test_unknown_finish_reason_is_never_complete(reason):
    assert find_failure([{"finish_reason": reason}]) is not None
