"""Backend selection, fallback to serial execution, and termination of worker processes."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import partial

import numpy as np
import psutil
import pytest
from joblib import Parallel, delayed

from modelassay import IncompleteError
from modelassay.training.cluster import connect_cluster
from modelassay.training.executor import Executor, limit_threads_and_warnings
from modelassay.training.resources import Resources

PARENT_SCRIPT = """
import os, time
from modelassay.training.executor import Executor

def sleep():
    os.write(1, f"{os.getpid()}\\n".encode())
    time.sleep(600)

list(Executor(jobs=2).iter_completed("Sleeping", [sleep] * 4, backend="processes"))
"""


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize(
    ("resources", "jobs", "task_count", "record_count", "column_count", "expected"),
    [
        pytest.param(Resources(is_thread_safe=True), 2, 16, 100, 10, "threads", id="thread-safe"),
        pytest.param(Resources(is_thread_safe=True), 2, 16, 10**6, 10, "threads", id="thread-safe and large"),
        pytest.param(Resources(), 2, 16, 500, 10, "serial", id="small"),
        pytest.param(Resources(), 2, 16, 3000, 10, "processes", id="many records"),
        pytest.param(Resources(), 2, 16, 500, 784, "processes", id="many columns"),
        pytest.param(Resources(), 2, 128, 500, 10, "processes", id="many tasks"),
        pytest.param(Resources(), 2, 16, 20, 100_000, "serial", id="small and sparse"),
        pytest.param(Resources(seconds_per_cell=1e-6), 2, 16, 3000, 10, "serial", id="fast trainer"),
        pytest.param(Resources(seconds_per_cell=1e-3), 2, 16, 100, 1, "processes", id="slow trainer"),
        pytest.param(Resources(), 1, 16, 10**6, 10, "serial", id="one job"),
        pytest.param(Resources(), 8, 1, 10**6, 10, "serial", id="one task"),
    ],
)
def test_selects_backend_from_resources_and_size(resources, jobs, task_count, record_count, column_count, expected):
    backend = Executor(jobs).select_backend(
        resources, task_count=task_count, record_count=record_count, column_count=column_count
    )
    assert backend == expected


def test_selects_the_cluster_for_fits_of_any_size():
    executor = Executor(cluster=object())
    assert executor.select_backend(Resources(), task_count=1, record_count=1, column_count=1) == "cluster"


def collect_fit_pids(executor, record_count):
    tasks = dict.fromkeys("abcd", lambda: np.array(os.getpid()))
    results = executor.run_cached_fits(
        "models", tasks, resources=Resources(), record_count=record_count, column_count=10
    )
    return {int(pid) for pid in results}


def test_runs_small_fits_in_this_process():
    assert collect_fit_pids(Executor(jobs=2), record_count=500) == {os.getpid()}


def test_runs_large_fits_in_worker_processes():
    assert os.getpid() not in collect_fit_pids(Executor(jobs=2), record_count=100_000)


def test_runs_fits_in_this_process_if_memory_allows_only_one():
    assert collect_fit_pids(Executor(jobs=2, max_concurrent_fits=1), record_count=100_000) == {os.getpid()}


def test_completes_tasks_that_kill_their_worker_in_this_process():
    parent_pid = os.getpid()

    def stop_worker_process():
        if os.getpid() != parent_pid:
            os._exit(1)
        return "completed"

    results = Executor(jobs=2).iter_completed("Exiting", [stop_worker_process] * 3, "processes")
    assert sorted(results) == [(index, "completed") for index in range(3)]


def test_completes_unpicklable_tasks_in_this_process():
    lock = threading.Lock()
    results = Executor(jobs=2).iter_completed("Locking", [lambda: (lock.locked(), os.getpid())] * 3, "processes")
    assert sorted(results) == [(index, (False, os.getpid())) for index in range(3)]


@pytest.mark.slow
@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_killed_parent_leaves_no_processes(signal_number):
    with subprocess.Popen([sys.executable, "-c", PARENT_SCRIPT], stdout=subprocess.PIPE) as parent:
        worker_pids = {int(parent.stdout.readline()) for _ in range(2)}
        children = psutil.Process(parent.pid).children(recursive=True)
        parent.send_signal(signal_number)
    deadline = time.monotonic() + 60
    while (running_children := list(filter(is_running, children))) and time.monotonic() < deadline:
        time.sleep(0.05)
    for process in running_children:
        process.kill()
    assert len(worker_pids & {child.pid for child in children}) == 2
    assert running_children == []


def test_model_with_n_jobs_starts_no_processes():
    with limit_threads_and_warnings():
        assert set(Parallel(n_jobs=2)(delayed(os.getpid)() for _ in range(4))) == {os.getpid()}


@pytest.mark.slow
def test_cluster_of_one_single_threaded_worker_runs_the_tasks():
    from distributed import LocalCluster, get_worker

    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options, silence_logs=50) as cluster, connect_cluster(cluster.scheduler_address) as client:
        executor = Executor(cluster=client)
        addresses = dict(executor.iter_completed("Locating", [lambda: get_worker().address] * 3, backend="cluster"))
        assert addresses == dict.fromkeys(range(3), *client.nthreads())
        with pytest.raises(IncompleteError, match=r"cluster could not run the tasks \(ValueError"):
            list(executor.iter_completed("Failing", [partial(int, "x")], backend="cluster"))
