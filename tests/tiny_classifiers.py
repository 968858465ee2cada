"""Tiny Hugging Face classifiers, records that they can only memorize, and their training by the library's Trainer."""

import numpy as np
import pandas as pd
import torch
import transformers
from PIL import Image
from tiny_language import WORDS, build_tokenizer

CLASSES = ["red", "green", "blue"]
"""Not in sorted order."""
ARGUMENTS = {"num_train_epochs": 8, "per_device_train_batch_size": 30, "learning_rate": 0.02, "warmup_steps": 2}
MAX_TOKENS = 5


def generate_texts(count, seed):
    """Return texts of 2 to 8 words, with random labels."""
    rng = np.random.default_rng(seed)
    texts = [" ".join(rng.choice(WORDS, length)) for length in rng.integers(2, 9, count)]
    return pd.DataFrame({"text": texts, "label": rng.choice(CLASSES, count)})


def generate_images(count, seed, size=(10, 10)):
    """Return 8-bit images of noise with shape (N, H, W, 3), and random class indices."""
    rng = np.random.default_rng(seed)
    return rng.integers(0, 256, (count, *size, 3), dtype=np.uint8), rng.integers(0, len(CLASSES), count)


def build_bert_config(**settings):
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    dropout = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    return transformers.BertConfig(
        vocab_size=len(WORDS) + 3, max_position_embeddings=20, **sizes, **dropout, **settings
    )


def build_text_classifier(seed=0, **settings):
    torch.manual_seed(seed)
    return transformers.BertForSequenceClassification(build_bert_config(**{"num_labels": 3, **settings})).eval()


def build_image_classifier(seed=0):
    """Return a ResNet, and a processor that resizes to 16 pixels and crops 12."""
    torch.manual_seed(seed)
    sizes = {"embedding_size": 16, "hidden_sizes": [32], "depths": [1], "layer_type": "basic"}
    network = transformers.ResNetForImageClassification(transformers.ResNetConfig(**sizes, num_labels=3)).eval()
    return network, transformers.ConvNextImageProcessor(size={"shortest_edge": 12}, crop_pct=0.75)


def save_base_model(directory):
    """Save an encoder without a head, whose weights have a larger scale than a new one's, and its tokenizer."""
    torch.manual_seed(100)
    encoder = transformers.BertModel(build_bert_config(initializer_range=0.2))
    encoder.config.initializer_range = 0.02
    encoder.save_pretrained(directory)
    build_tokenizer().save_pretrained(directory)
    return directory


def load_base_classifier(base_directory):
    return transformers.AutoModelForSequenceClassification.from_pretrained(
        base_directory, id2label=dict(enumerate(CLASSES))
    )


def run_trainer(network, dataset, output_directory, preprocessor=None, **arguments):
    """Train `network` in place, and return the Trainer."""
    settings = {"save_strategy": "no", "disable_tqdm": True, "dataloader_pin_memory": False, "use_cpu": True}
    training_arguments = transformers.TrainingArguments(str(output_directory), **settings | ARGUMENTS | arguments)
    trainer = transformers.Trainer(
        network, training_arguments, train_dataset=dataset, eval_dataset=dataset, processing_class=preprocessor
    )
    torch.set_num_threads(1)
    trainer.train()
    network.eval()
    return trainer


def train_on_texts(network, texts, labels, output_directory, **arguments):
    tokenizer = build_tokenizer()
    dataset = [
        {**tokenizer(text, truncation=True, max_length=MAX_TOKENS), "label": CLASSES.index(label)}
        for text, label in zip(texts, labels, strict=True)
    ]
    return run_trainer(network, dataset, output_directory, tokenizer, **arguments)


def train_on_images(pair, images, labels, output_directory, **arguments):
    network, processor = pair
    pixel_values = compute_pixel_values(processor, images)
    dataset = [
        {"pixel_values": pixels, "label": int(label)} for pixels, label in zip(pixel_values, labels, strict=True)
    ]
    return run_trainer(network, dataset, output_directory, processor, **arguments)


def compute_pixel_values(processor, images):
    return processor([Image.fromarray(image) for image in images], return_tensors="pt")["pixel_values"]


@torch.no_grad()
def predict_one_by_one(network, *text_columns, max_tokens=MAX_TOKENS):
    """Return the logits for each record on its own, so without any padding."""
    tokenizer = build_tokenizer()
    encodings = (
        tokenizer(*texts, truncation=True, max_length=max_tokens, return_tensors="pt")
        for texts in zip(*text_columns, strict=True)
    )
    return torch.cat([network(**encoding).logits for encoding in encodings])
