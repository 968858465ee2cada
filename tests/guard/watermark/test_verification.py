import numpy as np
import pytest
from scipy.stats import binom
from sklearn.tree import DecisionTreeClassifier

from modelassay.guard import Caller
from modelassay.guard.watermark.verification import compute_poisson_binomial_tail


def fit_tree(features, labels):
    return DecisionTreeClassifier(random_state=0).fit(features, labels)


def test_surrogate_is_attributed_to_its_account_among_benign_clients(create_guard, target, query_labels):
    guard = create_guard()
    for index, batch in enumerate(np.split(target.training_features, 10)):
        query_labels(guard, batch, Caller(f"client {index}"))
    result = guard.trace(fit_tree(target.queries, query_labels(guard, target.queries)).predict)
    assert (result.account, result.group, result.accounts_tested) == (guard.name_of("attacker"), None, 11)
    assert result.p_value < 1e-9
    assert "distilling a surrogate again mostly removes" in str(result)


@pytest.mark.parametrize("identity", [None, "card 1"])
def test_surrogate_from_fifty_accounts_is_detected(identity, create_guard, target, query_labels):
    guard = create_guard()
    labels = [
        query_labels(guard, batch, Caller(f"attacker {index}", identity=identity))
        for index, batch in enumerate(np.split(target.queries, 50))
    ]
    result = guard.trace(fit_tree(target.queries, np.concatenate(labels)).predict)
    assert (result.recognised, result.account) == (True, None)
    assert (result.group is None) == (identity is None)


@pytest.mark.slow
def test_p_value_bounds_the_false_positive_rate_of_an_independent_model(create_guard, target, query_labels):
    independent_model, p_values = fit_tree(target.training_features, target.training_labels), []
    for index in range(60):
        guard = create_guard(key=str(index))
        query_labels(guard, target.queries[:600])
        p_values.append(guard.trace(independent_model.predict).p_value)
    assert np.mean(np.array(p_values) < 0.1) <= 0.1
    assert min(p_values) > 0.001


def test_poisson_binomial_tail_is_exact():
    assert compute_poisson_binomial_tail(30, [0.1] * 40) == pytest.approx(binom.sf(29, 40, 0.1), rel=1e-9, abs=0)
    assert compute_poisson_binomial_tail(1, [0.5, 0.2]) == pytest.approx(0.6)
