"""Budgets survive restarts, kills and concurrent workers, and the stores contain no secrets."""

import json
import signal
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing, suppress

import pytest
import redis

from modelassay.guard import Caller, Guard, RefusedError

for_each_persistent_store = pytest.mark.parametrize("store_address", ["sqlite", "redis", "cluster"], indirect=True)

WORKER_SCRIPT = """
import json, sys
from modelassay.guard import Caller, Guard, RefusedError

def write_and_hang(transaction):
    transaction.put_value("everyone:", "uncommitted", None)
    print(flush=True)
    input()

guard, admitted_row_count = Guard(json.loads(sys.argv[1]), on_alarm=lambda *_: None), 0
print("ready", flush=True)
account, request_count = input().split()
for _ in range(int(request_count)):
    try:
        guard.admit([[0]] * 3, Caller(account, identity="company"))
        admitted_row_count += 3
    except RefusedError:
        pass
print(admitted_row_count, flush=True)
if input() == "hang":
    guard._store.run_transaction(write_and_hang)
"""


@pytest.fixture
def start_worker():
    """Start a process that sends the requests named on its stdin, and then exits or hangs within a transaction."""
    with ExitStack() as stack:

        def start_worker(settings):
            command = [sys.executable, "-c", WORKER_SCRIPT, json.dumps(settings)]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start_worker


def read_store(address):
    if "://" not in address:
        with closing(sqlite3.connect(address)) as connection:
            return dict(connection.execute("SELECT key, value FROM state"))
    client_type = redis.Redis if address.startswith("unix://") else redis.RedisCluster
    with client_type.from_url(address, decode_responses=True) as client:
        return {key: client.get(key) for key in client.scan_iter()}


@for_each_persistent_store
def test_restart_resets_no_budget(store_address, create_guard, try_admit):
    settings = {"store": store_address, "budgets": {"account": {"rows": 10}}}
    reasons = [try_admit(create_guard(**settings), "client", row_count) for row_count in (7, 4, 3, 1)]
    assert reasons == [None, "account", None, "account"]


@pytest.mark.slow
@for_each_persistent_store
def test_kill_within_a_transaction_resets_no_budget(store_address, start_worker, try_admit):
    settings = {"store": store_address, "budgets": {"account": {"rows": 10}}}
    worker = start_worker(settings)
    worker.stdin.write("client 3\nhang\n")
    assert [worker.stdout.readline() for _ in range(3)] == ["ready\n", "9\n", "\n"]
    worker.kill()
    assert worker.wait() == -signal.SIGKILL
    assert [try_admit(Guard(settings), "client") for _ in range(2)] == [None, "account"]


@pytest.mark.slow
@for_each_persistent_store
@pytest.mark.parametrize("scope", ["account", "group"])
def test_concurrent_processes_never_exceed_a_budget(store_address, scope, start_worker):
    workers = [start_worker({"store": store_address, "budgets": {scope: {"rows": 301}}}) for _ in range(3)]
    assert [worker.stdout.readline() for worker in workers] == ["ready\n"] * 3
    for index, worker in enumerate(workers):
        worker.stdin.write(f"account-{index if scope == 'group' else 0} 80\nexit\n")
    assert sum(int(worker.stdout.readline()) for worker in workers) == 300


@for_each_persistent_store
def test_no_api_key_address_or_query_is_stored(store_address, traffic, tmp_path):
    log_path = tmp_path / "alerts.jsonl"
    guard = Guard({"store": store_address, "alarm_log": log_path}, profile=traffic.profile)
    for row in traffic.attack_rows:
        with suppress(RefusedError):
            guard.admit([row], Caller("sk-live-KEY", "203.0.113.77", "card-FINGERPRINT"))
    store_content = json.dumps(read_store(store_address))
    assert guard.name_of("sk-live-KEY") in store_content
    assert json.loads(log_path.read_text())["account"] == guard.name_of("sk-live-KEY")
    file_content = "".join(path.read_text("latin-1") for path in [log_path, *tmp_path.glob("guard.sqlite*")])
    secrets = ["sk-live", "203.0.113", "FINGERPRINT", "lighthouse", "Atlantis", "1234.5"]
    assert [secret for secret in secrets if secret in store_content + file_content] == []


@for_each_persistent_store
def test_hash_key_from_the_environment_is_not_stored(store_address, monkeypatch, try_admit):
    monkeypatch.setenv("MODELASSAY_GUARD_KEY", "a configured secret")
    assert try_admit(Guard({"store": store_address}), "client") is None
    assert [key for key, value in read_store(store_address).items() if key.endswith("key") or "secret" in value] == []


def test_rejected_new_accounts_create_no_store_keys(tmp_path, create_guard, try_admit):
    address = str(tmp_path / "guard.sqlite")
    guard = create_guard(store=address, budgets={"everyone": {"rows": 4}})
    assert [try_admit(guard, account) for account in "abc"] == [None, None, "newcomers"]
    expected_keys = set(read_store(address))
    callers = [Caller(f"new {index}", identity=f"company {index}") for index in range(20)]
    assert {try_admit(guard, caller) for caller in callers} == {"newcomers"}
    assert set(read_store(address)) == expected_keys
