"""Every form of a text classifier gives the network's own predictions."""

import json
import shutil

import datasets
import huggingface_hub
import numpy as np
import peft
import pytest
import torch
import transformers
from model_support import load_audit_inputs, predict_members
from support import run_audit
from tiny_classifiers import (
    CLASSES,
    MAX_TOKENS,
    build_text_classifier,
    generate_texts,
    load_base_classifier,
    predict_one_by_one,
    train_on_texts,
)
from tiny_language import WORDS, build_tokenizer

from modelassay import InputError
from modelassay.guard.server.model import load_served_model
from modelassay.models.base import LoadOptions
from modelassay.models.capabilities import Differentiable
from modelassay.models.huggingface.pretrained import validate_model_directory


@pytest.fixture(scope="module")
def expected_scores(text_run):
    return predict_one_by_one(text_run.network, text_run.members["text"]).softmax(dim=1).numpy()


@pytest.fixture
def run_copy(text_run, tmp_path):
    return shutil.copytree(text_run.directory, tmp_path / "run")


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def update_json(file, **values):
    file.write_text(json.dumps(json.loads(file.read_text()) | values))


@pytest.mark.parametrize("source_type", ["directory", "checkpoint", "hub_name", "pair", "pipeline", "trainer"])
def test_each_source_predicts_with_the_training_truncation(text_run, expected_scores, source_type, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda name, **options: text_run.directory)
    model = {
        "directory": lambda: text_run.directory,
        "checkpoint": lambda: text_run.directory / "checkpoint-32",
        "hub_name": lambda: "owner/tiny",
        "pair": lambda: (text_run.network, text_run.tokenizer),
        "pipeline": lambda: transformers.pipeline("text-classification", str(text_run.directory)),
        "trainer": lambda: text_run.trainer,
    }[source_type]()
    inputs = load_audit_inputs(model, text_run.members)
    assert_close(inputs.target.predict_scores(inputs.members), expected_scores)
    assert inputs.target.get_capability(Differentiable) is None


@pytest.mark.parametrize(("best_name", "expected_name"), [(None, "checkpoint-32"), ("checkpoint-8", "checkpoint-8")])
def test_output_directory_without_a_final_model_names_its_checkpoint(text_run, run_copy, best_name, expected_name):
    (run_copy / "config.json").unlink()
    update_json(
        run_copy / "checkpoint-32" / "trainer_state.json", best_model_checkpoint=best_name and f"C:\\{best_name}"
    )
    assert expected_name in load_audit_inputs(run_copy, text_run.members).target.description


def test_missing_tokenizer_is_taken_from_the_base_model(text_run, run_copy, expected_scores):
    for file in run_copy.glob("tokenizer*"):
        file.unlink()
    with pytest.raises(InputError, match="has no tokenizer"):
        load_audit_inputs(run_copy, text_run.members)
    recipe = {**text_run.recipe, "max_tokens": MAX_TOKENS}
    assert_close(predict_members(run_copy, text_run.members, recipe=recipe), expected_scores)


@pytest.mark.parametrize("item_format", ["pair", "dict"])
def test_padded_token_ids_are_masked(text_run, expected_scores, item_format):
    encoding = build_tokenizer()(
        list(text_run.members["text"]), padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt"
    )
    labels = torch.tensor(text_run.members["label"].map(CLASSES.index).to_numpy())
    members = (torch.nn.functional.pad(encoding.input_ids, (0, 9)), labels)
    if item_format == "dict":
        members = torch.utils.data.StackDataset(**encoding, labels=labels)
    assert_close(predict_members(text_run.network, members), expected_scores)


@pytest.mark.parametrize("label_type", ["indices", "unnamed_strings"])
def test_labels_are_matched_to_the_outputs(text_run, run_copy, label_type):
    members = text_run.members
    if label_type == "indices":
        members = members.assign(label=members["label"].map(CLASSES.index))
    else:
        update_json(run_copy / "config.json", id2label={index: f"LABEL_{index}" for index in range(3)})
    inputs = load_audit_inputs(run_copy, members)
    assert (inputs.target.predict_labels(inputs.members) == inputs.members.labels).mean() > 0.7


def test_text_column_is_found_among_other_columns(text_run, expected_scores, tmp_path):
    titles = generate_texts(120, 3)["text"] + " zq1 zq2 zq3"
    text_run.members.assign(title=titles, key=[f"k{index}" for index in range(120)]).to_csv(tmp_path / "train.csv")
    inputs = load_audit_inputs(text_run.directory, tmp_path / "train.csv")
    assert inputs.columns.features == ("text",)
    assert_close(inputs.target.predict_scores(inputs.members), expected_scores)


def test_dataset_with_class_labels_and_token_columns_is_read(text_run, expected_scores):
    dataset = datasets.Dataset.from_pandas(text_run.members).cast_column("label", datasets.ClassLabel(names=CLASSES))
    dataset = dataset.add_column("input_ids", build_tokenizer()(list(text_run.members["text"])).input_ids)
    inputs = load_audit_inputs(text_run.directory, dataset)
    assert_close(inputs.target.predict_scores(inputs.members), expected_scores)
    assert [CLASSES[index] for index in inputs.members.labels] == list(text_run.members["label"])


def test_pair_of_columns_is_found_by_the_fit(text_run):
    words = text_run.members["text"].str.split().str[:MAX_TOKENS]
    members = text_run.members.assign(text=words.str[2:].str.join(" "), premise=words.str[:2].str.join(" "))
    inputs = load_audit_inputs(text_run.directory, members)
    assert inputs.columns.features == ("premise", "text")
    assert (inputs.target.predict_labels(inputs.members) == inputs.members.labels).mean() > 0.7


def test_column_of_single_words_can_be_part_of_the_pair(text_run):
    words = text_run.members["text"].str.split().str[:MAX_TOKENS]
    members = text_run.members.assign(text=words.str[1:].str.join(" "), sender=words.str[0])
    inputs = load_audit_inputs(text_run.directory, members)
    assert inputs.columns.features == ("sender", "text")
    assert "'sender', 'text'" in next(item.message for item in inputs.diagnostics if item.id == "text_columns")


def test_object_keeps_the_tokenizer_of_its_directory(text_run, expected_scores, tmp_path):
    build_text_classifier().save_pretrained(tmp_path)
    build_tokenizer().save_pretrained(tmp_path)
    network = transformers.AutoModelForSequenceClassification.from_pretrained(text_run.directory)
    inputs = load_audit_inputs(network, text_run.members, recipe={"start": tmp_path})
    assert_close(inputs.target.predict_scores(inputs.members), expected_scores)


def test_adapter_beside_a_model_may_not_import_a_module(text_run, tmp_path):
    build_text_classifier().save_pretrained(tmp_path)
    (tmp_path / "adapter_config.json").write_text('{"megatron_config": {"a": 1}}')
    with pytest.raises(InputError, match="names a module to import"):
        validate_model_directory(tmp_path, "base", LoadOptions())


def test_regression_head_is_a_regressor_even_for_two_label_values():
    network, members = build_text_classifier(num_labels=1, problem_type="regression"), generate_texts(30, 1)
    scores = predict_members((network, build_tokenizer()), members.assign(label=np.arange(30) % 2))
    assert_close(scores, predict_one_by_one(network, members["text"], max_tokens=20)[:, 0])


def test_decoder_without_a_padding_token_is_batched():
    sizes = {"vocab_size": len(WORDS) + 3, "n_positions": 20, "n_embd": 16, "n_layer": 1, "n_head": 2}
    network = transformers.GPT2ForSequenceClassification(transformers.GPT2Config(**sizes, num_labels=3)).eval()
    tokenizer, members = build_tokenizer(), generate_texts(30, 1)
    tokenizer.pad_token, tokenizer.padding_side = None, "left"
    scores = predict_members((network, tokenizer), members.assign(label=np.arange(30) % 3))
    assert_close(scores, predict_one_by_one(network, members["text"], max_tokens=20).softmax(dim=1))
    assert network.config.pad_token_id is None


def test_peft_adapter_is_loaded_and_retrained_as_an_adapter(text_run, tmp_path):
    config = peft.LoraConfig(task_type="SEQ_CLS", r=2)
    network = peft.get_peft_model(load_base_classifier(text_run.base_directory), config)
    members = text_run.members[:30]
    train_on_texts(network, members["text"], members["label"], tmp_path, num_train_epochs=4).save_model()
    inputs = load_audit_inputs(tmp_path, members.assign(label=members["label"].map(CLASSES.index)))
    assert_close(inputs.target.predict_scores(inputs.members), predict_one_by_one(network, members["text"]).softmax(1))
    reference = inputs.target.trainer.fit(inputs.members, 0).query.module.network
    assert reference.get_nb_trainable_parameters() == network.get_nb_trainable_parameters()


def test_served_directory_returns_class_names(text_run, expected_scores):
    served = load_served_model(text_run.directory, trust_pickle=False)
    expected = [CLASSES[index] for index in expected_scores.argmax(axis=1)]
    assert list(served.predict_labels(list(text_run.members["text"]))) == expected


@pytest.mark.parametrize(
    ("corrupt_directory", "message"),
    [
        (lambda directory: update_json(directory / "config.json", num_hidden_layers=2), "lacks the weights"),
        (lambda directory: (directory / "model.safetensors").write_bytes(b"truncated"), "Cannot load"),
        (lambda directory: (directory / "model.safetensors").rename(directory / "pytorch_model.bin"), "--trust-pickle"),
        (
            lambda directory: update_json(directory / "config.json", model_type="new", auto_map={"AutoConfig": "a.B"}),
            "custom implementation",
        ),
    ],
)
def test_unusable_directory_is_rejected(text_run, run_copy, corrupt_directory, message):
    corrupt_directory(run_copy)
    with pytest.raises(InputError, match=message):
        load_audit_inputs(run_copy, text_run.members)


def test_unusable_records_and_preprocessors_are_rejected(text_run):
    with pytest.raises(InputError, match="no column of texts"):
        load_audit_inputs(text_run.directory, text_run.members.assign(text=1.5))
    with pytest.raises(InputError, match=r"Pass the pair \(model, tokenizer\)"):
        load_audit_inputs((text_run.network, "tokenizer"), text_run.members)


@pytest.mark.slow
def test_command_finds_the_leak_with_the_saved_recipe(text_run, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text_run.members.to_csv("train.csv", index=False)
    text_run.non_members.to_csv("test.csv", index=False)
    command = "audit --members train.csv --non-members test.csv --only membership --references 4 --jobs 1 --out report"
    outcome = cli(command, "--model", text_run.directory, "--base-model", text_run.base_directory)
    assert outcome.status == 0, outcome.err
    report = json.loads((tmp_path / "report" / "report.json").read_text())
    assert report["membership"]["auc"]["value"] > 0.75
    assert report["membership"]["trainer"] == "the model's own recipe"
    assert not [check for check in report["self_checks"] if check["understates"]]


@pytest.mark.slow
def test_model_that_saw_neither_split_shows_no_leak(text_run):
    settings = {"only": "membership", "membership": {"references": 4}, "recipe": text_run.recipe}
    result = run_audit(text_run.directory, generate_texts(120, 4), text_run.non_members, **settings)
    assert result.membership.auc.low < 0.5
