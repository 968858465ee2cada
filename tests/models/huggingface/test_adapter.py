import json
import os
import re
import runpy
import sys
import tomllib
from copy import deepcopy

import huggingface_hub
import jsonschema
import pandas as pd
import pytest
import torch
import transformers
from model_support import load_audit_inputs
from sklearn.dummy import DummyClassifier
from support import ROOT, get_diagnostic, get_results, run_audit
from tiny_language import (
    RECIPE,
    build_causal_model,
    build_tokenizer,
    generate_sentences,
    generate_tasks,
    save_model,
    translate_prompt,
)

from modelassay import InputError
from modelassay.auditing.config import AuditConfig
from modelassay.models.huggingface.config import is_hub_name

COMMAND = "audit --model model --members members.txt --non-members others.csv --jobs 1"


@pytest.fixture
def model_directory(memorizing_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "members.txt").write_text("\n".join(memorizing_model.members))
    pd.DataFrame({"text": memorizing_model.non_members}).to_csv("others.csv", index=False)
    return save_model(memorizing_model.model, tmp_path / "model")


def update_config(directory, **changes):
    file = directory / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.slow
def test_plan_runs_both_checks_and_caches_its_reference_models(model_directory, cli, monkeypatch):
    save_model(build_causal_model(), model_directory.parent / "base")
    (model_directory.parent / "plan.toml").write_text(
        'model = "model"\nmembers = "members.txt"\nnon_members = "others.csv"\njobs = 1\n'
        '[recipe]\nstart = "base"\nepochs = 2\nbatch_size = 50\nlearning_rate = 0.01\n'
        "[language]\nnew_tokens = 4\ndistillation = { epochs = 1 }\n[extraction]\nbudget = 20\n"
    )
    monkeypatch.chdir(model_directory)
    first, second = (cli("audit ../plan.toml --json") for _ in range(2))
    report = json.loads(first.out)
    jsonschema.validate(report, json.loads((ROOT / "docs/schemas/audit.schema.json").read_text()))
    assert report["membership"]["auc"]["value"] > 0.9
    assert report["extraction"]["surrogate_learner"] == "base"
    assert {**json.loads(second.out), "conditions": None} == {**report, "conditions": None}
    assert "Training 4 reference" in first.err
    assert "Training 4 reference" not in second.err
    assert str(model_directory.parent) not in first.out


def test_directory_hub_name_pair_and_pipeline_give_the_same_metrics(model_directory, memorizing_model, monkeypatch):
    downloads = []
    monkeypatch.setattr(
        huggingface_hub,
        "snapshot_download",
        lambda name, **options: downloads.append((name, options)) or model_directory,
    )
    pipeline = transformers.pipeline("text-generation", memorizing_model.model[0], tokenizer=memorizing_model.model[1])
    results = [
        run_audit(model, *memorizing_model.sides)
        for model in (model_directory, "owner/tiny", memorizing_model.model, pipeline)
    ]
    assert all(get_results(result) == get_results(results[0]) for result in results)
    assert {name for name, _ in downloads} == {"owner/tiny"}
    patterns = [pattern for _, options in downloads for pattern in options["allow_patterns"]]
    assert not any(pattern.endswith((".py", ".bin")) for pattern in patterns)
    assert "language.students" in get_diagnostic(results[0], "extraction not run").message
    assert results[0].rubric.extraction.status == "incomplete"


def test_possibly_mistyped_path_is_not_a_hub_name(model_directory):
    assert is_hub_name("Qwen/Qwen2.5-0.5B")
    assert is_hub_name("timm/resnet18.a1_in1k")
    assert not any(map(is_hub_name, ["model/final", "models/forest.skops", "gpt2", "a/b/c", "../model"]))


def test_failed_download_names_the_hub(memorizing_model, monkeypatch):
    def fail_download(name, **options):
        raise OSError("404")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", fail_download)
    with pytest.raises(InputError, match="cannot be downloaded from the Hugging Face hub"):
        run_audit("owner/absent", *memorizing_model.sides)


def test_audit_does_not_modify_the_models(memorizing_model):
    model, base_model = deepcopy(memorizing_model.model), build_causal_model()
    model[0].train().lm_head.eval()
    base_model[0].eval().requires_grad_(False)
    model[1].backend_tokenizer.enable_truncation(5)

    def capture_state():
        networks = [
            (
                [module.training for module in network.modules()],
                [
                    (weight.tolist(), weight.dtype, weight.device, weight.requires_grad, weight.grad is None)
                    for weight in network.parameters()
                ],
                network.generation_config.to_dict(),
            )
            for network in (model[0], base_model[0])
        ]
        return networks, model[1].backend_tokenizer.truncation, torch.get_rng_state().tolist(), torch.get_num_threads()

    before = capture_state()
    recipe, language = {**RECIPE, "start": base_model, "epochs": 1}, {"distillation": {"epochs": 1}, "new_tokens": 2}
    result = run_audit(model, *memorizing_model.sides, budget=20, recipe=recipe, language=language)
    assert capture_state() == before
    assert result.membership.auc.value > 0.9


def test_pickled_weights_require_trust(model_directory, memorizing_model, cli):
    (model_directory / "model.safetensors").unlink()
    torch.save(memorizing_model.model[0].state_dict(), model_directory / "pytorch_model.bin")
    assert "--trust-pickle" in cli(COMMAND).err
    index = {"metadata": {}, "weight_map": {"lm_head.weight": "pytorch_model.bin"}}
    (model_directory / "model.safetensors.index.json").write_text(json.dumps(index))
    (model_directory / "model-1.safetensors").touch()
    assert "--trust-pickle" in cli(COMMAND).err
    for file in model_directory.glob("model*"):
        file.unlink()
    assert json.loads(cli(COMMAND, "--trust-pickle", "--json").out)["membership"]["auc"]["value"] > 0.9


@pytest.mark.parametrize(("model_type", "status"), [("custom", 2), ("gpt2", 0)])
def test_custom_code_in_the_directory_is_not_run(model_directory, cli, model_type, status):
    (model_directory / "custom.py").write_text("open('ran', 'w').close()")
    update_config(
        model_directory, model_type=model_type, auto_map={"AutoConfig": "custom.A", "AutoModelForCausalLM": "custom.B"}
    )
    result = cli(COMMAND)
    assert (result.status, "--trust-pickle" in result.err) == (status, bool(status))
    assert not (model_directory.parent / "ran").exists()


@pytest.mark.parametrize(
    ("corrupt_directory", "message"),
    [
        (lambda directory: update_config(directory, n_layer=2), "lacks the weights"),
        (
            lambda directory: update_config(directory, architectures=["GPT2ForTokenClassification"]),
            "generates no text",
        ),
        (lambda directory: [file.unlink() for file in directory.glob("tokenizer*")], "tokenizer"),
        (lambda directory: (directory / "model.safetensors").write_bytes(b"truncated"), "Cannot load"),
        (lambda directory: (directory / "adapter_config.json").write_text("{}"), "merge_and_unload"),
    ],
)
def test_incomplete_model_directory_is_rejected(model_directory, cli, corrupt_directory, message):
    corrupt_directory(model_directory)
    result = cli(COMMAND)
    assert result.status == 2
    assert message in result.err
    assert "Traceback" not in result.err


def test_error_names_the_missing_extra(model_directory, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    result = cli(COMMAND)
    assert result.status == 2
    assert "the lm extra" in result.err


def test_function_in_a_file_is_a_text_only_model(model_directory, cli):
    save_model(build_causal_model(), model_directory.parent / "student")
    (model_directory.parent / "service.py").write_text("def respond(prompt):\n    return prompt\n")
    (model_directory.parent / "plan.toml").write_text('[language]\nstudents = ["student"]\nnew_tokens = 2\n')
    result = cli(COMMAND, "plan.toml", "--model", "service.py:respond", "--trust-pickle", "--budget", 20, "--json")
    assert json.loads(result.out)["conditions"]["checks"] == ["extraction"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"only": "extraction"}, r"language\.students"),
        ({"only": "attribute", "sensitive": "text"}, "requires a classifier or a regressor"),
        ({"recipe": {"epochs": 1}}, "needs start"),
        ({"guard": {"hardening": {"label_only": True}}}, "'guard' cannot be used"),
        ({"non_members": None}, "Missing --non-members"),
        ({"model": DummyClassifier().fit([[0], [1]], [0, 1]), "language": {}}, "generates no text"),
        ({"label": "txt"}, "Did you mean 'text'"),
        ({"language": {"reference": "nowhere"}}, "neither a directory"),
        ({"language": {"refrence": "x"}}, "Did you mean 'reference'"),
        ({"model": translate_prompt, "only": "membership", "language": {}}, "needs the model's likelihoods"),
        ({"members": [[1, 2]] * 30}, "plain text"),
        ({"members": ["zq1 \ud800"] * 30}, "Row 1 of members is not valid Unicode"),
        ({"members": [""] * 30}, "hold no text"),
        ({"members": pd.DataFrame({"a": ["x"], "b": ["y"]})}, "--label"),
    ],
)
def test_error_for_invalid_input_names_the_fix(memorizing_model, settings, message):
    arguments = {
        "model": memorizing_model.model,
        "members": memorizing_model.members,
        "non_members": memorizing_model.non_members,
    }
    with pytest.raises(InputError, match=message):
        run_audit(**arguments | settings)


def test_network_without_its_tokenizer_is_rejected(memorizing_model):
    other_tokenizer = build_tokenizer(words=[*map(str, range(50)), *generate_sentences(1, 0)[0].split()])
    for model, message in [
        (memorizing_model.model[0], r"pair \(model, tokenizer\)"),
        ((memorizing_model.model[0], other_tokenizer), "tokenizer belongs to the model"),
    ]:
        with pytest.raises(InputError, match=message):
            run_audit(model, *memorizing_model.sides)


def test_chat_template_is_used_for_records_with_prompts():
    network, tokenizer = build_causal_model()
    tokenizer.chat_template = "zq9 {{ messages[0].content }} zq8 "
    result = run_audit((network, tokenizer), generate_tasks(30, 1), generate_tasks(30, 2))
    assert result.conditions.language.chat_template
    assert not load_audit_inputs((network, tokenizer), generate_sentences(30, 1)).language.chat_template


def test_plans_in_the_guide_are_valid():
    blocks = re.findall(
        r"```toml\n(.*?)```", (ROOT / "docs/how-to/audit-a-language-model.md").read_text(), flags=re.DOTALL
    )
    local, remote = (AuditConfig.model_validate(tomllib.loads(block)) for block in blocks)
    assert is_hub_name(local.recipe.start)
    assert remote.language.chat.api_key_env == "LLM_KEY"


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("MODELASSAY_HUB"), reason="downloads distilgpt2; set MODELASSAY_HUB=1")
def test_example_detects_its_leak(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = runpy.run_path(str(ROOT / "examples/language_model/audit.py"))["result"]
    assert result.membership.auc.low > 0.5
