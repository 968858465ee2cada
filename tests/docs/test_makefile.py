"""The interpreter that `make demo` selects."""

import shutil
import subprocess
import sys

import pytest
from support import ROOT, require_resource


def run_make_demo(directory, interpreter_name):
    """Run `make --dry-run demo` with no interpreter on the PATH except `interpreter_name`."""
    require_resource(shutil.which("make"), "make")
    (directory / "cat").symlink_to(shutil.which("cat"))
    (directory / interpreter_name).symlink_to(sys.executable)
    command = [shutil.which("make"), "--dry-run", "--always-make", "demo"]
    return subprocess.run(command, cwd=ROOT, env={"PATH": str(directory)}, capture_output=True, text=True)


@pytest.mark.parametrize("name", ["python3.14", "python3.15", "python3"])
def test_demo_uses_any_supported_interpreter(tmp_path, name):
    assert f"{name} -m venv .venv" in run_make_demo(tmp_path, name).stdout


def test_missing_interpreter_is_reported(tmp_path):
    assert "Python 3.14 or later is required" in run_make_demo(tmp_path, "unrelated").stderr
