"""The model that the checks evaluate in an audit without non-members."""

import pytest
from sklearn.tree import DecisionTreeClassifier
from soundness_support import build_irreproducible_function, fit_model, generate_table
from support import run_audit

from modelassay.auditing import check_runner

MEMBERS = generate_table(500, 1)
SETTINGS = {"label": "y", "poisoning": {"sweep": False, "triggers": {"large": {"values": {"e": 9.0}, "target": 1}}}}


def test_checks_share_one_retrained_model_and_measure_its_accuracy(monkeypatch):
    calls, retrain_target = [], check_runner.retrain_target
    monkeypatch.setattr(
        check_runner, "retrain_target", lambda *arguments: calls.append(arguments) or retrain_target(*arguments)
    )
    memorizing_tree = fit_model(DecisionTreeClassifier(random_state=0), MEMBERS)
    settings = {"only": "poisoning,evasion", "evasion": {"max_records": 20, "queries": 20}, "metric": "accuracy"}
    result = run_audit(memorizing_tree, MEMBERS, **SETTINGS, **settings)
    assert len(calls) == 1
    assert result.poisoning.triggers["large"].clean_accuracy.value == result.utility.score.value < 0.85


@pytest.mark.usefixtures("simple_proxies")
def test_clean_accuracy_is_withheld_if_no_trainer_reproduces_the_model():
    result = run_audit(build_irreproducible_function(MEMBERS), MEMBERS, only="poisoning", **SETTINGS)
    assert result.poisoning.triggers["large"].clean_accuracy.reason.startswith("withheld")
    assert "Clean accuracy is" not in result.to_html()
