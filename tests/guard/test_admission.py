from contextlib import suppress

import pytest

from modelassay.guard import Caller, RefusedError
from modelassay.guard.config import SECONDS_PER_DAY


def test_retry_after_is_the_first_second_at_which_every_budget_has_capacity(create_guard, clock, try_admit):
    guard = create_guard(budgets={"account": [{"rows": 5, "seconds": 60}, {"rows": 8, "seconds": 3600}]})
    for min_seconds, max_seconds in ((60, 63), (3500, 3750)):
        assert try_admit(guard, "client", 4) is None
        with pytest.raises(RefusedError) as error_info:
            guard.admit([[0]] * 4, Caller("client"))
        assert error_info.value.status == 429
        assert min_seconds <= error_info.value.retry_after <= max_seconds
        clock.now += error_info.value.retry_after - 1
        assert try_admit(guard, "client", 4) == "account"
        clock.now += 1
    assert try_admit(guard, "client", 4) is None


def test_accounts_are_separate_and_rejected_rows_are_not_counted(create_guard, try_admit):
    guard = create_guard(budgets={"account": {"rows": 10}})
    reasons = [try_admit(guard, "first", row_count) for row_count in (11, 6, 6, 4, 1)]
    assert reasons == ["too many rows", None, "account", None, "account"]
    assert try_admit(guard, "second", 10) is None


def test_accounts_with_one_identity_use_one_group_budget(create_guard, try_admit):
    guard = create_guard(budgets={"account": {"rows": 10}, "group": {"rows": 25}})
    reasons = [try_admit(guard, Caller(f"account {index}", identity="card 1"), 10) for index in range(4)]
    assert reasons == [None, None, "group", "group"]
    assert try_admit(guard, Caller("other account", identity="card 2"), 10) is None
    assert [alert["alarm"] for alert in guard.alerts] == ["group budget"]


def test_new_accounts_cannot_exhaust_the_budget_of_established_accounts(create_guard, clock, try_admit):
    guard = create_guard(budgets={"everyone": {"rows": 100}})
    assert try_admit(guard, "dormant") is None
    for _ in range(3):
        assert try_admit(guard, "active") is None
        clock.now += 3 * SECONDS_PER_DAY
    assert [try_admit(guard, f"new {index}", 10) for index in range(50)] == [None] * 5 + ["newcomers"] * 45
    assert try_admit(guard, "dormant") == "newcomers"
    assert try_admit(guard, "active", 25) is None
    assert try_admit(guard, Caller("trusted 1", established=True), 25) is None
    assert try_admit(guard, Caller("trusted 2", established=True)) == "everyone"
    assert [alert["alarm"] for alert in guard.alerts] == ["newcomers budget", "everyone budget"]


def test_one_established_account_cannot_exhaust_the_global_budget(create_guard, try_admit):
    guard = create_guard(budgets={"everyone": {"rows": 100}})
    assert [try_admit(guard, Caller("first", established=True), 5) for _ in range(20)].count(None) == 5
    assert try_admit(guard, Caller("second", established=True), 25) is None


def test_budgets_with_the_same_window_count_a_row_once(create_guard, try_admit):
    guard = create_guard(budgets={"account": {"rows": 10}, "everyone": {"rows": 1000}})
    assert [try_admit(guard, "client") for _ in range(11)] == [None] * 10 + ["account"]


def test_benign_accounts_at_an_attackers_address_are_served(create_guard, traffic):
    guard, shared_address = create_guard(traffic.profile, budgets={"group": {"rows": 50}}), "198.51.100.7"
    for row in traffic.attack_rows:
        with suppress(RefusedError):
            guard.admit([row], Caller("attacker", shared_address))
    with pytest.raises(RefusedError) as error_info:
        guard.admit(traffic.benign_rows[:1], Caller("attacker", shared_address))
    assert error_info.value.reason == "monitor"
    for index, row in enumerate(traffic.benign_rows[:400]):
        guard.admit([row], Caller(f"client {index % 40}", shared_address))
    assert [alert["account"] for alert in guard.alerts] == [guard.name_of("attacker")]


def test_suspicious_accounts_on_one_network_use_one_group_budget(create_guard, traffic):
    guard, reasons = create_guard(traffic.profile, budgets={"group": {"rows": 1}}), set()
    for index in range(2):
        for row in traffic.attack_rows[:6]:
            try:
                guard.admit([row | {"age": 20 + 50 * index}], Caller(str(index), f"203.0.113.{index}"))
            except RefusedError as error:
                reasons.add(error.reason)
    assert reasons == {"group"}
    assert guard.alerts[0]["groups"][0].startswith("network-")
