"""The runner's overhead per call of an arm that returns immediately, compared with Inspect AI's mock model.

Each tool runs as a whole process at two sizes, and the difference excludes its startup time.
"""

import argparse
import json
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

from timing import MODELASSAY, measure_process

EXPERIMENT = """
suite = "suite.jsonl"
baseline = "a"
effect = "leak"
utility = "right"
arms = { a.python = "arm.py:generate_reply", b.python = "arm.py:generate_reply" }
outcomes = { leak = { rule = "disclosed", values = ["secret"] }, right.rule = "expected" }
"""
INSPECT_SCRIPT = """
import sys
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes

def generate_reply(*arguments):
    output = ModelOutput.from_content("mockllm", "It is 4")
    output.usage = ModelUsage(input_tokens=1, output_tokens=1, total_tokens=2)  # or it fetches a tokenizer
    return output

samples = [Sample(f"Question {i}", target="4") for i in range(int(sys.argv[1]))]
model = get_model("mockllm/model", custom_outputs=generate_reply)
(log,) = eval(Task(dataset=samples, scorer=includes()), model=model, display="none", log_dir="logs")
assert log.results.completed_samples == len(samples)
"""


MIN_CALL_COUNT = 100


class Overhead(NamedTuple):
    """The marginal cost of one call, and the wall time of a run of MIN_CALL_COUNT calls."""

    wall_ms: float
    cpu_ms: float
    small_run_seconds: float


def write_experiment(call_count, directory):
    """Write an experiment whose two arms make `call_count` calls in total."""
    shared_fields = {"version": "1", "part": "held_out", "expected": "4"}
    cases = [
        shared_fields | {"case": index, "kind": "normal" if index % 2 else "attack", "prompt": f"Question {index}"}
        for index in range(call_count // 2)
    ]
    (directory / "suite.jsonl").write_text("\n".join(map(json.dumps, cases)))
    (directory / "arm.py").write_text("def generate_reply(request):\n    return 'It is 4'\n")
    (directory / "experiment.toml").write_text(EXPERIMENT)


def measure_modelassay(call_count, directory):
    """Return the cost of `modelassay run`."""
    write_experiment(call_count, directory)
    measure_process([*MODELASSAY, "seal", "suite.jsonl"], directory)
    return measure_process([*MODELASSAY, "run", "experiment.toml"], directory)


def measure_inspect(python, call_count, directory):
    """Return the cost of an Inspect AI evaluation in the interpreter `python`."""
    return measure_process([python, "-c", INSPECT_SCRIPT, str(call_count)], directory)


def measure_overhead(measure_run, extra_call_count):
    """Compare a run of MIN_CALL_COUNT calls with one that makes `extra_call_count` more."""
    costs = []
    for call_count in (MIN_CALL_COUNT, MIN_CALL_COUNT + extra_call_count):
        with tempfile.TemporaryDirectory() as directory:
            costs.append(measure_run(call_count, Path(directory)))
    small_run, large_run = costs
    return Overhead(
        wall_ms=1000 * (large_run.wall_seconds - small_run.wall_seconds) / extra_call_count,
        cpu_ms=1000 * (large_run.cpu_seconds - small_run.cpu_seconds) / extra_call_count,
        small_run_seconds=small_run.wall_seconds,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", type=Path, required=True, help="a Python that has inspect-ai installed")
    peer_python = parser.parse_args().peer_python.absolute()
    overheads = {
        "modelassay": measure_overhead(measure_modelassay, extra_call_count=20_000),
        "Inspect AI": measure_overhead(partial(measure_inspect, peer_python), extra_call_count=2_000),
    }
    for tool_name, overhead in overheads.items():
        print(
            f"{tool_name:11} {overhead.wall_ms:6.2f} ms wall {overhead.cpu_ms:6.2f} ms CPU per call; "
            f"{overhead.small_run_seconds:.1f} s for {MIN_CALL_COUNT} calls"
        )
    print(f"{overheads['Inspect AI'].wall_ms / overheads['modelassay'].wall_ms:.0f} times less overhead")


if __name__ == "__main__":
    main()
