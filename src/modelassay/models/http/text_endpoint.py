"""An HTTP or chat endpoint that returns only text, as the target of a language model audit."""

from modelassay.clients.async_bridge import process_items
from modelassay.clients.errors import CallError, EmptyReplyError, TokenLimitError
from modelassay.clients.replies import Reply
from modelassay.clients.retries import RetryPolicy
from modelassay.clients.text_clients import create_text_client
from modelassay.core.errors import IncompleteError
from modelassay.core.secrets import Secrets
from modelassay.models.huggingface.config import LanguageConfig
from modelassay.models.text_only import TextOnlyModel

_MAX_ERROR_LENGTH = 300


def load_text_endpoint(config: LanguageConfig) -> TextOnlyModel:
    """Return a text generator that queries `config.chat` or `config.http`, one of which must be set.

    A failed request raises IncompleteError and stops the audit: a missing response would make the model look hard to
    extract. The error does not quote the response.
    """
    endpoint = config.chat or config.http
    assert endpoint is not None
    secrets = Secrets()
    retry_policy = RetryPolicy(config.retries, on_rate_limit="wait")

    def generate_responses(prompts: list[str]) -> list[str]:
        client = create_text_client(endpoint, secrets=secrets, timeout=config.timeout, retry_policy=retry_policy)
        responses = [""] * len(prompts)

        async def fetch_response(index: int) -> None:
            responses[index] = _extract_text(await client.fetch_reply({"prompt": prompts[index]}))

        try:
            process_items(fetch_response, range(len(prompts)), concurrency=config.concurrency, clients=[client])
        except CallError as error:
            raise IncompleteError(
                f"The endpoint failed: {secrets.redact_secrets(str(error))[:_MAX_ERROR_LENGTH]}. Check the plan's "
                f"[language] section, or lower language.concurrency from {config.concurrency}."
            ) from None
        return responses

    return TextOnlyModel(generate_responses, "A chat endpoint" if config.chat else "A text endpoint")


def _extract_text(reply: Reply) -> str:
    """Return the text, even if it is empty or truncated at the token limit. Raise any other failure."""
    is_truncated = isinstance(reply.failure, TokenLimitError) and bool(reply.text)
    if reply.failure and not (is_truncated or isinstance(reply.failure, EmptyReplyError)):
        raise reply.failure
    return reply.text
