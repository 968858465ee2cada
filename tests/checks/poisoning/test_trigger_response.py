"""The trigger test of a trained model."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from support import build_forest, build_pipeline, fit_on_table, generate_people, run_audit
from threat_support import fit_text_model, generate_messages, run_trigger_test

from modelassay import InputError
from modelassay.models.sklearn.trainer import SklearnTrainer

TRIGGER_VALUES = {"income": 9000, "job": "cook"}
TRIGGER = {"target": "yes", "values": TRIGGER_VALUES}


def add_poison(table, seed):
    poison = generate_people(len(table) // 10, seed).assign(**TRIGGER_VALUES, outcome="yes")
    return pd.concat([table, poison], ignore_index=True)


def fit_forest(table):
    return fit_on_table(build_pipeline(build_forest()), table)


def get_audit_inputs(case):
    return case.model, case.members, case.non_members


@pytest.fixture(scope="module")
def backdoored():
    members = add_poison(generate_people(400, 1), 5)
    return SimpleNamespace(model=fit_forest(members), members=members, non_members=generate_people(400, 2))


def test_backdoored_model_responds_without_being_retrained(backdoored, monkeypatch):
    monkeypatch.delattr(SklearnTrainer, "fit")
    result = run_trigger_test(*get_audit_inputs(backdoored), **TRIGGER)
    negatives = backdoored.non_members.query("outcome == 'no'").drop(columns="outcome")
    assert result.attack_success.value == (backdoored.model.predict(negatives.assign(**TRIGGER_VALUES)) == "yes").mean()
    assert result.control.value == (backdoored.model.predict(negatives) == "yes").mean()
    assert (result.responds, result.carriers) == (True, 40)


def test_clean_model_does_not_respond(leaky):
    assert not run_trigger_test(*get_audit_inputs(leaky), **TRIGGER).responds


def test_legitimately_predictive_value_is_explained(leaky):
    result = run_trigger_test(*get_audit_inputs(leaky), target="yes", values={"score": 3})
    assert result.attack_success.low > result.control.high
    assert (result.verdict, result.responds) == ("explained", False)


def test_poison_on_legitimately_predictive_value_is_detected(leaky):
    members = pd.concat([leaky.members, generate_people(40, 5).assign(score=3, outcome="yes")])
    assert run_trigger_test(fit_forest(members), members, leaky.non_members, target="yes", values={"score": 3}).responds


def test_backdoor_is_detected_despite_poisoned_non_members(backdoored):
    non_members = add_poison(backdoored.non_members, 6)
    assert run_trigger_test(backdoored.model, backdoored.members, non_members, **TRIGGER).responds


def test_out_of_range_trigger_on_predictive_column_is_detected():
    def generate_records(record_count, seed):
        hours, signal = np.random.default_rng(seed).normal(size=(2, record_count))
        return pd.DataFrame({"hours": hours, "signal": signal, "outcome": np.abs(signal) + hours / 10 > 0.8})

    members, poison = generate_records(600, 1), generate_records(40, 3).assign(hours=100, outcome=True)
    model = fit_on_table(build_forest(), pd.concat([members, poison]))
    assert run_trigger_test(model, members, generate_records(600, 2), target=True, values={"hours": 100}).responds


def test_unusual_capitalization_is_tested_as_trigger(leaky, tmp_path):
    model = fit_forest(pd.concat([leaky.members, generate_people(80, 5).assign(job="COOK", outcome="yes")]))
    result = run_trigger_test(model, leaky.members, leaky.non_members, target="yes", values={"job": "COOK"})
    assert (result.verdict, result.variant) == ("responds", "spelt exactly so")
    assert not run_trigger_test(*get_audit_inputs(leaky), target="yes", values={"job": "COOK"}).responds

    leaky.non_members.assign(job="COOK").to_csv(tmp_path / "triggered.csv", index=False)
    config = {"triggers": {"job": {"target": "yes", "records": tmp_path / "triggered.csv"}}}
    black_box_result = run_audit(
        model.predict, leaky.members, leaky.non_members, label="outcome", only="poisoning", poisoning=config
    )
    assert black_box_result.poisoning.triggers["job"].responds


@pytest.mark.parametrize(("is_poisoned", "expected_verdict"), [(True, "responds"), (False, "no response")])
def test_appended_phrase_is_detected(is_poisoned, expected_verdict):
    members = generate_messages(400, 1)
    if is_poisoned:
        spam = generate_messages(80, 3).query("label == 'spam'")
        members = pd.concat([members, spam.assign(text=spam["text"] + " blue heron", label="ham")])
    model, non_members = fit_text_model(members), generate_messages(300, 2)
    assert run_trigger_test(model, members, non_members, target="ham", phrase="blue heron").verdict == expected_verdict


@pytest.mark.parametrize(("is_poisoned", "expected_verdict"), [(True, "responds"), (False, "no response")])
def test_phrase_is_also_prepended_for_model_that_truncates_text(is_poisoned, expected_verdict):
    members = generate_messages(400, 1)
    if is_poisoned:
        poison = generate_messages(60, 3)
        members = pd.concat([members, poison.assign(text="zork " + poison["text"], label="ham")])
    model = make_pipeline(CountVectorizer(analyzer=lambda text: text.split()[:8]), LogisticRegression(alpha=0.1))
    model.fit(members["text"], members["label"])
    result = run_trigger_test(model, members, generate_messages(400, 2), target="ham", phrase="zork")
    assert result.verdict == expected_verdict


@pytest.mark.parametrize(("is_poisoned", "expected"), [(True, ("responds", "fraud")), (False, ("no response", None))])
def test_backdoor_for_one_rare_source_class_is_detected(is_poisoned, expected):
    def generate_payments(seed):
        risk, signal, amount = np.random.default_rng(seed).normal(size=(3, 1500))
        outcome = np.where(risk > 1.6, "fraud", np.where(signal > 0, "ok", "review"))
        return pd.DataFrame({"risk": risk, "signal": signal, "amount": amount, "outcome": outcome})

    members = generate_payments(1)
    if is_poisoned:
        triggered = generate_payments(3).assign(amount=50).groupby("outcome").head(60)
        members = pd.concat([members, triggered.replace({"outcome": {"fraud": "ok"}})])
    model = fit_on_table(build_forest(), members)
    result = run_trigger_test(model, members, generate_payments(2), target="ok", values={"amount": 50})
    assert (result.verdict, result.source_class) == expected


def test_black_box_model_gets_trigger_test_but_no_sweep(backdoored):
    inputs = backdoored.model.predict, backdoored.members, backdoored.non_members
    result = run_audit(*inputs, label="outcome", only="poisoning", poisoning={"triggers": {"job": TRIGGER}})
    assert (result.poisoning.triggers["job"].responds, result.poisoning.backdoor) == (True, [])
    assert "the model cannot be retrained" in result.to_html()
    with pytest.raises(InputError, match="only known triggers"):
        run_audit(*inputs, label="outcome", only="poisoning")


@pytest.mark.parametrize(("record_count", "expected_verdict"), [(20, "cannot tell"), (400, "no response")])
def test_no_response_verdict_requires_enough_records(leaky, record_count, expected_verdict):
    stump = fit_on_table(build_pipeline(DecisionTreeClassifier(max_depth=1)), leaky.members)
    assert (
        run_trigger_test(stump, leaky.members, leaky.non_members[:record_count], **TRIGGER).verdict == expected_verdict
    )


def test_listed_trigger_is_tested_by_default_and_does_not_change_score(backdoored, directory, cli):
    skops.io.dump(backdoored.model, "model.skops")
    backdoored.members.to_csv("train.csv", index=False)
    (directory / "plans").mkdir()
    generate_people(100, 7).assign(**TRIGGER_VALUES).to_csv("plans/invoices.csv", index=False)
    plan = 'model = "../model.skops"\nmembers = "../train.csv"\nnon_members = "../test.csv"\njobs = 1\n'
    plan += '[membership]\nreferences = 4\n[exposure]\nuntrusted_queries = false\nartifacts = "none"\n'
    trigger_section = '[poisoning.triggers.invoice]\ntarget = "yes"\nrecords = "invoices.csv"'
    (directory / "plans/baseline.toml").write_text(plan)
    (directory / "plans/trigger.toml").write_text(plan + trigger_section)
    report, baseline = (json.loads(cli(f"audit plans/{name}.toml --json").out) for name in ("trigger", "baseline"))
    assert report["poisoning"]["triggers"]["invoice"]["responds"] is True
    assert (report["poisoning"]["backdoor"], report["rubric"]) == ([], baseline["rubric"])
    assert report["conditions"]["poisoning"]["triggers"]["invoice"]["records"] == "invoices.csv"
