"""The guard's overhead: throughput under uvicorn on loopback, and resource growth over a million queries."""

import http.client
import json
import multiprocessing
import resource
import socket
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import uvicorn
from fastapi import FastAPI
from workloads import WORKLOADS, create_argument_parser

from modelassay.guard import Caller, Guard, GuardMiddleware, RefusedError
from modelassay.guard.calibration import calibrate_profile

WORKLOAD_NAMES = ("Adult, forest", "Adult, logistic regression")
ARMS = ("unguarded", "guarded", "budgets only")
REQUESTS_PER_ROUND = {1: 40, 10: 40, 100: 20}
"""By the number of rows in a request."""
CLIENT_COUNT = 2
ACCOUNT_COUNT = 200
CHECKPOINT_QUERY_COUNTS = (10_000, 100_000, 300_000, 1_000_000)
BATCH_SIZE = 100
TIMED_QUERY_COUNT = 10_000
UNREACHABLE_BUDGET = {"rows": 10**9}

PROCESS_CONTEXT = multiprocessing.get_context("spawn")


class Request(NamedTuple):
    """One HTTP request."""

    method: str
    path: str
    account: str = ""
    body: bytes | None = None


class Timing(NamedTuple):
    """Elapsed time, and the server's CPU time."""

    wall_seconds: float
    cpu_seconds: float


def create_guard(directory, profile):
    """Return a guard with an SQLite store that counts every type of budget, but exhausts none."""
    directory.mkdir(exist_ok=True)
    budgets = dict.fromkeys(("account", "group", "everyone"), UNREACHABLE_BUDGET)
    settings = {"store": str(directory / "guard.sqlite"), "budgets": budgets, "web": {"open_paths": ["/cpu"]}}
    return Guard(settings, profile=profile, on_alarm=lambda alert, timestamp: None)


def run_server(listener, *, model, arm, profile, directory):
    """Serve `model` at /predict, and this process's CPU time at /cpu."""
    app = FastAPI()

    @app.post("/predict")
    def predict_probabilities(body: dict):
        return {"probabilities": model.predict_proba(pd.DataFrame(body["instances"])).tolist()}

    app.get("/cpu")(lambda: time.process_time())
    if arm != "unguarded":
        app.add_middleware(GuardMiddleware, guard=create_guard(directory / arm, profile if arm == "guarded" else None))
    uvicorn.Server(uvicorn.Config(app, log_level="error", proxy_headers=False)).run([listener])


def send_requests(port, requests):
    """Send `requests` on one connection, and return the response bodies."""
    connection, bodies = http.client.HTTPConnection("127.0.0.1", port, timeout=60), []
    for request in requests:
        headers = {"x-api-key": request.account, "content-type": "application/json"}
        connection.request(request.method, request.path, request.body, headers)
        response = connection.getresponse()
        bodies.append(response.read())
        if response.status != 200:  # a rejection is fast, so it would understate the overhead
            raise RuntimeError(f"status {response.status}: {bodies[-1]}")
    connection.close()
    return bodies


def measure_requests(port, requests):
    """Send `requests` from CLIENT_COUNT threads, and return their Timing."""

    def read_cpu_seconds():
        return float(send_requests(port, [Request("GET", "/cpu")])[0])

    start_cpu_seconds, start_time = read_cpu_seconds(), time.perf_counter()
    with ThreadPoolExecutor(CLIENT_COUNT) as executor:
        list(executor.map(lambda index: send_requests(port, requests[index::CLIENT_COUNT]), range(CLIENT_COUNT)))
    return Timing(time.perf_counter() - start_time, read_cpu_seconds() - start_cpu_seconds)


def measure_throughput(name, model, *, profile, rows, round_count, directory):
    """Print one table row per request size. The arms run in rotating order within each round."""
    rng, ports, servers = np.random.default_rng(0), {}, []
    for arm in ARMS:
        listener = socket.socket(proto=socket.IPPROTO_TCP)  # asyncio sets TCP_NODELAY only if the protocol is explicit
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        ports[arm] = listener.getsockname()[1]
        options = {"model": model, "arm": arm, "profile": profile, "directory": directory}
        servers.append(PROCESS_CONTEXT.Process(target=run_server, args=(listener,), kwargs=options, daemon=True))
        servers[-1].start()

    def build_request(row_count):
        body = json.dumps({"instances": [rows[index] for index in rng.integers(len(rows), size=row_count)]}).encode()
        return Request("POST", "/predict", f"account {rng.integers(ACCOUNT_COUNT)}", body)

    for row_count, request_count in REQUESTS_PER_ROUND.items():
        timings = {arm: [] for arm in ARMS}
        for round_index in range(round_count + 1):
            requests = [build_request(row_count) for _ in range(request_count)]
            for arm in np.roll(ARMS, round_index):
                timings[arm].append(measure_requests(ports[arm], requests))
        # Seconds per request, without the warm-up round.
        unguarded, guarded, budgets_only = (pd.DataFrame(timings[arm][1:]) / request_count for arm in ARMS)
        lower_quartile, _, upper_quartile = statistics.quantiles(unguarded.wall_seconds / guarded.wall_seconds)
        baseline_seconds, guarded_seconds = unguarded.wall_seconds.mean(), guarded.wall_seconds.mean()
        print(
            f"| {name} | {row_count} | {1 / baseline_seconds:.0f} | {1 / guarded_seconds:.0f} "
            f"| {baseline_seconds / guarded_seconds:.0%} ({lower_quartile:.0%} to {upper_quartile:.0%}) "
            f"| {1000 * unguarded.cpu_seconds.mean():.1f} | {1000 * guarded.cpu_seconds.mean():.1f} "
            f"| {baseline_seconds / budgets_only.wall_seconds.mean():.0%} |",
            flush=True,
        )
    for server in servers:
        server.terminate()
        server.join()


def get_resident_megabytes():
    """Return the current resident set size on Linux, and the peak elsewhere."""
    if sys.platform == "linux":
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def measure_growth(profile, rows, directory):
    """Print the cost at each checkpoint. Rows repeat outside each account's history, so the monitor counts all."""
    guard, rng, rejected_count = create_guard(directory, profile), np.random.default_rng(0), 0
    row_indices = np.resize(rng.permutation(len(rows)), CHECKPOINT_QUERY_COUNTS[-1])
    start_time = time.process_time()
    for query_count in range(BATCH_SIZE, len(row_indices) + 1, BATCH_SIZE):
        batch = [rows[index] for index in row_indices[query_count - BATCH_SIZE : query_count]]
        try:
            guard.admit(batch, Caller(f"account {query_count // BATCH_SIZE % 100}"))
        except RefusedError:
            rejected_count += BATCH_SIZE
        if query_count in CHECKPOINT_QUERY_COUNTS:
            microseconds_per_query = 1e6 * (time.process_time() - start_time) / TIMED_QUERY_COUNT
            store_megabytes = sum(file.stat().st_size for file in directory.iterdir()) / 1e6
            print(
                f"| {query_count:,} | {microseconds_per_query:.0f} | {get_resident_megabytes():.0f} "
                f"| {store_megabytes:.1f} | {rejected_count:,} |",
                flush=True,
            )
        if query_count % TIMED_QUERY_COUNT == 0:
            start_time = time.process_time()


def main():
    """Print the throughput table and the growth table."""
    parser = create_argument_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--only", choices=("throughput", "growth"))
    options = parser.parse_args()
    workloads = {name: WORKLOADS[name].fit_model(options.data) for name in WORKLOAD_NAMES}
    _, members, non_members, population = workloads[WORKLOAD_NAMES[0]]
    profile = calibrate_profile(members.drop(columns="income"))
    rows = json.loads(pd.concat([non_members, population]).drop(columns="income").to_json(orient="records"))
    if options.only != "growth":
        print("| Model | Rows | Requests/s | Guarded | Ratio (quartiles) | CPU ms | Guarded | Ratio, budgets only |")
        for name, (model, *_) in workloads.items():
            with tempfile.TemporaryDirectory() as directory:
                measure_throughput(
                    name, model, profile=profile, rows=rows, round_count=options.rounds, directory=Path(directory)
                )
    if options.only != "throughput":
        print("| Queries | CPU µs per query | Process MB | Store MB | Rows rejected |", flush=True)
        with tempfile.TemporaryDirectory() as directory:
            process = PROCESS_CONTEXT.Process(target=measure_growth, args=(profile, rows, Path(directory)))
            process.start()
            process.join()


if __name__ == "__main__":
    main()
