"""The middleware under uvicorn: behind a root path, on a Unix socket and around compression."""

import json

import pytest
from fastapi import FastAPI
from fastapi.middleware.gzip import GZipMiddleware
from guard_servers import run_uvicorn

from modelassay.guard import GuardMiddleware

ONE_ROW_BUDGETS = {"account": {"rows": 1}, "group": {"rows": 1}}


def build_application():
    application = FastAPI()
    application.get("/health")(lambda: "ok")

    @application.post("/predict")
    def predict_probabilities(body: dict):
        return {"probabilities": [[0.123, 0.877]] * len(body["instances"])}

    return application


def post_rows(client, headers=None, row_count=1):
    return client.post("/predict", json={"instances": [[1, 2]] * row_count}, headers=headers)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("root_path", "open_path"), [("/api", "/health"), ("/api", "/api/health"), ("/", "/health"), ("/a/b/", "/health")]
)
def test_open_and_metrics_paths_work_behind_a_root_path(root_path, open_path, create_guard):
    guard = create_guard(budgets=ONE_ROW_BUDGETS, web={"open_paths": [open_path], "metrics_path": "/metrics"})
    with run_uvicorn(GuardMiddleware(build_application(), guard), root_path=root_path) as client:
        assert [client.get("/health").status_code for _ in range(3)] == [200] * 3
        assert [post_rows(client).status_code for _ in range(2)] == [200, 429]
        assert 'outcome="answered"} 1' in client.get("/metrics").text


def test_open_path_works_in_a_mounted_application(create_guard):
    application = FastAPI()
    application.mount("/v1", GuardMiddleware(build_application(), create_guard(budgets=ONE_ROW_BUDGETS)))
    with run_uvicorn(application) as client:
        assert [client.get("/v1/health").status_code for _ in range(3)] == [200] * 3


@pytest.mark.parametrize(
    ("trusted_proxy", "identity_statuses", "address_statuses", "expected_alerts"),
    [("127.0.0.1", [200, 429], [200, 200], []), ("10.0.0.0/8", [200, 200], [200, 429], ["untrusted proxy"])],
)
def test_unix_socket_peer_is_trusted_as_loopback(
    trusted_proxy, identity_statuses, address_statuses, expected_alerts, create_guard, tmp_path, monkeypatch, caplog
):
    monkeypatch.chdir(tmp_path)  # an absolute path can exceed the length limit of AF_UNIX
    guard = create_guard(
        budgets=ONE_ROW_BUDGETS, web={"trusted_proxies": [trusted_proxy], "identity_header": "x-company"}
    )
    with run_uvicorn(GuardMiddleware(build_application(), guard), uds="guard.sock") as client:
        identity_responses = [post_rows(client, {"x-api-key": key, "x-company": "17"}) for key in "ab"]
        address_responses = [post_rows(client, {"x-forwarded-for": f"192.0.2.{index}"}) for index in (1, 2)]
    assert [response.status_code for response in identity_responses] == identity_statuses
    assert [response.status_code for response in address_responses] == address_statuses
    records = [record for record in caplog.records if record.name == "modelassay.guard"]
    assert [json.loads(record.message)["alarm"] for record in records] == expected_alerts


@pytest.mark.slow
@pytest.mark.parametrize("is_compressed_inside", [True, False])
def test_response_is_hardened_and_compressed_in_either_order(is_compressed_inside, create_guard):
    guard = create_guard(hardening={"decimals": 1})
    if is_compressed_inside:
        application = GuardMiddleware(GZipMiddleware(build_application()), guard)
    else:
        application = GZipMiddleware(GuardMiddleware(build_application(), guard))
    with run_uvicorn(application) as client:
        compressed, plain = (post_rows(client, {"accept-encoding": name}, 100) for name in ("br, gzip", "identity"))
    assert compressed.json() == plain.json() == {"probabilities": [[0.1, 0.9]] * 100}
    assert (compressed.headers["content-encoding"], plain.headers.get("content-encoding")) == ("gzip", None)
