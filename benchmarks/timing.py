"""The time and memory usage of a whole process."""

import compileall
import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

MODELASSAY = (sys.executable, "-m", "modelassay")


class ResourceUsage(NamedTuple):
    """Elapsed time, user and system CPU time, and peak resident memory."""

    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float


def measure_process(command, working_directory=None, *, expected_exit_codes=(0,)):
    """Run `command` and return its ResourceUsage. Exit with its output if its exit code is unexpected.

    This file runs as a small intermediate process, because a child's peak memory starts at its parent's.
    """
    compileall.compile_dir(Path(__file__).parents[1] / "src", quiet=1)  # as pip does for an installed package
    process = subprocess.run(
        [sys.executable, __file__, *command], cwd=working_directory, capture_output=True, text=True, check=True
    )
    exit_code, usage = json.loads(process.stdout)
    if exit_code not in expected_exit_codes:
        sys.exit(process.stderr)
    return ResourceUsage(*usage)


def main():
    """Run the command in this process's arguments, and print its exit code and ResourceUsage as JSON."""
    start_time = time.perf_counter()
    exit_code = subprocess.call(sys.argv[1:], stdout=sys.stderr)
    wall_seconds = time.perf_counter() - start_time
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(json.dumps([exit_code, ResourceUsage(wall_seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3)]))


if __name__ == "__main__":
    main()
