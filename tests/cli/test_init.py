import re
import tomllib

import numpy as np
import pytest
from support import run_membership_audit

from modelassay.auditing.config_merging import load_config
from modelassay.models.registry import load_target


def test_plan_runs_from_any_working_directory(cli, directory, monkeypatch):
    assert cli("init --model model.skops --members train.csv --non-members test.csv --out plans/a.toml").status == 0
    text = (directory / "plans" / "a.toml").read_text()
    assert tomllib.loads(text)["label"] == "outcome"
    assert '# sensitive = ["age", "income", "sex"]' in text
    assert "already exists" in cli("init --out plans/a.toml").err
    monkeypatch.chdir("/")
    assert run_membership_audit(directory / "plans" / "a.toml").membership.auc.value > 0.8


def test_every_commented_example_is_valid_setting(cli, directory):
    cli("init")
    assert load_uncommented_plan(directory / "modelassay.toml").assessor.inference.value == 0.6


def load_uncommented_plan(plan):
    plan.write_text(re.sub(r"^# ((?!none_because)[\w.]+ = )", r"\1", plan.read_text(), flags=re.MULTILINE))
    return load_config(plan, {})


def test_arm_example_uses_the_hyperparameters_of_the_model(cli, directory):
    cli("init --model model.skops --members train.csv --non-members test.csv")
    assert "stores its hyperparameters" in (directory / "modelassay.toml").read_text()
    params = load_uncommented_plan(directory / "modelassay.toml").arms["regularized"].params
    assert params in load_target(directory / "model.skops").trainer.list_regularization_candidates()


def test_network_gets_a_recipe_and_no_column_keys(cli, directory):
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    np.savez(directory / "images.npz", X=rng.random((40, 1, 4, 4), np.float32), y=np.arange(40) % 2)
    (directory / "network.py").write_text(
        "from torch import nn\n\ndef build():\n    return nn.Sequential(nn.Flatten(), nn.Linear(16, 2))\n"
    )
    torch.save(torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(16, 2)).state_dict(), directory / "weights.pt")
    flags = "--architecture network.py:build --members images.npz --trust-pickle --out plans/a.toml"
    assert cli(f"init --model weights.pt {flags}").status == 0
    assert tomllib.loads((directory / "plans/a.toml").read_text())["architecture"] == "../network.py:build"
    config = load_uncommented_plan(directory / "plans/a.toml")
    assert (config.recipe.epochs, config.recipe.augmentation) == (20, ("flip", "crop"))
    assert not (config.sensitive or config.person or config.label)


def test_language_model_gets_only_keys_that_it_accepts(cli, directory):
    (directory / "chat").mkdir()
    (directory / "chat/config.json").write_text('{"architectures": ["GPT2LMHeadModel"], "model_type": "gpt2"}')
    assert cli("init --model chat --base-model owner/base").status == 0
    config = load_uncommented_plan(directory / "modelassay.toml")
    assert (config.recipe.start, config.language.max_tokens) == ("owner/base", 512)
    assert not (config.guard or config.arms or config.metric or config.sample_weight or config.label_values)
