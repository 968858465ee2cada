import json

from modelassay.guard import Caller, Guard


def test_metrics_count_rows_and_alerts(create_guard, try_admit):
    guard, caller = create_guard(budgets={"group": {"rows": 5}}), Caller("client", identity="company")
    assert [try_admit(guard, caller, row_count) for row_count in (4, 3)] == [None, "group"]
    assert [line for line in guard.metrics().splitlines() if not line.startswith("#")] == [
        "modelassay_guard_store_up 1",
        'modelassay_guard_rows_total{outcome="answered"} 4',
        'modelassay_guard_rows_total{outcome="group"} 3',
        'modelassay_guard_alarms_total{kind="group budget"} 1',
    ]


def test_unwritable_alert_log_changes_no_decision(tmp_path, try_admit, caplog):
    guard = Guard({"store": ":memory:", "alarm_log": tmp_path, "budgets": {"group": {"rows": 1}}})
    assert [try_admit(guard, Caller("client", identity="company")) for _ in range(2)] == [None, "group"]
    assert [json.loads(line)["alarm"] for line in caplog.messages] == ["group budget", "alarm log"]
