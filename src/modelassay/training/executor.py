"""Parallel execution of independent tasks, with results that do not depend on the number of jobs."""

import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pickle import PicklingError
from typing import Any, Literal

from joblib import Parallel, delayed, parallel_config
from threadpoolctl import ThreadpoolController

from modelassay.core.arrays import Floats
from modelassay.core.progress import Progress, suppress_progress
from modelassay.training.cache import Cache
from modelassay.training.cluster import run_on_cluster
from modelassay.training.parent_watch import get_parent_pipe, start_parent_watcher
from modelassay.training.resources import Resources

type Backend = Literal["serial", "threads", "processes", "cluster"]

_PROCESS_STARTUP_SECONDS = 2.5
"""The time that new worker processes need to import their libraries."""


@dataclass(frozen=True)
class Executor:
    """Runs tasks serially, in threads, in worker processes or on a Dask cluster, and reports their progress."""

    jobs: int = 1
    """The maximum number of tasks that run concurrently on this machine."""
    cache: Cache = Cache()  # noqa: RUF009 - frozen, so safe to share
    progress: Progress = suppress_progress
    cluster: Any = None
    """A Dask client. If set, all fits run on its workers."""
    max_concurrent_fits: int | None = None
    """The maximum number of concurrent fits, if memory allows fewer than `jobs`."""

    def run_tasks[T](self, description: str, tasks: Sequence[Callable[[], T]]) -> list[T]:
        """Run thread-safe `tasks` in this process, and return their results in the same order."""
        results = dict(self.iter_completed(description, tasks, backend="threads"))
        return [results[index] for index in range(len(tasks))]

    def run_cached_fits(
        self,
        plural_name: str,
        tasks: Mapping[str, Callable[[], Floats]],
        *,
        resources: Resources,
        record_count: int,
        column_count: int,
    ) -> list[Floats]:
        """Run the training tasks whose results are not cached, and cache each result as soon as it completes.

        Args:
            plural_name: What the tasks train, for the progress description, such as "reference models".
            tasks: The tasks by cache key.
            resources: The declaration of the trainer that the tasks use.
            record_count: The number of records that one task trains on.
            column_count: The number of feature columns.

        Returns:
            The result of every task, in the order of `tasks`.
        """
        results = {key: values for key in tasks if (values := self.cache.get(key)) is not None}
        missing_keys = [key for key in tasks if key not in results]
        description = f"Training {len(missing_keys)} {plural_name}"
        if results:
            description += f" ({len(results)} more are cached)"
        executor = self
        if self.max_concurrent_fits and self.max_concurrent_fits < self.jobs and not self.cluster:
            executor = replace(self, jobs=self.max_concurrent_fits)
            description += f", {self.max_concurrent_fits} at a time to save memory (--jobs sets that)"
        backend = executor.select_backend(
            resources, task_count=len(missing_keys), record_count=record_count, column_count=column_count
        )
        for index, values in executor.iter_completed(description, [tasks[key] for key in missing_keys], backend):
            results[missing_keys[index]] = values
            self.cache.put(missing_keys[index], values)
        return [results[key] for key in tasks]

    def select_backend(self, resources: Resources, *, task_count: int, record_count: int, column_count: int) -> Backend:
        """Return the backend for `task_count` fits on `record_count` records of `column_count` columns each.

        Fits that are not thread-safe use processes only if the estimated time saved exceeds their startup time.
        """
        if self.cluster:
            return "cluster"
        worker_count = min(self.jobs, task_count)
        if worker_count <= 1:
            return "serial"
        if resources.is_thread_safe:
            return "threads"
        serial_seconds = task_count * resources.estimate_fit_seconds(record_count, column_count)
        saved_seconds = serial_seconds - serial_seconds / worker_count
        return "processes" if saved_seconds > _PROCESS_STARTUP_SECONDS else "serial"

    def iter_completed[T](
        self, description: str, tasks: Sequence[Callable[[], T]], backend: Backend
    ) -> Iterator[tuple[int, T]]:
        """Run `tasks` on `backend`, and yield the index and result of each in order of completion."""
        if not tasks:
            return
        with self.progress(description, len(tasks)) as advance, limit_threads_and_warnings():
            match backend:
                case "serial":
                    results: Iterator[tuple[int, T]] = (_run_task(index, task) for index, task in enumerate(tasks))
                case "threads":
                    results = self._run_with_joblib(_run_task, tasks, backend="threading")
                case "processes":
                    results = self._run_in_processes(tasks)
                case "cluster":
                    worker_tasks = [partial(_run_task_in_worker, index, task) for index, task in enumerate(tasks)]
                    results = run_on_cluster(self.cluster, worker_tasks)
            for result in results:
                advance()
                yield result

    def _run_with_joblib[T](
        self, run_task: Callable[..., Any], tasks: Sequence[Callable[[], T]], **options: Any
    ) -> Iterator[tuple[int, T]]:
        parallel = Parallel(min(self.jobs, len(tasks)), batch_size=1, return_as="generator_unordered", **options)
        yield from parallel(delayed(run_task)(index, task) for index, task in enumerate(tasks))

    def _run_in_processes[T](self, tasks: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T]]:
        """If a task cannot be pickled or kills its worker, the pending tasks run serially in this process."""
        pending_tasks = dict(enumerate(tasks))
        options = {"backend": "loky", "initializer": start_parent_watcher, "initargs": (get_parent_pipe(),)}
        with suppress(BrokenExecutor, PicklingError):
            for index, result in self._run_with_joblib(_run_task_in_worker, tasks, **options):
                del pending_tasks[index]
                yield index, result
        for index, task in pending_tasks.items():
            yield _run_task(index, task)


@contextmanager
def limit_threads_and_warnings() -> Iterator[None]:
    """Limit native libraries to one thread, for a deterministic summation order, and suppress models' warnings."""
    with (
        # `record=True` captures the warnings that pass while another thread resets the filters.
        warnings.catch_warnings(record=True, action="ignore"),
        _restore_torch_threads(),
        _get_threadpool_controller().limit(limits=1),
        parallel_config(backend="sequential"),  # a model's n_jobs would start processes that outlive a killed parent
    ):
        # scikit-learn's MLPs catch KeyboardInterrupt, which would leave a partially trained model in the cache.
        warnings.filterwarnings("error", "Training interrupted by user")
        yield


@contextmanager
def _restore_torch_threads() -> Iterator[None]:
    torch = sys.modules.get("torch")
    thread_count = torch.get_num_threads() if torch else 0
    try:
        yield
    finally:
        if torch:
            torch.set_num_threads(thread_count)


def _run_task[T](index: int, task: Callable[[], T]) -> tuple[int, T]:
    # OpenMP's limit and joblib's backend are thread-local.
    with _get_threadpool_controller().limit(limits=1), parallel_config(backend="sequential"):
        return index, task()


def _run_task_in_worker[T](index: int, task: Callable[[], T]) -> tuple[int, T]:
    warnings.simplefilter("ignore")
    # The limit is permanent, since a completed task would otherwise remove it for the worker's other threads.
    _get_threadpool_controller().limit(limits=1)
    return _run_task(index, task)


@cache
def _get_threadpool_controller() -> Any:
    import sklearn  # noqa: F401 - loads the OpenMP and BLAS libraries that the controller must find

    return ThreadpoolController()
