"""A Redis server that stops, hangs, restarts empty, is down at startup or changes its topology."""

import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import redis
from guard_servers import wait_until

from modelassay.guard.stores import redis as redis_store

TEN_ROW_BUDGETS = {"account": {"rows": 10}}


def predict_constant(rows):
    return np.tile([0.3, 0.7], (len(rows), 1))


def test_stopped_redis_rejects_requests_unless_allowed(redis_server, create_guard, try_admit):
    default_guard = create_guard(store=redis_server.url)
    allowing_guard = create_guard(store=redis_server.url, if_store_fails="allow")
    assert try_admit(default_guard, "client") is None
    redis_server.process.kill()
    redis_server.process.wait()
    assert [try_admit(default_guard, "client") for _ in range(2)] == ["store", "store"]
    assert try_admit(allowing_guard, "client") is None
    assert [alert["alarm"] for alert in default_guard.alerts + allowing_guard.alerts] == ["store", "store"]
    assert "modelassay_guard_store_up 0" in default_guard.metrics()


@pytest.mark.slow
def test_paused_redis_rejects_requests_and_then_resumes_with_its_state(
    redis_server, create_guard, try_admit, monkeypatch
):
    monkeypatch.setitem(redis_store._CLIENT_OPTIONS, "socket_timeout", 0.6)
    guard = create_guard(store=redis_server.url, budgets=TEN_ROW_BUDGETS)
    assert try_admit(guard, "first", 10) is None
    redis_server.process.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor(8) as executor:
        assert set(executor.map(try_admit, [guard] * 200, ["second"] * 200)) == {"store"}
    redis_server.process.send_signal(signal.SIGCONT)
    wait_until(lambda: try_admit(guard, "first") == "account")


@pytest.mark.parametrize("is_new_worker_first", [True, False])
def test_workers_use_one_key_after_redis_restarts_empty(is_new_worker_first, redis_server, create_guard, try_admit):
    settings = {"store": redis_server.url, "budgets": TEN_ROW_BUDGETS, "hardening": {"noise": 1}}
    old_worker = create_guard(**settings)
    original_scores = old_worker.wrap(predict_constant)([[1]], "client")
    redis_server.stop()
    redis_server.start()
    new_worker = create_guard(**settings)
    workers = [new_worker, old_worker] if is_new_worker_first else [old_worker, new_worker]
    assert [try_admit(worker, "client", 6) for worker in workers] == [None, "account"]
    first_scores, second_scores = (worker.wrap(predict_constant)([[1]], "client") for worker in workers)
    assert (first_scores == second_scores).all()
    assert (first_scores == original_scores).all() != is_new_worker_first


def test_worker_started_during_an_outage_adds_noise_and_then_adopts_the_stored_key(redis_server, create_guard):
    settings = {"store": redis_server.url, "if_store_fails": "allow", "hardening": {"noise": 1}}
    redis_server.stop()
    predict = create_guard(**settings).wrap(predict_constant)
    provisional_scores = predict([[1]], "client")
    assert (provisional_scores == predict([[1]], "client")).all()
    assert (provisional_scores != [0.3, 0.7]).all()
    redis_server.start()
    shared_scores = create_guard(**settings).wrap(predict_constant)([[1]], "client")
    assert (predict([[1]], "client") == shared_scores).all()


def test_standalone_redis_keeps_its_key_names_and_needs_no_admin_commands(redis_server, create_guard, try_admit):
    redis_server.client.execute_command("ACL", "SETUSER", "default", "-info", "-cluster")
    guard = create_guard(store=redis_server.url)
    assert try_admit(guard, "client") is None
    expected = {"modelassay:key", "modelassay:everyone:", f"modelassay:account:{guard.name_of('client')}"}
    assert set(redis_server.client.keys()) == expected


def test_every_cluster_node_reaches_the_same_state(redis_cluster, create_guard, try_admit):
    guards = [create_guard(store=node.url, budgets=TEN_ROW_BUDGETS) for node in redis_cluster]
    assert [try_admit(guard, "client", 4) for guard in guards] == [None, None, "account"]


@pytest.mark.slow
def test_state_imported_into_a_cluster_keeps_its_effect(redis_server, redis_cluster, create_guard, try_admit):
    assert try_admit(create_guard(store=redis_server.url, budgets=TEN_ROW_BUDGETS), "client", 7) is None
    with redis.RedisCluster.from_url(redis_cluster[0].url) as cluster:
        for key in redis_server.client.scan_iter():
            cluster.set(key, redis_server.client.get(key))
    guard = create_guard(store=redis_cluster[0].url, budgets=TEN_ROW_BUDGETS)
    assert [try_admit(guard, "client", row_count) for row_count in (4, 3, 1)] == ["account", None, "account"]


@pytest.mark.slow
def test_state_follows_its_slot_to_another_cluster_node(redis_cluster, create_guard, try_admit):
    guard = create_guard(store=redis_cluster[0].url, budgets=TEN_ROW_BUDGETS)
    assert try_admit(guard, "client", 7) is None
    target, other, source = sorted(redis_cluster, key=lambda node: node.client.dbsize())
    slot = source.client.execute_command("CLUSTER", "KEYSLOT", "{modelassay}")
    source_id, target_id = (node.client.execute_command("CLUSTER", "MYID") for node in (source, target))
    target.client.execute_command("CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
    source.client.execute_command("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
    source.client.migrate("127.0.0.1", target.port, source.client.keys(), 0, 10_000)
    for node in (target, source, other):
        node.client.execute_command("CLUSTER", "SETSLOT", slot, "NODE", target_id)
    assert [try_admit(guard, "client", row_count) for row_count in (4, 3, 1)] == ["account", None, "account"]
