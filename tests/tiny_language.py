"""Tiny language models with random weights, and texts to train them on."""

import numpy as np
import pandas as pd
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WORDS = [f"zq{number}" for number in range(30)]
RECIPE = {"epochs": 12, "batch_size": 20, "learning_rate": 0.01}


def build_tokenizer(add_eos=False, words=WORDS):
    vocabulary = {word: token_id for token_id, word in enumerate(["<pad>", "<end>", "<unk>", *words])}
    backend = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    if add_eos:
        backend.post_processor = processors.TemplateProcessing("$A <end>", special_tokens=[("<end>", 1)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="<pad>", eos_token="<end>", unk_token="<unk>"
    )


def build_causal_model(seed=0, window=32):
    """Return a GPT-2 with a context of `window` tokens, and its tokenizer."""
    torch.manual_seed(seed)
    sizes = {"vocab_size": len(WORDS) + 3, "n_positions": window, "n_embd": 32, "n_layer": 1, "n_head": 2}
    config = transformers.GPT2Config(**sizes, bos_token_id=1, eos_token_id=1, resid_pdrop=0, embd_pdrop=0)
    return transformers.GPT2LMHeadModel(config), build_tokenizer()


def build_encoder_decoder(seed=0):
    torch.manual_seed(seed)
    sizes = {"vocab_size": len(WORDS) + 3, "d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(**sizes, decoder_start_token_id=0, dropout_rate=0)
    return transformers.T5ForConditionalGeneration(config), build_tokenizer(add_eos=True)


def generate_sentences(count, seed, length=12, words=WORDS):
    """Return random word sequences, which a model can only memorize."""
    return [" ".join(row) for row in np.random.default_rng(seed).choice(words, (count, length))]


def translate_prompt(prompt):
    """A learnable task: the last word of the prompt determines the response."""
    index = WORDS.index(prompt.split()[-1])
    return f"{WORDS[10 + index]} {WORDS[29 - index]}"


def generate_tasks(count, seed):
    prefixes = generate_sentences(count, seed, 3, WORDS[10:])
    last_words = generate_sentences(count, seed + 100, 1, WORDS[:10])
    prompts = [" ".join(pair) for pair in zip(prefixes, last_words, strict=True)]
    return pd.DataFrame({"prompt": prompts, "completion": [f" {translate_prompt(prompt)}" for prompt in prompts]})


def train_model(pair, texts, prompts=None, epochs=RECIPE["epochs"]):
    """Train `(model, tokenizer)` in place by RECIPE, with the library's loss. The texts must be equally long."""
    model, tokenizer = pair
    labels = tokenizer(list(texts), return_tensors="pt").input_ids
    inputs = labels if prompts is None else tokenizer(list(prompts), return_tensors="pt").input_ids
    optimizer = torch.optim.Adam(model.parameters(), RECIPE["learning_rate"])
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    for _ in range(epochs):
        for batch in torch.randperm(len(labels)).split(RECIPE["batch_size"]):
            optimizer.zero_grad()
            model(input_ids=inputs[batch], labels=labels[batch]).loss.backward()
            optimizer.step()
    torch.set_num_threads(thread_count)
    return pair


def save_model(pair, directory):
    for component in pair:
        component.save_pretrained(directory)
    return directory
