"""The `modelassay guard` commands."""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import httpx
import pytest
from guard_servers import wait_until

from modelassay.guard import Caller, Guard, RefusedError

SERVER_SETTINGS = """
[budgets]
account = { rows = 12 }
[hardening]
noise = 0.2
decimals = 3
[web]
metrics_path = "/metrics"
"""


@contextmanager
def run_serve_command():
    """Yield a client for `guard serve` in a subprocess, which is then stopped with SIGKILL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    arguments = f"guard serve model.skops --settings guard.toml --port {port}".split()
    with (
        subprocess.Popen([sys.executable, "-c", "from modelassay.cli import main; main()", *arguments]) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
    ):

        def is_ready():
            assert process.poll() is None, "guard serve exited"
            with suppress(httpx.ConnectError):
                return client.get("/health").is_success
            return False

        try:
            wait_until(is_ready, timeout=120)
            yield client
        finally:
            process.kill()


@pytest.mark.slow
def test_serve_keeps_its_budgets_and_noise_across_a_kill(directory, leaky):
    (directory / "guard.toml").write_text(SERVER_SETTINGS)
    features = leaky.non_members.drop(columns="outcome")[:5]
    records, split_table = (json.loads(features.to_json(orient=orient)) for orient in ("records", "split"))
    with run_serve_command() as client:
        body = client.post("/predict", json={"instances": records}).json()
        assert client.post("/predict", json={"age": 3}, headers={"x-api-key": "other"}).status_code == 422
    assert body["predictions"] == leaky.model.predict(features).tolist()
    assert body["predictions"] == [body["classes"][row.index(max(row))] for row in body["probabilities"]]
    assert body["probabilities"] != leaky.model.predict_proba(features).round(3).tolist()
    assert all(round(score, 3) == score for row in body["probabilities"] for score in row)
    with run_serve_command() as client:
        assert client.post("/predict", json={"dataframe_split": split_table}).json() == body
        response = client.post("/predict", json=records, headers={"x-forwarded-for": "192.0.2.1"})
        assert response.status_code == 429
        assert int(response.headers["retry-after"]) > 80_000
        assert 'modelassay_guard_rows_total{outcome="account"} 5' in client.get("/metrics").text


@pytest.mark.parametrize(
    ("settings", "expected_message"), [('store = ":memory:"', "--port"), ('store = "train.csv"', "guard's store")]
)
def test_serve_reports_a_port_in_use_and_an_invalid_store(settings, expected_message, directory, cli):
    (directory / "guard.toml").write_text(settings)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = cli("guard serve model.skops --settings guard.toml --port", listener.getsockname()[1])
    assert result.status == 2
    assert expected_message in result.err


def test_calibrated_profile_blocks_an_attacker_until_unblock(tmp_path, monkeypatch, cli, traffic):
    monkeypatch.chdir(tmp_path)
    senders = [f"customer {index % 9}" for index in range(len(traffic.table))]
    traffic.table.assign(note="x", sender=senders).to_csv("traffic.csv")
    assert cli("guard calibrate traffic.csv --ignore note --account sender --out profile.json").status == 0
    assert "customer" not in (tmp_path / "profile.json").read_text()

    (tmp_path / "guard.toml").write_text('profile = "profile.json"\nalarm_log = "alerts.jsonl"')
    guard = Guard("guard.toml")
    assert guard.profile.feature_names == list(traffic.table)
    guard.admit(traffic.benign_rows[:200], Caller("customer"))
    for rows in (traffic.attack_rows, traffic.benign_rows[:1]):
        with pytest.raises(RefusedError):
            guard.admit(rows, Caller("attacker"))

    account_id = json.loads((tmp_path / "alerts.jsonl").read_text())["account"]
    assert cli("guard unblock --settings guard.toml", account_id).status == 0
    guard.admit(traffic.benign_rows[:1], Caller("attacker"))
    result = cli("guard unblock --settings guard.toml", account_id)
    assert result.status == 2
    assert "No blocked account" in result.err


def test_calibrate_reports_too_few_rows(directory, cli):
    result = cli("guard calibrate train.csv --ignore outcome")
    assert result.status == 2
    assert "2,000" in result.err
    assert not (directory / "guard-profile.json").exists()
