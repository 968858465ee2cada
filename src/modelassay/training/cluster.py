"""Running tasks on the Dask scheduler that a plan names."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from modelassay.core.errors import IncompleteError, InputError, ModelAssayError, format_exception
from modelassay.core.extras import require_extra

_CONNECT_TIMEOUT_SECONDS = 10
_FIRST_WORKER_TIMEOUT_SECONDS = 60


@contextmanager
def connect_cluster(address: str | None) -> Iterator[Any]:
    """Yield a Dask client for the scheduler at `address`, or None if `address` is None.

    Raises:
        InputError: Dask is not installed, or the scheduler is unreachable.
    """
    if address is None:
        yield None
        return
    require_extra("dask", "A Dask scheduler", "distributed")
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach the scheduler ({format_exception(error)}). Start it, or check its address."
        ) from error
    with client:
        yield client


def run_on_cluster[T](client: Any, tasks: Sequence[Callable[[], T]]) -> Iterator[T]:
    """Yield the results in order of completion. Dask reschedules the tasks of a lost worker."""
    from distributed import as_completed

    try:
        # Tasks are submitted first, since an adaptive cluster starts workers only for pending tasks.
        completed = as_completed([client.submit(task, pure=False) for task in tasks], loop=client.loop)
        client.wait_for_workers(1, timeout=_FIRST_WORKER_TIMEOUT_SECONDS)
        for future in completed:
            yield future.result()
    except ModelAssayError:
        raise
    except Exception as error:  # from the network, the scheduler or unpickling on a worker
        raise IncompleteError(
            f"The Dask cluster could not run the tasks ({format_exception(error)}). It needs running workers "
            "with the same packages and code as this process. Run the same command again to resume."
        ) from error
