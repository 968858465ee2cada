import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from modelassay.guard import Caller, RefusedError

SCORES = np.array([[0.123, 0.654, 0.223], [0.449, 0.451, 0.1]])
QUERIES = pd.DataFrame({"age": [30, 41], "job": ["cook", "clerk"]})


@pytest.mark.parametrize(
    ("hardening", "expected"),
    [
        ({"decimals": 1}, [[0.1, 0.7, 0.2], [0.4, 0.5, 0.1]]),
        ({"decimals": 0}, [[0, 1, 0], [0, 1, 0]]),
        ({"top_k": 2}, [[0, 0.654, 0.223], [0.449, 0.451, 0]]),
        ({"top_k": 9}, SCORES.tolist()),
        ({"label_only": True, "noise": 3}, [[0, 1, 0], [0, 1, 0]]),
    ],
)
def test_wrapper_applies_each_hardening_option(hardening, expected, create_guard):
    assert create_guard(hardening=hardening).wrap(lambda _: SCORES)(QUERIES, "client").tolist() == expected


def test_noise_depends_on_the_query_and_persists_across_restarts(create_guard, tmp_path):
    def start_worker(store_name):
        guard = create_guard(store=str(tmp_path / store_name), hardening={"noise": 0.3})
        return guard.wrap(lambda features: SCORES[[0] * len(features)])

    noisy_scores = start_worker("first store")(QUERIES, "client")
    assert np.allclose(noisy_scores.sum(axis=1), 1)
    assert len({*map(tuple, noisy_scores), tuple(SCORES[0])}) == 3
    assert (start_worker("first store")(QUERIES.iloc[::-1, ::-1], "other client") == noisy_scores[::-1]).all()
    assert (start_worker("second store")(QUERIES, "client") != noisy_scores).all()


def test_reformatted_query_gets_the_same_noise_with_a_profile(create_guard, traffic):
    predict = create_guard(traffic.profile, hardening={"noise": 1}).wrap(lambda rows: np.zeros(len(rows)))
    row, other_row = traffic.benign_rows[:2]
    reformatted_row = row | {"age": f"{row['age']}.0", "unused": 1}
    noise, reformatted_noise, other_noise = predict([row, reformatted_row, other_row], "client")
    assert noise == reformatted_noise != other_noise


def test_noise_needs_the_store_if_failures_are_refused(create_guard, tmp_path):
    with pytest.raises(RefusedError):
        create_guard(store=str(tmp_path), hardening={"noise": 1}).harden([[0.3, 0.7]], [[1]], Caller("client"))


@pytest.mark.parametrize("outputs", [SCORES[:1], SCORES[None], {"p": SCORES}, [{"p": 0.123}] * 2, [("yes", 0.123)] * 2])
def test_wrapper_never_falls_back_to_the_exact_scores(outputs, create_guard):
    with pytest.raises((ValueError, TypeError)):
        create_guard(hardening={"decimals": 1}).wrap(lambda _: outputs)(QUERIES, "client")


@pytest.mark.parametrize("labels", [["yes", "no"], [0, 1], np.array(["yes", "no"], dtype=object)])
def test_wrapper_returns_labels_unchanged_and_rejects_before_predicting(labels, create_guard):
    calls, guard = [], create_guard(hardening={"noise": 1}, budgets={"account": {"rows": 3}})
    predict = guard.wrap(lambda features: calls.append(features) or labels)
    assert list(predict(QUERIES, "client")) == list(labels)
    with pytest.raises(RefusedError):
        predict(QUERIES, "client")
    assert len(calls) == 1


def test_failed_prediction_is_refunded_to_shared_budgets_only(create_guard, try_admit):
    guard = create_guard(budgets={"account": {"rows": 2}, "everyone": {"rows": 8}})
    predict = guard.wrap(lambda rows: [float(row[0]) for row in rows])
    for index in range(10):
        with pytest.raises(ValueError, match="float"):
            predict([["text"]] * 2, f"account {index}")
    assert try_admit(guard, "account 0") == "account"
    assert predict([[1]] * 2, "new account") == [1, 1]


def test_runtime_imports_no_data_training_or_optional_code():
    code = "import sys, modelassay.guard as g; g.Guard({'store': ':memory:'}).admit([[0]], g.Caller('a'))"
    modules = subprocess.check_output([sys.executable, "-c", f"{code}; print(*sys.modules)"], text=True).split()
    packages = [f"modelassay.{name}" for name in ("checks", "data", "training", "reporting")]
    forbidden_prefixes = ("pandas", "sklearn", "scipy", "cryptography", *packages)
    assert "modelassay.guard.runtime" in modules
    assert [name for name in modules if name.startswith(forbidden_prefixes)] == []
