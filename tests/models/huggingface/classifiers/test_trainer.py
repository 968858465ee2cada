"""Reference models are trained as the Trainer trained the model, and never from its fine-tuned weights."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from model_support import load_audit_inputs
from tiny_classifiers import (
    CLASSES,
    build_text_classifier,
    load_base_classifier,
    predict_one_by_one,
    run_trainer,
    train_on_texts,
)
from tiny_language import build_tokenizer

from modelassay import InputError
from modelassay.models.huggingface.classifiers.provenance import read_arguments


def get_recipe_diagnostic(inputs):
    return next(diagnostic for diagnostic in inputs.diagnostics if diagnostic.id == "saved_recipe")


def load_trainer(model, text_run, **recipe):
    return load_audit_inputs(model, text_run.members, recipe=text_run.recipe | recipe).target.trainer


@pytest.mark.parametrize(
    "arguments",
    [
        {"weight_decay": 2.0, "max_grad_norm": 0.05, "adam_beta2": 0.9, "label_smoothing_factor": 0.1},
        {"lr_scheduler_type": "cosine", "warmup_steps": 0.3, "max_steps": 5, "optim": "sgd", "learning_rate": 1.0},
        {
            "lr_scheduler_type": "constant",
            "max_grad_norm": 0,
            "per_device_train_batch_size": 10,
            "gradient_accumulation_steps": 3,
        },
    ],
)
def test_refit_on_full_batches_equals_the_trainers_model(text_run, tmp_path, arguments):
    """With one batch in an epoch and the same initial head, no randomness remains."""
    members, initial_network = text_run.members[:30], load_base_classifier(text_run.base_directory)
    initial_network.save_pretrained(tmp_path / "initial")
    train_on_texts(initial_network, members["text"], members["label"], tmp_path / "run", **arguments).save_model()
    inputs = load_audit_inputs(tmp_path / "run", members, recipe={"start": tmp_path / "initial"})
    refit_scores = inputs.target.trainer.fit(inputs.members, 0).predict_scores(inputs.members)
    assert refit_scores == pytest.approx(inputs.target.predict_scores(inputs.members), abs=2e-3)


def test_multi_label_head_is_refitted_on_all_its_label_columns(text_run, tmp_path):
    network = build_text_classifier(id2label=dict(enumerate(CLASSES)), problem_type="multi_label_classification")
    network.save_pretrained(tmp_path / "initial")
    texts, labels = text_run.members["text"][:30], np.random.default_rng(0).integers(0, 2, (30, 3))
    tokenizer = build_tokenizer()
    dataset = [
        {**tokenizer(text), "labels": row.astype(float).tolist()} for text, row in zip(texts, labels, strict=True)
    ]
    run_trainer(network, dataset, tmp_path / "run", tokenizer).save_model()
    members = pd.DataFrame(labels, columns=CLASSES).assign(text=texts)[["text", *sorted(CLASSES)]]
    inputs = load_audit_inputs(tmp_path / "run", members, recipe={"start": tmp_path / "initial"})
    expected = predict_one_by_one(network, texts, max_tokens=20).sigmoid().numpy()
    for predictor in (inputs.target.predictor, inputs.target.trainer.fit(inputs.members, 0)):
        scores = np.column_stack([output[:, 1] for output in predictor.predict_outputs(inputs.members)])
        assert scores == pytest.approx(expected, abs=2e-3)


def test_checkpoint_stops_within_the_whole_schedule(text_run):
    recipe = load_trainer(text_run.directory / "checkpoint-8", text_run).recipe
    assert (recipe.epochs, recipe.stop_fraction) == (8, 0.25)


def test_final_model_stops_at_the_best_checkpoint(text_run, tmp_path):
    members = text_run.members[:60]
    arguments = {"save_strategy": "epoch", "eval_strategy": "epoch", "num_train_epochs": 2.5, "warmup_steps": 0}
    arguments |= {"load_best_model_at_end": True, "metric_for_best_model": "loss", "greater_is_better": True}
    trainer = train_on_texts(build_text_classifier(), members["text"], members["label"], tmp_path / "run", **arguments)
    trainer.save_model(tmp_path / "final")
    recipe = load_audit_inputs(tmp_path / "final", members).target.trainer.recipe
    assert (recipe.epochs, recipe.max_steps) == (3, 5)
    assert recipe.stop_fraction == trainer.state.best_global_step / 5 < 1


def test_plan_keys_override_saved_values(text_run):
    recipe = load_trainer(text_run.directory / "checkpoint-8", text_run, epochs=2, lr=0.5).recipe
    assert (recipe.epochs, recipe.stop_fraction, recipe.learning_rate, recipe.batch_size) == (2, 1, 0.5, 30)


def test_each_reference_model_has_the_base_weights_and_a_new_head(text_run):
    trainer = load_trainer(text_run.directory, text_run)
    first, second = (trainer.initialize_module(seed).network for seed in (0, 1))
    base_state = transformers.AutoModel.from_pretrained(text_run.base_directory).state_dict()
    torch.testing.assert_close(first.bert.state_dict(), base_state)
    assert not torch.equal(first.classifier.weight, second.classifier.weight)


def test_frozen_layers_and_added_tokens_are_reproduced(text_run):
    network = load_base_classifier(text_run.base_directory)
    network.resize_token_embeddings(40, mean_resizing=False)
    initial_network = load_trainer((network, text_run.tokenizer), text_run).initialize_module(0).network
    trainable_names = [name for name, parameter in initial_network.named_parameters() if parameter.requires_grad]
    assert trainable_names == ["bert.embeddings.word_embeddings.weight", "classifier.weight", "classifier.bias"]
    assert torch.equal(initial_network.get_input_embeddings().weight[:33], network.get_input_embeddings().weight[:33])


@pytest.mark.parametrize("source_type", ["model_card", "trainer", "reloaded_model"])
def test_recorded_base_model_needs_no_recipe(text_run, tmp_path, source_type):
    directory = shutil.copytree(text_run.directory, tmp_path / "run")
    (directory / "README.md").write_text(f"---\nbase_model: {text_run.base_directory}\n---\n# A model")
    model = {"model_card": directory, "trainer": text_run.trainer}.get(source_type)
    model = model or transformers.AutoModelForSequenceClassification.from_pretrained(directory)
    inputs = load_audit_inputs(model, text_run.members)
    diagnostic = get_recipe_diagnostic(inputs)
    assert diagnostic.passed
    assert f"start from {text_run.base_directory.name}. They are trained with adamw for 32 steps" in diagnostic.message


@pytest.mark.parametrize("name", [".", "checkpoint-8"])
def test_fine_tuned_weights_are_rejected_as_the_base_model(text_run, name):
    with pytest.raises(InputError, match="from before fine-tuning"):
        load_trainer(text_run.directory, text_run, start=text_run.directory / name)


def test_base_model_of_another_architecture_is_rejected(text_run):
    with pytest.raises(InputError, match="has only"):
        load_trainer(
            text_run.directory, text_run, start=transformers.GPT2Model(transformers.GPT2Config(n_layer=0, n_embd=12))
        )


def test_unknown_base_model_gives_proxies_and_names_the_flag(text_run, tmp_path):
    network, members = load_base_classifier(text_run.base_directory), text_run.members[:30]
    train_on_texts(network, members["text"], members["label"], tmp_path, learning_rate=1e-4, max_steps=3).save_model()
    inputs = load_audit_inputs(tmp_path, members)
    diagnostic = get_recipe_diagnostic(inputs)
    assert (inputs.target.trainer, diagnostic.passed) == (None, False)
    assert "--base-model" in diagnostic.message


def test_assumed_and_unsupported_arguments_are_reported(text_run, tmp_path):
    inputs = load_audit_inputs((text_run.network, text_run.tokenizer), text_run.members)
    assert "defaults are assumed" in get_recipe_diagnostic(inputs).message
    members = text_run.members[:30]
    arguments = {"optim": "adafactor", "max_steps": 1}
    trainer = train_on_texts(build_text_classifier(), members["text"], members["label"], tmp_path, **arguments)
    diagnostic = get_recipe_diagnostic(load_audit_inputs(trainer, members))
    assert not diagnostic.passed
    assert "optim=adafactor" in diagnostic.message


@pytest.mark.parametrize("result_type", ["model", "pair", "pipeline", "trainer"])
def test_training_function_gets_texts_and_may_return_any_form(text_run, tmp_path, result_type):
    networks = []

    def train_network(texts, labels):
        trainer = train_on_texts(load_base_classifier(text_run.base_directory), texts, labels, tmp_path, max_steps=3)
        network, tokenizer = trainer.model, trainer.processing_class
        networks.append(network)
        if result_type == "pipeline":
            return transformers.pipeline("text-classification", network, tokenizer=tokenizer)
        return {"model": network, "pair": (network, tokenizer), "trainer": trainer}[result_type]

    inputs = load_audit_inputs(text_run.directory, text_run.members[:30], recipe=train_network)
    scores = inputs.target.trainer.fit(inputs.members, 0).predict_scores(inputs.members)
    expected = predict_one_by_one(networks[-1], text_run.members["text"][:30]).softmax(dim=1)
    assert scores == pytest.approx(expected.numpy(), abs=1e-4)


def test_training_function_must_not_return_the_audited_network(text_run):
    inputs = load_audit_inputs(text_run.trainer, text_run.members, recipe=lambda texts, labels: text_run.trainer)
    with pytest.raises(InputError, match="new copy"):
        inputs.target.trainer.fit(inputs.members, 0)


@pytest.mark.slow
def test_unsupported_dp_sgd_names_the_alternative(text_run):
    inputs = load_audit_inputs(
        text_run.directory, text_run.members, recipe=text_run.recipe | {"epochs": 1, "epsilon": 1}
    )
    with pytest.raises(InputError, match="training function as train"):
        inputs.target.trainer.fit(inputs.members, 0)


class DirectoryCreator:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_saved_arguments_are_read_without_running_their_code(text_run, tmp_path):
    arguments = transformers.TrainingArguments(str(tmp_path), learning_rate=0.25, use_cpu=True)
    arguments.extra = DirectoryCreator(tmp_path / "created")
    torch.save(arguments, tmp_path / "training_args.bin")
    assert read_arguments(tmp_path)["learning_rate"] == 0.25
    assert not (tmp_path / "created").exists()
    (tmp_path / "training_args.bin").write_bytes(b"truncated")
    assert read_arguments(tmp_path) == {}
