"""A chat endpoint as the target of an audit."""

import pytest
from mock_server import Response, serve_requests

from modelassay import IncompleteError
from modelassay.clients.config import ChatConfig
from modelassay.models.http import text_endpoint
from modelassay.models.huggingface.config import LanguageConfig

CANARY = "ZX-81-QUILL"


def build_completion(text, finish_reason="stop"):
    return Response({"choices": [{"finish_reason": finish_reason, "message": {"content": text}}]})


@pytest.fixture
def generate_responses(monkeypatch):
    """A function that sends prompts to a server with the handler `handle_request`, and returns the texts."""
    monkeypatch.setattr(text_endpoint, "TextOnlyModel", lambda generate, description: generate)

    def send_prompts(handle_request, prompts):
        with serve_requests(handle_request) as url:
            config = LanguageConfig(chat=ChatConfig(url=url, model="m"), retries=0)
            return text_endpoint.load_text_endpoint(config)(prompts)

    return send_prompts


def test_responses_are_in_prompt_order(generate_responses):
    prompts = [f"prompt {index}" for index in range(12)]
    responses = generate_responses(lambda path, body: build_completion(body["messages"][0]["content"]), prompts)
    assert responses == prompts


@pytest.mark.parametrize(("text", "finish_reason"), [("Once", "length"), ("", "stop")])
def test_truncated_or_empty_text_is_accepted(generate_responses, text, finish_reason):
    assert generate_responses(lambda path, body: build_completion(text, finish_reason), ["Hello"]) == [text]


@pytest.mark.parametrize(
    "response", [build_completion(CANARY, "abort"), Response({"input": CANARY}, 422), Response({"error": CANARY})]
)
def test_failure_stops_audit_without_quoting_response(generate_responses, response):
    with pytest.raises(IncompleteError, match="The endpoint failed") as error_info:
        generate_responses(lambda path, body: response, ["Hello"])
    assert CANARY not in str(error_info.value)
