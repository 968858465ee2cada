"""Extraction of, and campaigns against, real endpoints on loopback."""

import json
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from fastapi import FastAPI, Request
from guard_servers import run_uvicorn
from mock_server import Response, serve_requests
from sklearn.linear_model import LogisticRegression
from support import build_pipeline, fit_on_table
from threat_support import run_extraction_audit

from modelassay import IncompleteError, InputError
from modelassay.guard import GuardMiddleware

pytestmark = pytest.mark.usefixtures("small_surrogates")

DISTRIBUTED_CAMPAIGN = "natural, many accounts and addresses"
CUSTOM_PROTOCOL = {"body": {"data": {"items": "{rows}"}}, "answers": "result.probabilities"}
LIMITS = {"max_rows": 20_000, "batch": 200}


@contextmanager
def serve_model(model, guard=None):
    """Yield the server's `url`, its `endpoint` config, and the `accounts` and `row_counts` that reached `model`."""
    application, server = FastAPI(), SimpleNamespace(accounts=[], row_counts=[])

    def predict_scores(request, rows):
        server.accounts.append(request.headers.get("x-api-key"))
        server.row_counts.append(len(rows))
        return model.predict_proba(pd.DataFrame(rows).fillna(np.nan).astype({"income": float}))

    @application.post("/predict")
    async def handle_custom_request(request: Request):
        scores = predict_scores(request, (await request.json())["data"]["items"])
        return {"result": {"probabilities": scores.tolist()}}

    @application.post("/invocations")
    async def handle_mlflow_request(request: Request):
        scores = predict_scores(request, (await request.json())["dataframe_records"])
        return {"predictions": model.classes_[scores.argmax(axis=1)].tolist()}

    @application.post("/v2/models/m/infer")
    async def handle_kserve_request(request: Request):
        columns = {tensor["name"]: tensor["data"] for tensor in (await request.json())["inputs"]}
        scores = predict_scores(request, pd.DataFrame(columns))
        output = {"name": "output-0", "shape": scores.shape, "datatype": "FP64", "data": scores.ravel().tolist()}
        return {"outputs": [output]}

    with run_uvicorn(GuardMiddleware(application, guard) if guard else application) as client:
        server.url = str(client.base_url)
        server.endpoint = {"url": f"{server.url}/predict", **CUSTOM_PROTOCOL, **LIMITS}
        yield server


@contextmanager
def serve_rate_limited_proxy():
    """Yield a mock proxy's `url` and the `requested_urls`. It answers one request itself, and rejects the rest."""
    proxy = SimpleNamespace(requested_urls=[])

    def handle_request(path, body):
        proxy.requested_urls.append(path)
        if len(proxy.requested_urls) > 1:
            return Response("Too many requests", status=429)
        return Response({"result": {"probabilities": [[0.5, 0.5]]}})

    with serve_requests(handle_request) as proxy.url:
        yield proxy


@pytest.fixture
def account_config(monkeypatch):
    for index in range(12):
        monkeypatch.setenv(f"ACCOUNT_{index}", f"sk-account-{index}")
    references = [f"${{ACCOUNT_{index}}}" for index in range(12)]
    return {"accounts": references[:8], "customer_accounts": references[8:]}


@pytest.mark.parametrize(
    ("path", "protocol", "min_mea"),
    [
        ("predict", CUSTOM_PROTOCOL, 0.95),
        pytest.param("v2/models/m/infer", {"protocol": "kserve"}, 0.95, marks=pytest.mark.slow),
        pytest.param("invocations", {"protocol": "mlflow"}, 0.2, marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_endpoint_without_local_model_is_extracted(linear_model, tables, path, protocol, min_mea):
    with serve_model(linear_model) as server:
        result = run_extraction_audit(None, tables, endpoint={"url": f"{server.url}/{path}", **protocol, **LIMITS})
    assert result.extraction.mea.value >= min_mea
    assert max(server.row_counts) == 200
    assert server.url not in result.to_json()


def test_max_rows_is_never_exceeded(linear_model, tables):
    with serve_model(linear_model) as server, pytest.raises(IncompleteError, match="max_rows"):
        run_extraction_audit(None, tables, endpoint={**server.endpoint, "max_rows": 900})
    assert 500 <= sum(server.row_counts) <= 900


def test_unexpected_response_raises_error_with_hint(linear_model, tables):
    with serve_model(linear_model) as server:
        with pytest.raises(InputError, match=r"keys are 'result'.*endpoint\.answers"):
            run_extraction_audit(None, tables, endpoint={**server.endpoint, "answers": None})
        with pytest.raises(IncompleteError, match="HTTP 404"):
            run_extraction_audit(None, tables, endpoint={**server.endpoint, "url": f"{server.url}/missing"})


def test_gateway_rejections_and_alert_log_are_recorded(linear_model, tables, account_config, tmp_path):
    log_path = tmp_path / "alarms.jsonl"
    guard = {"store": ":memory:", "alarm_log": log_path, "budgets": {"everyone": {"rows": 600}}}
    with serve_model(linear_model, guard) as server:
        endpoint = {**server.endpoint, **account_config, "batch": 20, "alarm_log": log_path}
        endpoint["campaigns"] = [DISTRIBUTED_CAMPAIGN, "synthetic, one account"]
        result = run_extraction_audit(
            linear_model,
            tables,
            endpoint=endpoint,
            extraction={"customer_rows": 100},
            controls={"aggregate_budget": "x"},
        )
    [campaign] = result.extraction.campaigns  # the second is skipped, because the first exhausts the aggregate budget
    assert (campaign.accounts, campaign.addresses, campaign.detected) == (6, 1, True)
    assert campaign.answered < campaign.queries_to_block == campaign.queries_to_alarm <= 320
    assert campaign.benign_refused.value > 0
    assert result.extraction.tested_controls == ["aggregate_budget"]
    assert set(server.accounts) <= {f"sk-account-{index}" for index in range(12)}
    assert "sk-account" not in result.to_json() + result.to_html()
    assert json.loads(log_path.read_text().splitlines()[0])["alarm"] == "newcomers budget"


@pytest.mark.slow
def test_per_account_limit_is_not_credited_as_aggregate_budget(linear_model, tables, account_config):
    with serve_model(linear_model, {"store": ":memory:", "budgets": {"account": {"rows": 6}}}) as server:
        endpoint = {**server.endpoint, "accounts": account_config["accounts"], "batch": 5}
        endpoint["campaigns"] = DISTRIBUTED_CAMPAIGN
        result = run_extraction_audit(linear_model, tables, endpoint=endpoint, controls={"aggregate_budget": "x"})
        assert (result.extraction.campaigns[0].shared_limit, result.extraction.tested_controls) == (False, [])
        assert result.mitigation_effectiveness.high <= 1
        with pytest.raises(InputError, match="rejects the account"):
            run_extraction_audit(linear_model, tables, endpoint=endpoint)


@pytest.mark.slow
def test_csv_files_and_data_frames_give_equal_results(linear_model, tables, tmp_path):
    paths = [tmp_path / f"{name}.csv" for name in ("members", "non_members", "population")]
    for path, table in zip(paths, tables, strict=True):
        table.to_csv(path, index=False)
    with serve_model(linear_model) as server:
        file_result = run_extraction_audit(None, paths, endpoint=server.endpoint)
        assert file_result.extraction == run_extraction_audit(None, tables, endpoint=server.endpoint).extraction


@pytest.mark.slow
def test_campaign_rotates_through_listed_proxies(linear_model, tables, account_config):
    with (
        serve_rate_limited_proxy() as first_proxy,
        serve_rate_limited_proxy() as second_proxy,
        serve_model(linear_model) as server,
    ):
        endpoint = {**server.endpoint, "accounts": account_config["accounts"], "campaigns": DISTRIBUTED_CAMPAIGN}
        endpoint["proxies"] = [first_proxy.url, second_proxy.url]
        result = run_extraction_audit(linear_model, tables, endpoint=endpoint)
    for proxy in (first_proxy, second_proxy):
        assert set(proxy.requested_urls) == {endpoint["url"]}
        assert len(proxy.requested_urls) > 4
    assert (result.extraction.campaigns[0].addresses, result.extraction.benign_refused.value) == (2, None)
    assert result.rubric.extraction.level == 0


@pytest.mark.slow
def test_endpoint_of_another_model_is_rejected(linear_model, tables, account_config):
    relabelled_members = tables[0].assign(outcome=tables[0]["sex"].map({"F": "yes", "M": "no"}))
    other_model = fit_on_table(build_pipeline(LogisticRegression()), relabelled_members)
    with serve_model(other_model) as server, pytest.raises(InputError, match="not this model's"):
        endpoint = {**server.endpoint, **account_config}
        run_extraction_audit(linear_model, tables, endpoint=endpoint, extraction={"customer_rows": 100})
