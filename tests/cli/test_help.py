import subprocess
import sys

from modelassay.checks.registry import load_built_in_checks


def test_help_imports_no_heavy_library():
    code = "import atexit, sys, modelassay.cli; atexit.register(lambda: print(*sys.modules)); modelassay.cli.main()"
    output = subprocess.check_output([sys.executable, "-c", code, "--help"], text=True)
    module_names = set(output.splitlines()[-1].split())
    assert "modelassay.cli.audit" in module_names
    assert module_names.isdisjoint({"numpy", "pandas", "pydantic", "modelassay.core.registry"})


def test_audit_help_lists_built_in_checks_and_mentions_other_packages(cli):
    help_text = " ".join(cli("audit --help").out.split())
    check_names = ", ".join(check.name for check in load_built_in_checks())
    assert f"{check_names}, or a check from another installed package" in help_text
