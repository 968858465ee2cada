import asyncio
from types import SimpleNamespace

import httpx
import pytest
from guard_servers import run_redis_cluster, run_redis_server
from support import generate_people

from modelassay.guard import Caller, Guard, RefusedError
from modelassay.guard.calibration import calibrate_profile


@pytest.fixture(autouse=True)
def unset_hash_key(monkeypatch):
    monkeypatch.delenv("MODELASSAY_GUARD_KEY", raising=False)


@pytest.fixture
def clock():
    return SimpleNamespace(now=1_800_000_000.0)


@pytest.fixture
def create_guard(clock):
    """Create a guard that uses `clock`, has a memory store by default, and collects its alerts in `.alerts`."""

    def create_guard(profile=None, *, key=None, **settings):
        alerts = []
        guard = Guard(
            {"store": ":memory:", **settings},
            profile=profile,
            key=key,
            clock=lambda: clock.now,
            on_alarm=lambda alert, timestamp: alerts.append(alert),
        )
        guard.alerts = alerts
        return guard

    return create_guard


@pytest.fixture(scope="session")
def try_admit():
    """Request `row_count` rows, and return the rejection reason, or None if they are admitted."""

    def try_admit(guard, caller, row_count=1):
        try:
            guard.admit([[0]] * row_count, Caller(caller) if isinstance(caller, str) else caller)
        except RefusedError as error:
            return error.reason
        return None

    return try_admit


@pytest.fixture(scope="session")
def call_app():
    """Send one HTTP request to an ASGI application in this process, and return the response."""

    def call_app(app, *, method="POST", path="/predict", peer="203.0.113.9", **request_options):
        async def send_request():
            async with httpx.AsyncClient(transport=httpx.ASGITransport(app, client=(peer, 1))) as client:
                return await client.request(method, f"http://testserver{path}", **request_options)

        return asyncio.run(send_request())

    return call_app


@pytest.fixture(scope="session")
def traffic():
    """Benign queries, their profile, and small perturbations of one rare row, which the monitor must detect."""
    table = generate_people(2500, 5).drop(columns="outcome").dropna()
    table = table.assign(job=table["job"].astype(str)).sample(frac=1, random_state=0)
    benign_rows = table.to_dict("records")
    rare_row = benign_rows[0] | {"job": "lighthouse keeper", "region": "Atlantis"}
    attack_rows = [rare_row | {"income": 1234.5678 + step / 100, "score": 3 + step / 10_000} for step in range(200)]
    return SimpleNamespace(
        table=table, benign_rows=benign_rows, attack_rows=attack_rows, profile=calibrate_profile(table)
    )


@pytest.fixture
def redis_server():
    with run_redis_server() as server:
        yield server


@pytest.fixture(scope="session")
def shared_redis_cluster():
    with run_redis_cluster() as nodes:
        yield nodes


@pytest.fixture
def redis_cluster(shared_redis_cluster):
    """The nodes of an empty cluster."""
    for node in shared_redis_cluster:
        node.client.flushall()
    return shared_redis_cluster


@pytest.fixture
def store_address(request, tmp_path):
    """The address of an empty store, of the type that the test passes as an indirect parameter."""
    if request.param == "redis":
        return request.getfixturevalue("redis_server").url
    if request.param == "cluster":
        return request.getfixturevalue("redis_cluster")[0].url
    return {"memory": ":memory:", "sqlite": str(tmp_path / "guard.sqlite")}[request.param]
