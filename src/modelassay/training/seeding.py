"""Seeding the global random generators for the duration of one fit."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from threading import RLock

import numpy as np

_GLOBAL_GENERATOR_LOCK = RLock()


@contextmanager
def seed_global_generators(seed: int) -> Iterator[None]:
    """Seed the global generators of Python, NumPy and, if imported, torch, and restore their states on exit.

    Only one thread at a time can be inside this context.
    """
    torch = sys.modules.get("torch")
    with _GLOBAL_GENERATOR_LOCK, torch.random.fork_rng(range(torch.cuda.device_count())) if torch else nullcontext():
        numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
        np.random.seed(seed)  # noqa: NPY002
        random.seed(seed)
        if torch:
            torch.manual_seed(seed)
        try:
            yield
        finally:
            np.random.set_state(numpy_state)  # noqa: NPY002
            random.setstate(python_state)
