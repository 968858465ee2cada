"""The CPU time of modelassay scan and of modelaudit, as whole processes on the same packages. Linux only."""

import argparse
import os
import resource
import subprocess
import sys
from typing import NamedTuple

from scan_packages import REFERENCE_PACKAGES, download_package

TELEMETRY_OPT_OUTS = {"PROMPTFOO_DISABLE_TELEMETRY": "1", "NO_ANALYTICS": "1"}
MAX_PEER_CPU_SECONDS = 60  # the peer is killed at this limit, so its ratio is then a lower bound


class ResourceUsage(NamedTuple):
    exit_status: int
    cpu_seconds: float
    peak_mib: float


def measure_command(*command, max_cpu_seconds):
    """Run a command to completion or to the CPU limit, and return its resource usage."""
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=os.environ | TELEMETRY_OPT_OUTS
    )
    resource.prlimit(process.pid, resource.RLIMIT_CPU, (max_cpu_seconds, max_cpu_seconds))
    _, status, usage = os.wait4(process.pid, 0)
    return ResourceUsage(os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def measure_scan(*paths):
    """Return the resource usage of `modelassay scan`."""
    return measure_command(sys.executable, "-m", "modelassay", "scan", "--json", *paths, max_cpu_seconds=3600)


def format_row(name, scan_seconds, peer_seconds):
    return f"{name:28} {scan_seconds:8.2f} s {peer_seconds:9.2f} s {peer_seconds / scan_seconds:7.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", help="a directory for the downloads")
    parser.add_argument("--peer", required=True, help="the modelaudit command")
    arguments = parser.parse_args()
    peer_command = [arguments.peer, "scan", "--no-cache", "--format=json"]
    print("package                      modelassay  modelaudit   ratio  exit statuses")
    total_scan_seconds = total_peer_seconds = 0
    for package in REFERENCE_PACKAGES:
        archive = download_package(package, arguments.cache)
        scan_usage = measure_scan(archive)
        peer_usage = measure_command(*peer_command, archive, max_cpu_seconds=MAX_PEER_CPU_SECONDS)
        total_scan_seconds += scan_usage.cpu_seconds
        total_peer_seconds += peer_usage.cpu_seconds
        row = format_row(package, scan_usage.cpu_seconds, peer_usage.cpu_seconds)
        print(f"{row}  {scan_usage.exit_status}, {peer_usage.exit_status}", flush=True)
    print(format_row("all", total_scan_seconds, total_peer_seconds))


if __name__ == "__main__":
    main()
