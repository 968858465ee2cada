"""Every built-in check passes the contract test, and that test rejects broken checks."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier
from support import run_audit

from modelassay import IncompleteError
from modelassay.checks import CheckOutput, IntervalEstimate, Metric, ReportSection
from modelassay.checks.registry import load_built_in_checks, load_check
from modelassay.testing import assert_check_contract

SETTINGS_BY_CHECK = {
    "membership": {"membership": {"references": 4}},
    "attribute": {"sensitive": "group"},
    "inversion": {"budget": 100},
    "property": {"sensitive": "group", "property": {"references": 16}},
    "extraction": {"budget": 40},
    "artifacts": {"artifacts": __file__},
    "poisoning": {"poisoning": {"sweep": False, "triggers": {"large": {"values": {"a": 9.0}, "target": 1}}}},
    "evasion": {"evasion": {"max_records": 20, "queries": 20}},
}


@pytest.fixture(scope="module")
def tree():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 3)), columns=list("abc")).assign(group=rng.integers(2, size=600))
    table["label"] = (table["a"] + rng.normal(size=600) > 0).astype(int)
    members, non_members = table[:200], table[200:]
    model = DecisionTreeClassifier(random_state=0).fit(members.drop(columns="label"), members["label"])
    return SimpleNamespace(arguments=(model, members, non_members))


@pytest.mark.parametrize("name", [check.name for check in load_built_in_checks()])
@pytest.mark.usefixtures("small_surrogates")
def test_built_in_check_passes_contract(name, tree):
    assert assert_check_contract(name, *tree.arguments, **SETTINGS_BY_CHECK[name]).conditions.checks == (name,)


def test_exception_in_a_built_in_check_names_the_check(tree, monkeypatch):
    monkeypatch.setattr(type(load_check("evasion")), "run_check", lambda self, context, config: 1 / 0)
    with pytest.raises(IncompleteError, match=r"evasion check failed in run_check \(ZeroDivisionError"):
        run_audit(*tree.arguments, only="evasion")


def run_unseeded(self, context, config):
    rate = float(np.random.default_rng().random())
    return CheckOutput(self.result_type(error_rate=IntervalEstimate(value=rate, low=0, high=1, n=10)))


def run_without_sample_size(self, context, config):
    return CheckOutput(self.result_type(error_rate=IntervalEstimate(value=0.5, low=0, high=1, n=None)))


@pytest.mark.parametrize(
    ("method_name", "replacement", "expected_message"),
    [
        ("run_check", run_unseeded, "context.seed"),
        ("run_check", run_without_sample_size, "sample size"),
        ("get_metrics", lambda self, result: [], "neither a measured metric"),
        ("get_metrics", lambda self, result: [Metric(name="other", estimate=result.error_rate)], "not at that path"),
        ("build_section", lambda self, result, context: ReportSection(description="Text"), "no finding"),
    ],
)
def test_contract_rejects_broken_check(method_name, replacement, expected_message, tree, example_plugin, monkeypatch):
    monkeypatch.setattr(type(load_check("overconfidence")), method_name, replacement)
    with pytest.raises(AssertionError, match=expected_message):
        assert_check_contract("overconfidence", *tree.arguments)
