"""The number of fits and the time estimate that precede a long audit."""

import pytest
from sklearn.datasets import make_classification
from sklearn.tree import DecisionTreeClassifier
from support import run_audit

from modelassay.auditing import estimate


@pytest.fixture(scope="module")
def inputs():
    X, y = make_classification(800, 200, n_informative=5, flip_y=0.3, random_state=0)
    return DecisionTreeClassifier(random_state=0).fit(X[::2], y[::2]), (X[::2], y[::2]), (X[1::2], y[1::2])


def test_long_audit_states_its_fits_and_time_first(inputs, monkeypatch, capsys):
    clock_steps = []

    def train_tree(X, y):
        clock_steps.extend(y)  # one second for each record
        return DecisionTreeClassifier(max_features=5, random_state=0).fit(X, y)

    monkeypatch.setattr(estimate, "perf_counter", lambda: len(clock_steps))
    model = train_tree(*inputs[1])
    run_audit(model, *inputs[1:], recipe=train_tree, only="membership", membership={"references": 6}, progress=True)
    messages = capsys.readouterr().err
    assert messages.index("6 fits of the model, which will take about 40 minutes") < messages.index("Training 6")


def test_short_audit_has_no_estimate(inputs, capsys):
    run_audit(*inputs, only="membership", membership={"references": 2}, progress=True)
    assert "fits of the model" not in capsys.readouterr().err


@pytest.mark.parametrize(("seconds", "expected"), [(44, "40 seconds"), (700, "12 minutes"), (12_600, "3.5 hours")])
def test_duration_is_rounded(seconds, expected):
    assert estimate.format_duration(seconds) == expected
