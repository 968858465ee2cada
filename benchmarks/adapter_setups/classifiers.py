"""Hugging Face classifiers that a real `Trainer` trained and saved. They are small, and need no download."""

import numpy as np
import pandas as pd

from adapter_setups import AdapterCase

RECORD_COUNT = 400


def run_trainer(model, dataset, preprocessor, directory, **arguments):
    """Train `model` with the library's Trainer, and return that."""
    import transformers

    settings = {"save_strategy": "no", "dataloader_pin_memory": False, "seed": np.random.randint(2**31)}  # noqa: NPY002
    training_arguments = transformers.TrainingArguments(str(directory), **settings, **arguments)
    trainer = transformers.Trainer(model, training_arguments, train_dataset=dataset, processing_class=preprocessor)
    trainer.remove_callback(transformers.ProgressCallback)
    trainer.train()
    return trainer


def build_text_case(data_directory, directory):
    """A one-layer BERT that assigns WikiText-2 phrases to their article, fine-tuned from a saved base model."""
    import tokenizers
    import transformers

    paragraphs = pd.read_csv(data_directory / "wikitext2_valid_test.csv.gz")
    article_ids = paragraphs["article_id"].value_counts().index[:20]
    paragraphs = paragraphs[paragraphs["article_id"].isin(article_ids)].sample(frac=1, random_state=0)
    texts = [" ".join(text.split()[10:20]) for text in paragraphs["text"]]
    table = pd.DataFrame({"text": texts, "label": pd.factorize(paragraphs["article_id"])[0]})
    table = table[table["text"].str.len() > 10].drop_duplicates("text")
    members, non_members = table[:RECORD_COUNT], table[RECORD_COUNT : 2 * RECORD_COUNT]

    backend = tokenizers.ByteLevelBPETokenizer()
    backend.train_from_iterator(table["text"], 1000, show_progress=False, special_tokens=["<pad>"])
    tokenizer_object = tokenizers.Tokenizer.from_str(backend.to_str())
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer_object, pad_token="<pad>")
    transformers.set_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    transformers.BertModel(transformers.BertConfig(vocab_size=1000, **sizes)).save_pretrained(directory / "base")

    def train_model(texts, labels):
        model = transformers.AutoModelForSequenceClassification.from_pretrained(directory / "base", num_labels=20)
        dataset = [
            {**tokenizer(text, truncation=True, max_length=12), "label": int(label)}
            for text, label in zip(texts, labels, strict=True)
        ]
        arguments = {"num_train_epochs": 8, "per_device_train_batch_size": 32, "learning_rate": 5e-3}
        return run_trainer(
            model, dataset, tokenizer, directory / "model", warmup_steps=0.1, weight_decay=0.01, **arguments
        )

    train_model(members["text"], members["label"]).save_model()
    default_settings = {"recipe": {"start": directory / "base"}}
    return AdapterCase(directory / "model", members, non_members, train_model, default_settings=default_settings)


def build_image_case(data_directory, directory):
    """A small ResNet, trained from random weights on CIFAR-10 images that its processor resizes to 16 pixels."""
    import transformers
    from PIL import Image

    with np.load(data_directory / "cifar10_train_4000.npz") as archive:
        images, labels = archive["X"], archive["y"].ravel()
    indices = np.random.default_rng(0).permutation(len(labels))[: 2 * RECORD_COUNT].reshape(2, -1)
    members, non_members = ((images[split], labels[split]) for split in indices)
    processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 16})

    def train_model(images, labels):
        sizes = {"embedding_size": 32, "hidden_sizes": [32], "depths": [1], "layer_type": "basic"}
        model = transformers.ResNetForImageClassification(transformers.ResNetConfig(**sizes, num_labels=10))
        pixel_values = processor(list(map(Image.fromarray, images)), return_tensors="pt")["pixel_values"]
        dataset = [
            {"pixel_values": pixels, "label": int(label)} for pixels, label in zip(pixel_values, labels, strict=True)
        ]
        arguments = {"num_train_epochs": 8, "per_device_train_batch_size": 50, "learning_rate": 1e-2}
        return run_trainer(model, dataset, processor, directory / "model", lr_scheduler_type="cosine", **arguments)

    transformers.set_seed(0)
    train_model(*members).save_model()
    return AdapterCase(directory / "model", members, non_members, train_model)


SETUPS = {"Hugging Face text classifier": build_text_case, "Hugging Face image classifier": build_image_case}
