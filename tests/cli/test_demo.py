import json
from functools import partial

import pytest
from support import run_membership_audit


@pytest.mark.parametrize("runs_all_checks", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.usefixtures("small_surrogates")
def test_demo_prints_score_and_report_path(runs_all_checks, cli, tmp_path, monkeypatch):
    if not runs_all_checks:
        monkeypatch.setattr(
            "modelassay.auditing.demo.audit", partial(run_membership_audit, membership={"references": 4})
        )
    run = cli("demo --out", tmp_path)
    assert run.status == 0
    assert ("Pr-2 score" if runs_all_checks else "Pr-2 inference level") in run.out
    assert run.out.strip().endswith(str(tmp_path / "report.html"))
    assert json.loads((tmp_path / "report.json").read_text())["membership"]["auc"]["low"] > 0.8
