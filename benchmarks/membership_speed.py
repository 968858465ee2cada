"""The cost of membership inference as a whole process, compared with sacroml's default LiRA on the same model."""

import json
import statistics
import tempfile
from pathlib import Path

import joblib
import numpy as np
from sklearn.pipeline import Pipeline
from timing import MODELASSAY, ResourceUsage, measure_process
from workloads import WORKLOADS, create_argument_parser

AUDIT_ARGUMENTS = (
    "audit --model model.joblib --trust-pickle --members members.csv --non-members non_members.csv --only membership"
)
WORKLOAD_NAMES = ("Adult, forest", "Bank marketing, forest", "Adult, histogram booster", "Location-30, MLP")
METRIC_NAMES = ("auc", "tpr_at_1pct_fpr", "tpr_at_0_1pct_fpr")
RUN_COUNT = 3
SACROML_SCRIPT = Path(__file__).resolve().with_name("sacroml_lira.py")


def write_inputs(workload, data_directory, output_directory):
    """Write the model and both splits, in one format for each tool."""
    model, members, non_members, _ = workload.fit_model(data_directory)
    joblib.dump(model, output_directory / "model.joblib")
    members.to_csv(output_directory / "members.csv", index=False)
    non_members.to_csv(output_directory / "non_members.csv", index=False)
    # sacroml accepts neither a DataFrame nor string labels, so it gets the same estimator on encoded arrays.
    arrays, is_pipeline = {}, isinstance(model, Pipeline)
    for split, table in (("train", members), ("test", non_members)):
        X = table.drop(columns=workload.label)
        arrays[f"X_{split}"] = model[0].transform(X) if is_pipeline else X.to_numpy(np.float64)
        arrays[f"y_{split}"] = np.searchsorted(model.classes_, table[workload.label])
    np.savez(output_directory / "encoded.npz", **arrays)
    estimator = model[-1] if is_pipeline else model
    joblib.dump(estimator.fit(arrays["X_train"], arrays["y_train"]), output_directory / "estimator.joblib")


def print_usage(tool_name, usage, output_directory):
    """Print a tool's ResourceUsage and the size of its output."""
    disk_megabytes = sum(path.stat().st_size for path in output_directory.rglob("*")) / 1e6
    print(
        f"  {tool_name:10} {usage.wall_seconds:5.1f} s {usage.cpu_seconds:6.1f} s CPU "
        f"{usage.peak_megabytes:5.0f} MB {disk_megabytes:7.1f} MB on disk"
    )


def compare_tools(label, directory, peer_python):
    """Run both tools on the inputs in `directory`. Each audit has a new output directory, and so an empty cache."""
    command = [*MODELASSAY, *AUDIT_ARGUMENTS.split(), "--label", label]
    runs = [measure_process([*command, "--out", f"report-{index}"], directory) for index in range(RUN_COUNT)]
    audit_usage = ResourceUsage(*map(statistics.median, zip(*runs, strict=True)))
    peer_usage = measure_process([peer_python, SACROML_SCRIPT], directory)
    print_usage("modelassay", audit_usage, directory / "report-0")
    print_usage("sacroml", peer_usage, directory / "sacroml-report")
    membership = json.loads((directory / "report-0" / "report.json").read_text())["membership"]
    metrics = ", ".join(f"{name} {membership[name]['value']:.3f}" for name in METRIC_NAMES)
    print(
        f"  {peer_usage.wall_seconds / audit_usage.wall_seconds:.1f} times faster "
        f"({peer_usage.cpu_seconds / audit_usage.cpu_seconds:.1f} in CPU time); {metrics}",
        flush=True,
    )


def main():
    """Compare the tools on each selected workload."""
    parser = create_argument_parser(__doc__)
    parser.add_argument("--peer-python", type=Path, required=True, help="a Python that has sacroml installed")
    parser.add_argument("--only", default="", help="a substring of a workload's name")
    options = parser.parse_args()
    for name in WORKLOAD_NAMES:
        if options.only in name:
            print(name, flush=True)
            with tempfile.TemporaryDirectory() as directory:
                write_inputs(WORKLOADS[name], options.data, Path(directory))
                compare_tools(WORKLOADS[name].label, Path(directory), options.peer_python.absolute())


if __name__ == "__main__":
    main()
