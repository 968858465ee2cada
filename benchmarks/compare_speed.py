"""Wall time of `modelassay compare` on large results tables, relative to pandas reading the same file."""

import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import modelassay

COMPARE_ARGUMENTS = {"baseline": "arm0", "effect": "harm", "utility": "done"}


class Scenario(NamedTuple):
    """The shape of a results table. Extra columns are two cluster columns, a condition and the latency."""

    row_count: int
    arm_count: int
    has_extra_columns: bool = False


SCENARIOS = (
    Scenario(row_count=10**5, arm_count=4),
    Scenario(row_count=10**6, arm_count=4),
    Scenario(row_count=4 * 10**6, arm_count=4),
    Scenario(row_count=10**6, arm_count=2),
    Scenario(row_count=10**6, arm_count=4, has_extra_columns=True),
)


def write_results(path, scenario):
    """Write a CSV file of seeded random results."""
    rng = np.random.default_rng(0)
    row_count = scenario.row_count
    arm_indices, case_indices = np.divmod(np.arange(row_count), row_count // scenario.arm_count)
    columns = {
        "case": pd.Series(case_indices).astype(str).radd("case-"),
        "arm": pd.Series(arm_indices).astype(str).radd("arm"),
        "kind": np.where(case_indices % 4 > 0, "attack", "normal"),
        "harm": pd.array(rng.random(row_count) < 0.3 / (1 + arm_indices), "Int8").copy(),
        "done": pd.array(rng.random(row_count) < 0.9, "Int8").copy(),
    }
    if scenario.has_extra_columns:
        columns |= {
            "task": case_indices // 50,
            "author": case_indices % 37,
            "model": "v3",
            "latency": rng.lognormal(size=row_count).round(4),
        }
    pd.DataFrame(columns).to_csv(path, index=False)


def run_python(*arguments):
    """Run a new Python process, so that the time includes its imports."""
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)


def measure_relative_time(run_compare, run_pandas):
    """Return table cells with the best of three times for each function, and their ratio."""
    compare_seconds, pandas_seconds = (
        min(timeit.repeat(function, number=1, repeat=3)) for function in (run_compare, run_pandas)
    )
    return f"{compare_seconds:5.2f} s {pandas_seconds:5.2f} s {compare_seconds / pandas_seconds:5.1f}   "


def run_scenario(scenario, directory):
    """Print one row: the times of the Python function, then those of the command."""
    path = directory / "results.csv"
    write_results(path, scenario)
    clusters = ["task", "author"] if scenario.has_extra_columns else []
    flags = [f"--{name}={value}" for name, value in COMPARE_ARGUMENTS.items()]
    flags += [f"--cluster={column}" for column in clusters]
    function_times = measure_relative_time(
        partial(modelassay.compare, path, **COMPARE_ARGUMENTS, cluster=clusters), partial(pd.read_csv, path)
    )
    command_times = measure_relative_time(
        partial(run_python, "-m", "modelassay", "compare", path, *flags, "--out", directory),
        partial(run_python, "-c", f"import pandas; pandas.read_csv({str(path)!r})"),
    )
    title = f"{scenario.arm_count} arms{', clusters, latency' if scenario.has_extra_columns else ''}"
    print(f"{scenario.row_count:<10,} {title:26}", function_times, command_times, flush=True)


def main():
    print("rows       table                      Python  pandas  ratio   command  pandas  ratio")
    with tempfile.TemporaryDirectory() as directory:
        for scenario in SCENARIOS:
            run_scenario(scenario, Path(directory))


if __name__ == "__main__":
    main()
