import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
from gating.gate_support import TRIGGER_NAME
from support import ROOT

import modelassay


@pytest.fixture(scope="module")
def report_directory(full_report, baseline, tmp_path_factory):
    directory = tmp_path_factory.mktemp("reports")
    full_report.save(directory / "candidate")
    baseline.save(directory / "baseline")
    modelassay.gate(baseline, min_score=0).save(directory / "previous-gate")
    return directory


@pytest.fixture(autouse=True)
def enter_report_directory(report_directory, monkeypatch):
    monkeypatch.chdir(report_directory)


def test_passing_gate_exits_0(cli):
    assert cli("gate candidate/report.json --against baseline/report.json --max membership.auc=0.9").status == 0


def test_failing_gate_exits_1_and_writes_each_format(cli):
    run = cli("gate candidate --min-score 0.75 --out gate --json")
    assert (run.status, json.loads(run.out)["passed"]) == (1, False)
    jsonschema.validate(json.loads(run.out), json.loads((ROOT / "docs/schemas/gate.schema.json").read_text()))
    suite = ElementTree.parse("gate/junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert suite.findall("testcase")[1].get("name") == f"poisoning.triggers.{TRIGGER_NAME}"
    assert r"odd \<\&\> income" in Path("gate/report.md").read_text()
    assert "odd <&>" not in Path("gate/report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("baseline", "nothing to gate on"),
        ("baseline --max membership.aux=0.6", "Did you mean 'membership.auc'"),
        ("baseline --max membership.auc=65", "for 65% write 0.65"),
        ("baseline --min membership.auc=0.6", "higher values of membership.auc are worse. Use --max."),
        ("baseline --max utility.score=0.6", "lower values of utility.score are worse. Use --min."),
        ("baseline --max membership.auc", "--max 'membership.auc' is not of the form METRIC=LIMIT"),
        ("previous-gate/report.json --min-score 0", "not a complete audit report"),
        ("baseline --min-score 0 --out baseline", "would replace"),
    ],
)
def test_invalid_arguments_exit_2(arguments, expected_message, cli):
    run = cli(f"gate {arguments}")
    assert run.status == 2
    assert expected_message in run.err


@pytest.mark.parametrize("command", ["gate candidate --against baseline --out light-gate", "scan baseline --out scan"])
def test_gate_and_scan_import_neither_sklearn_nor_torch(command):
    code = "import atexit, sys, modelassay.cli; atexit.register(lambda: print(*sys.modules)); modelassay.cli.main()"
    output = subprocess.check_output([sys.executable, "-c", code, *command.split()], text=True)
    module_names = set(output.splitlines()[-1].split())
    assert "modelassay.reporting" in module_names
    assert module_names.isdisjoint({"sklearn", "torch"})
