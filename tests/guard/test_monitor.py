"""The monitor detects simulated extraction campaigns, and does not block benign clients."""

from itertools import islice
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from support import read_public_table

from modelassay.guard import Caller, RefusedError
from modelassay.guard.calibration import calibrate_profile
from modelassay.guard.profile import SignalRates

NO_BUDGETS = {"account": [], "group": []}


@pytest.fixture(scope="module")
def adult():
    table = read_public_table("adult").drop(columns="income")
    return SimpleNamespace(profile=calibrate_profile(table[:8000]), table=table[8000:16_000].reset_index(drop=True))


def find_rejected_accounts(guard, requests):
    """Send each (caller, row) as one request."""
    rejected_accounts = set()
    for caller, row in requests:
        try:
            guard.admit([row], caller)
        except RefusedError:
            rejected_accounts.add(caller.account)
    return rejected_accounts


def generate_synthetic_rows(table, rng):
    return pd.DataFrame({name: rng.choice(cells.to_numpy(), 300) for name, cells in table.items()}).to_dict("records")


def generate_perturbed_rows(table, rng):
    rows = table.head(100).sample(300, replace=True, random_state=rng)
    perturbed_columns = {
        name: (rows[name] + 0.05 * table[name].std() * rng.normal(size=300)).clip(0).round()
        for name in table.select_dtypes("number")
    }
    return rows.assign(**perturbed_columns).to_dict("records")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("generate_rows", "account_count", "max_query_count"),
    [
        (generate_synthetic_rows, 1, 25),
        (generate_perturbed_rows, 1, 100),
        (generate_synthetic_rows, 50, 200),
        (generate_perturbed_rows, 50, 200),
    ],
)
def test_campaign_within_benign_traffic_is_detected(adult, create_guard, generate_rows, account_count, max_query_count):
    benign_rows, requests = enumerate(adult.table[100:].to_dict("records")), []
    for attack_index, attack_row in enumerate(generate_rows(adult.table, np.random.default_rng(0))[:max_query_count]):
        requests += [(Caller(f"client {index % 200}"), row) for index, row in islice(benign_rows, 9)]
        requests.append((Caller(f"attacker {attack_index % account_count}"), attack_row))
    guard = create_guard(adult.profile, budgets=NO_BUDGETS)
    assert all(account.startswith("attacker") for account in find_rejected_accounts(guard, requests))
    assert guard.alerts


def test_perturbations_from_many_accounts_raise_a_campaign_alert(create_guard, traffic):
    guard = create_guard(traffic.profile, budgets=NO_BUDGETS)
    requests = [(Caller(f"attacker {index % 50}"), row) for index, row in enumerate(traffic.attack_rows)]
    assert find_rejected_accounts(guard, requests)
    assert {"campaign", "linked account"} <= {alert["alarm"] for alert in guard.alerts}


@pytest.mark.slow
def test_benign_query_patterns_raise_no_alert(adult, create_guard):
    table, rng = adult.table, np.random.default_rng(0)
    rows = table.to_dict("records")
    rows_by_pattern = {
        "high volume": rows[:3000],
        "repeats": rows[:5] * 200,
        **{f"only {value}": subset.head(500).to_dict("records") for value, subset in table.groupby("occupation")},
        "what-if": [
            base_row | {field: rows[rng.integers(len(rows))][field]} if field else base_row
            for base_row in rows[:60]
            for field in [None, *np.repeat(rng.choice(table.columns, 3), 5)]
        ],
    }
    requests = [
        (Caller(pattern, "198.51.100.7"), row)
        for pattern, pattern_rows in rows_by_pattern.items()
        for row in pattern_rows
    ]
    guard = create_guard(adult.profile, budgets=NO_BUDGETS)
    assert find_rejected_accounts(guard, requests) == set()
    assert guard.alerts == []


def test_cusum_false_positive_rate_is_within_its_bound():
    rates, rng, query_count, max_rate = SignalRates(benign=0.05, attack=0.4), np.random.default_rng(0), 1000, 0.2
    threshold = np.log(query_count / max_rate)

    def has_false_positive():
        cusum = 0.0
        for is_flagged in (rng.random(query_count) < rates.benign).tolist():
            cusum = rates.update_cusum(cusum, is_flagged)
            if cusum >= threshold:
                return True
        return False

    assert 0 < np.mean([has_false_positive() for _ in range(400)]) <= max_rate
