"""Loading a Hugging Face language model."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
import transformers

from modelassay.core.errors import InputError
from modelassay.core.files import expand_user_path
from modelassay.models.base import LoadOptions
from modelassay.models.huggingface.adapter import is_generative_network, split_network_and_tokenizer
from modelassay.models.huggingface.config import LanguageConfig, is_hub_name
from modelassay.models.huggingface.files import ADAPTER_CONFIG_FILE, download_snapshot
from modelassay.models.huggingface.model import LanguageModel
from modelassay.models.huggingface.pretrained import (
    build_loader_options,
    load_network,
    reject_missing_weights,
    translate_loading_errors,
    validate_model_directory,
)
from modelassay.models.huggingface.tokens import PromptTokenizer

_GENERATIVE_HEADS = ("CausalLM", "ConditionalGeneration")
_DEFAULT_CONTEXT_LENGTH = 100_000
"""For a model with relative position embeddings, which has no limit."""


def load_language_model(model: Any, options: LoadOptions, *, role: str, has_prompts: bool = False) -> LanguageModel:
    """Return the language model for a directory, a hub name, a pair `(model, tokenizer)` or a pipeline.

    Args:
        model: A saved model is loaded onto the GPU if there is one. An object stays on its device.
        options: The trust in the model's files, the `[language]` section and the thread count.
        role: The model's name in error messages, such as "language.reference".
        has_prompts: Whether the audit's records have prompts.

    Raises:
        InputError: It is not a complete generative model with its tokenizer, or it requires `trust_pickle`.
    """
    if isinstance(model, str | Path):
        network, tokenizer = _load_pretrained(Path(model).as_posix(), options)
    else:
        network, tokenizer = split_network_and_tokenizer(model)
        if not is_generative_network(network) or not hasattr(tokenizer, "get_vocab"):
            raise InputError(
                f"Cannot use a {type(model).__name__} as {role}. Pass a directory, a hub name, or a pair "
                "(model, tokenizer) whose model is causal or sequence-to-sequence."
            )
        tokenizer = deepcopy(tokenizer)  # calling it resets its padding and truncation
    prompt_tokenizer = PromptTokenizer(
        tokenizer=tokenizer,
        is_causal=not network.config.is_encoder_decoder,
        context_length=getattr(network.config, "max_position_embeddings", None) or _DEFAULT_CONTEXT_LENGTH,
    )
    return LanguageModel(
        network=network,
        prompt_tokenizer=prompt_tokenizer,
        config=options.language or LanguageConfig(),
        thread_count=options.thread_count,
    ).with_record_format(has_prompts=has_prompts)


def _load_pretrained(name: str, options: LoadOptions) -> tuple[Any, Any]:
    """Return the network and the tokenizer for a directory or a hub name."""
    with translate_loading_errors(name, "a language model"):
        directory = download_snapshot(name, options) if is_hub_name(name) else expand_user_path(name)
        if (directory / ADAPTER_CONFIG_FILE).is_file():
            raise InputError(
                f"{name} contains a PEFT adapter. Save the full model to another directory with "
                "merge_and_unload().save_pretrained(), or pass the model and its tokenizer in Python."
            )
        validate_model_directory(directory, name, options)
        network = _load_generative_network(directory, name, options)
        tokenizer = _load_tokenizer(directory, name, options)
    return network.to("cuda" if torch.cuda.is_available() else "cpu"), tokenizer


def _load_generative_network(directory: Path, name: str, options: LoadOptions) -> Any:
    config = transformers.AutoConfig.from_pretrained(directory, **build_loader_options(options))
    for architecture in config.architectures or ():
        if "For" in architecture and not architecture.endswith(_GENERATIVE_HEADS):
            raise InputError(
                f"{name} is a {architecture}, which generates no text. Pass a causal or sequence-to-sequence model; "
                "without [language], a sequence or image classifier; or a prediction function with --train."
            )
    auto_class = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    network, missing_names = load_network(auto_class, directory, options)
    reject_missing_weights(missing_names, name)
    return network


def _load_tokenizer(directory: Path, name: str, options: LoadOptions) -> Any:
    auto_class: Any = transformers.AutoTokenizer
    tokenizer = auto_class.from_pretrained(directory, **build_loader_options(options))
    file_names = ["tokenizer_config.json", *tokenizer.vocab_files_names.values()]
    if not any((directory / file_name).is_file() for file_name in file_names):
        raise InputError(f"{name} contains no tokenizer. Add it with tokenizer.save_pretrained().")
    return tokenizer
