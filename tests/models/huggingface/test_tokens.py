from dataclasses import replace

import pytest
from tiny_language import build_tokenizer

from modelassay.models.huggingface.tokens import IGNORE_INDEX, PromptTokenizer


@pytest.fixture
def prompt_tokenizer():
    tokenizer = build_tokenizer()
    tokenizer.chat_template = "zq9 {{ messages[0].content }} zq8 "
    return PromptTokenizer(tokenizer=tokenizer, is_causal=True, context_length=32)


def test_only_the_text_has_labels(prompt_tokenizer):
    assert prompt_tokenizer.encode_example("zq0 zq1", " zq2 zq3").labels == [IGNORE_INDEX, 5, 6]
    assert prompt_tokenizer.encode_example("", "zq2").labels == [5]


def test_chat_template_has_no_labels_and_counts_towards_the_token_limit(prompt_tokenizer):
    chat_tokenizer = replace(prompt_tokenizer, uses_chat_template=True)
    example = chat_tokenizer.encode_example("zq0", "zq2", add_eos=True)
    assert example.input_ids == [12, 3, 11, 5]
    assert example.labels == [IGNORE_INDEX, IGNORE_INDEX, 5, 1]
    assert chat_tokenizer.truncate_record("zq0", "zq2 zq3 zq4", 5) == ("zq0", "zq2 zq3")
