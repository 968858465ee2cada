import pandas as pd
import pytest
from gating.gate_support import MEMBERS, POISONING_CONFIG, TRIGGER_NAME, audit_forest, list_failures
from support import generate_people

import modelassay


@pytest.mark.slow
def test_response_to_listed_trigger_fails():
    poisoned_set = pd.concat([MEMBERS, generate_people(80, 5).assign(income=9000, outcome="yes")])
    settings = {"min_samples_leaf": 3, "only": "poisoning", "poisoning": POISONING_CONFIG}
    assert modelassay.gate(audit_forest(**settings))
    result = modelassay.gate(audit_forest(training_set=poisoned_set, **settings))
    assert list_failures(result) == [f"poisoning.triggers.{TRIGGER_NAME}"]


@pytest.mark.slow
@pytest.mark.usefixtures("simple_proxies")
def test_diagnostic_that_may_hide_leak_fails_upper_limit():
    report = audit_forest(min_samples_leaf=1, training_set=generate_people(600, 9))
    result = modelassay.gate(report, at_most={"membership.auc": 0.65})
    assert list_failures(result) == ["self_checks.references", "self_checks.expected leak"]
