import asyncio
import json
import threading

import pytest
from fastapi import Response

from modelassay.guard import Caller, GuardMiddleware

SHARED_BUDGETS = {"account": {"rows": 2}, "everyone": {"rows": 8}}


def test_rows_are_counted_and_rejection_has_retry_after(create_guard, create_client, clock, exact_scores):
    send_request = create_client(create_guard(budgets={"account": {"rows": 5, "seconds": 60}}))
    assert send_request(3).json()["probabilities"] == [exact_scores] * 3
    response = send_request(3)
    assert (response.status_code, list(response.json())) == (429, ["error"])
    assert send_request(6).status_code == 413
    assert send_request(3, "other").status_code == 200
    clock.now += int(response.headers["retry-after"])
    assert send_request(5).status_code == 200


def test_store_failure_gives_503_except_on_open_paths(create_guard, create_client, tmp_path):
    send_request = create_client(create_guard(store=str(tmp_path)))
    assert (send_request().status_code, send_request().headers["retry-after"]) == (503, "5")
    assert send_request(method="GET", path="/health").status_code == 200


@pytest.mark.parametrize(
    ("body", "status"),
    [(b"a,b", 400), (b"\x1f\x8b", 400), (b"[" * 9000, 400), (b'[{"shape":1,"data":1}]', 400), (b" " * 10_001, 413)],
    ids=["csv", "compressed", "deeply nested", "invalid tensor", "oversized"],
)
def test_body_whose_rows_cannot_be_counted_is_rejected(body, status, create_guard, create_client):
    assert create_client(create_guard(web={"largest_body": 10_000}))(content=body).status_code == status


@pytest.mark.parametrize(("method", "body"), [("GET", b""), ("GET", b"[]"), ("POST", b"[]"), ("POST", b"")])
def test_rows_in_the_query_string_are_counted(method, body, create_guard, create_client):
    send_request = create_client(create_guard(budgets={"account": {"rows": 3}}))
    statuses = [send_request(method=method, path="/predict?x=1&x=2", content=body).status_code for _ in range(2)]
    assert statuses == [200, 429]


def test_preflight_is_not_counted_and_loses_its_rows(create_guard, create_client):
    send_request = create_client(create_guard(budgets={"account": {"rows": 1}}))
    assert send_request(50, method="OPTIONS", path="/predict?x=1").json() == {"probabilities": [], "query": ""}
    assert send_request().status_code == 200


def test_websocket_is_closed(create_guard):
    message_types = []

    async def send_message(message):
        message_types.append(message["type"])

    asyncio.run(GuardMiddleware(None, create_guard())({"type": "websocket", "path": "/predict"}, None, send_message))
    assert message_types == ["websocket.close"]


def test_identify_and_rows_functions_replace_the_defaults(create_guard, create_client):
    guard = create_guard(budgets={"account": {"rows": 3}})
    send_request = create_client(guard, identify=lambda scope: Caller("all"), rows=lambda body: body.decode().split())
    statuses = [send_request(account=account, content=b"1,2\n3,4").status_code for account in ("first", "second")]
    assert statuses == [200, 429]


def test_metrics_are_served_only_at_a_configured_path(create_guard, create_client):
    assert create_client(create_guard())(method="GET", path="/metrics").status_code == 404
    send_request = create_client(create_guard(web={"metrics_path": "/metrics"}))
    send_request(4)
    assert 'modelassay_guard_rows_total{outcome="answered"} 4' in send_request(method="GET", path="/metrics").text


def test_unauthorized_and_unrouted_requests_are_fully_refunded(create_guard, create_client):
    send_request = create_client(create_guard(budgets={"everyone": {"rows": 8}}))
    assert {send_request(2, f"invalid{index}").status_code for index in range(10)} == {401}
    assert [send_request(2, path=path).status_code for path in ("/other", "/predict/", "/predict")] == [404, 307, 200]


@pytest.mark.parametrize("status", [400, 415, 422, 429, 500, 503])
def test_error_response_is_refunded_to_shared_budgets_only(status, create_guard, create_client):
    guard = create_guard(budgets=SHARED_BUDGETS)
    send_failing_request = create_client(guard, Response(status_code=status))
    assert {send_failing_request(2, f"account{index}").status_code for index in range(10)} == {status}
    assert [create_client(guard)(2, account).status_code for account in ("account0", "new")] == [429, 200]


def test_application_exception_is_refunded_to_shared_budgets_only(create_guard, create_client):
    send_request = create_client(create_guard(budgets=SHARED_BUDGETS))
    for index in range(10):
        with pytest.raises(KeyError):
            send_request(account=f"account{index}", json={"not instances": [[1], [2]]})
    assert [send_request(2, account).status_code for account in ("account0", "new")] == [429, 200]


def test_hardening_failure_is_refunded_to_shared_budgets(create_guard, create_client):
    guard = create_guard(budgets={"everyone": {"rows": 8}}, hardening={"decimals": 1})
    send_failing_request = create_client(guard, {"scores": 1})
    assert {send_failing_request(2, f"account{index}").status_code for index in range(10)} == {500}
    assert create_client(guard)(2, "new").status_code == 200


def test_rows_that_do_not_match_the_profile_get_422_and_are_not_counted(create_guard, create_client, traffic, caplog):
    guard = create_guard(traffic.profile)
    send_request = create_client(guard)
    response = send_request(json={"instances": [["2024-01-01", *traffic.benign_rows[0].values()]]})
    assert response.status_code == 422
    assert "8 values, not 7" in response.json()["error"]
    assert json.loads(caplog.messages[0])["alarm"] == "profile columns"
    assert 'outcome="answered"' not in guard.metrics()
    assert guard.alerts == []
    assert send_request(method="GET", path="/favicon.ico", content=b"").status_code == 404


def test_body_is_parsed_outside_the_event_loop_thread(create_guard, create_client):
    threads = []
    create_client(create_guard(), rows=lambda body: threads.append(threading.current_thread()) or [[1]])()
    assert threads[0] is not threading.current_thread()
