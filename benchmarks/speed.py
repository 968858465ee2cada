"""The time of every check and command at three input sizes, in Python and as a command."""

import contextlib
import subprocess
import sys
import tempfile
import timeit
import zipfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import compare_speed
import joblib
import numpy as np
import pandas as pd
import runner_overhead
from sklearn.base import clone
from timing import MODELASSAY, measure_process
from workloads import WORKLOADS, build_one_hot_pipeline, create_argument_parser

import modelassay
from modelassay.auditing.demo import run_demo
from modelassay.guard.calibration_data import calibrate_file

SPLIT_SIZES = (1000, 10_000, 100_000)
CHECKS = ("membership", "attribute", "inversion", "property", "extraction", "poisoning", "evasion")
INPUT_FILES = {"model": "model.joblib", "members": "members.csv", "non_members": "non_members.csv"}
INPUT_FLAGS = "--model model.joblib --trust-pickle --members members.csv --non-members non_members.csv"


class Job(NamedTuple):
    """One operation as a Python call, if it has one, and as the arguments of the modelassay command."""

    python_call: Callable | None
    command_arguments: str


def resample_adult_table(table, row_count):
    """Return `row_count` Adult records. Additional ones are copies with another age and weight, so not duplicates."""
    rng, copy_count = np.random.default_rng(0), max(0, row_count - len(table))
    copies = table.sample(copy_count, replace=True, random_state=0)
    copies = copies.assign(
        age=copies["age"] + rng.integers(-2, 3, copy_count), fnlwgt=rng.integers(20_000, 500_000, copy_count)
    )
    return pd.concat([table[:row_count], copies]).sample(frac=1, random_state=0)


def write_inputs(workload, data_directory, split_size):
    """Write the inputs of every job to the working directory, and return the seconds that one fit takes."""
    adult = workload.load_table(data_directory)
    table = resample_adult_table(adult, 2 * split_size)
    members = table[:split_size]
    X, y = members.drop(columns=workload.label), members[workload.label]
    model = build_one_hot_pipeline(clone(workload.estimator))
    clone(model).fit(X[:100], y[:100])  # warm-up, so that the timed fit excludes initialization
    fit_seconds = timeit.timeit(partial(model.fit, X, y), number=1)
    joblib.dump(model, "model.joblib")
    members.to_csv("members.csv", index=False)
    table[split_size:].to_csv("non_members.csv", index=False)
    resample_adult_table(adult, max(split_size, 3000)).to_csv("traffic.csv", index=False)
    compare_speed.write_results(Path("results.csv"), compare_speed.Scenario(row_count=10 * split_size, arm_count=4))
    runner_overhead.write_experiment(split_size // 5, Path())
    with zipfile.ZipFile("app.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.write("model.joblib")
        for index in range(split_size // 10):
            archive.writestr(f"assets/{index}", np.random.default_rng(index).integers(97, 123, 10_000, np.uint8).data)
    return fit_seconds


def build_jobs(label):
    """Return the jobs by name, in the order in which they run: `gate` needs `audit`, and `run` needs `seal`."""
    run_audit = partial(modelassay.audit, **INPUT_FILES, label=label, trust_pickle=True, progress=False)
    audit_arguments = f"audit {INPUT_FLAGS} --label {label}"
    default_audit = Job(partial(run_audit, out="python"), f"{audit_arguments} --out command")
    jobs = {"audit": default_audit, "audit, cached": default_audit}
    for check in CHECKS:
        jobs[f"  {check}"] = Job(
            partial(run_audit, only=check, sensitive="sex"),
            f"{audit_arguments} --only {check} --sensitive sex --out {check}",
        )
    return jobs | {
        "  artifacts": Job(
            partial(run_audit, only="artifacts", artifacts="app.zip"),
            f"{audit_arguments} --only artifacts --artifact app.zip",
        ),
        "  --suggest": Job(partial(run_audit, suggest=True), f"{audit_arguments} --suggest --out suggest"),
        "gate": Job(partial(modelassay.gate, "python", "command"), "gate python --against command"),
        "scan": Job(partial(modelassay.scan, "app.zip", progress=False), "scan app.zip"),
        "compare": Job(
            partial(modelassay.compare, "results.csv", **compare_speed.COMPARE_ARGUMENTS),
            "compare results.csv --baseline arm0 --effect harm --utility done --out comparison",
        ),
        "seal": Job(partial(modelassay.seal, "suite.jsonl"), "seal suite.jsonl"),
        "run": Job(
            partial(modelassay.run, "experiment.toml", out="python-run", progress=False),
            "run experiment.toml --out command-run",
        ),
        "guard calibrate": Job(
            partial(
                calibrate_file,
                Path("traffic.csv"),
                ignored_columns=[label],
                account_column=None,
                false_alarm_rate=0.01,
                output_path=Path("profile.json"),
            ),
            f"guard calibrate traffic.csv --ignore {label}",
        ),
        # The remaining jobs hardly depend on the input size.
        "size": Job(partial(modelassay.size, rates=(0.15, 0.1)), "size --rates 0.15 0.10"),
        "init": Job(None, f"init {INPUT_FLAGS}"),
        "demo": Job(partial(run_demo, Path("python-demo")), "demo --out command-demo"),
        "--help": Job(None, "--help"),
    }


def measure_job(job):
    """Return a table cell with the job's seconds in Python, and its seconds and megabytes as a command."""
    python_seconds = f"{timeit.timeit(job.python_call, number=1):.2f}" if job.python_call else ""
    usage = measure_process([*MODELASSAY, *job.command_arguments.split()], expected_exit_codes=(0, 1))
    return f"{python_seconds:>17} {usage.wall_seconds:7.2f} {usage.peak_megabytes:5.0f}"


def print_job_table(workload, data_directory, *, split_sizes, name_filters):
    """Print one row per job whose name contains one of `name_filters`, and one column per split size."""
    rows = defaultdict(list)
    for split_size in split_sizes:
        with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
            rows["one fit"].append(f"{write_inputs(workload, data_directory, split_size):17.2f}{'':14}")
            for name, job in build_jobs(workload.label).items():
                if not name_filters or any(substring in name for substring in name_filters):
                    rows[name].append(measure_job(job))
    print(f"{'seconds':18}", *(f"{split_size:>9,}: Python command    MB" for split_size in split_sizes))
    for name, cells in rows.items():
        print(f"{name:18}", *cells)
    import_usage = measure_process([sys.executable, "-c", "import sklearn.ensemble"])
    print(f"import sklearn.ensemble: {import_usage.wall_seconds:.2f}", flush=True)


def run_script(name, *script_arguments):
    """Run another benchmark of this directory in a new process."""
    print(f"\n{name}", flush=True)
    subprocess.run([sys.executable, Path(__file__).with_name(name), *script_arguments], check=True)


def main():
    """Print the job table, and then run the other speed benchmarks."""
    parser = create_argument_parser(__doc__)
    adult_workloads = [name for name, workload in WORKLOADS.items() if workload.dataset == "adult"]
    parser.add_argument("--workload", default="Adult, histogram booster", choices=adult_workloads)
    parser.add_argument("--sizes", type=int, nargs="+", default=SPLIT_SIZES, help="the numbers of records per split")
    parser.add_argument("--only", nargs="+", help="substrings of the names of the jobs to run")
    parser.add_argument("--sacroml", metavar="PYTHON", help="also run membership_speed.py against this interpreter")
    parser.add_argument("--inspect", metavar="PYTHON", help="also run runner_overhead.py against this interpreter")
    parser.add_argument("--modelaudit", metavar="COMMAND", help="also run scan_speed.py against this executable")
    options = parser.parse_args()
    data_directory = options.data.resolve()
    for name in ("audit", "gate", "scan", "compare", "run"):
        getattr(modelassay, name)  # triggers the lazy import, so that no job's time includes it
    print_job_table(WORKLOADS[options.workload], data_directory, split_sizes=options.sizes, name_filters=options.only)
    if options.sacroml:
        run_script("membership_speed.py", data_directory, "--peer-python", options.sacroml)
    if options.inspect:
        run_script("runner_overhead.py", "--peer-python", options.inspect)
    if options.modelaudit:
        run_script("scan_speed.py", Path(tempfile.gettempdir(), "modelassay-packages"), "--peer", options.modelaudit)
    if not options.only:
        run_script("compare_speed.py")
        run_script("stacked_speed.py", data_directory)


if __name__ == "__main__":
    main()
