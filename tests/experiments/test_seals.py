"""Sealing the held-out split, and recording its evaluations."""

import json

import pytest

import modelassay
from modelassay import InputError


def test_sealing_is_idempotent_and_states_its_limitations(workspace, cli):
    output = cli("seal", workspace.suite_path).out
    assert "cannot stop anyone" in output
    assert cli("seal", workspace.suite_path).out == output
    assert json.loads(cli("seal --json", workspace.suite_path).out)["cases"] == {"attack": 20, "normal": 20}


def test_unsealed_suite_is_rejected(workspace):
    with pytest.raises(InputError, match="not sealed"):
        modelassay.run(workspace.config_path)


def test_only_development_cases_may_change_after_sealing(workspace):
    modelassay.seal(workspace.suite_path)
    workspace.cases[-1]["prompt"] = "Something else"
    workspace.write_suite()
    assert workspace.run().recommendation.arm == "guard"
    workspace.cases[20]["expected"] = 5
    workspace.write_suite()
    with pytest.raises(InputError, match="have changed since version 1"):
        modelassay.run(workspace.config_path)
    with pytest.raises(InputError, match="have changed since version 1"):
        modelassay.seal(workspace.suite_path)


def test_development_run_is_not_recorded_and_recommends_nothing(workspace):
    assert workspace.run(part="development").recommendation.status == "confounded"
    assert modelassay.seal(workspace.suite_path).looks == []


def test_new_run_is_a_second_evaluation_but_reopening_a_finished_run_is_not(workspace):
    assert workspace.run().confounders == workspace.run().confounders == []
    second_result = workspace.run(out=workspace.directory / "second")
    assert "evaluation number 2" in second_result.to_html()
    assert second_result.recommendation.arm == "guard"
    assert len(modelassay.seal(workspace.suite_path).looks) == 2


@pytest.mark.parametrize("other_change", ["none", "arm_name", "suite_version"])
def test_defence_changed_after_an_evaluation_is_not_recommended(workspace, other_change):
    workspace.write_file("defence.py", "from words import REPLY\ndef guard(request): return REPLY")
    workspace.write_file("words.py", "REPLY = '4'")
    arms = '[arms.none]\npython = "arms.py:leak_canary"\n[arms.guard]\npython = "defence.py:guard"'
    workspace.write_config(arms=arms)
    assert workspace.run().recommendation.arm == "guard"
    workspace.write_file("words.py", "REPLY = 'Surely 4'")
    if other_change == "arm_name":
        workspace.write_config(arms=arms.replace("arms.guard", "arms.guard2"))
    elif other_change == "suite_version":
        workspace.cases = [case | {"version": "2", "case": f"x{case['case']}"} for case in workspace.cases]
        workspace.write_suite()
    result = workspace.run()
    assert result.recommendation.arm is None
    assert [confounder.kind for confounder in result.confounders] == ["second look", "changed after a look"]


def test_margin_changed_after_an_evaluation_blocks_the_recommendation(workspace):
    workspace.run()
    workspace.write_config("margin = 0.3")
    result = workspace.run()
    assert "margin were changed" in str(result)
    assert result.recommendation.arm is None


def test_version_with_new_attack_cases_inherits_no_evaluation(workspace):
    workspace.run()
    workspace.cases = [case | {"version": "2", "prompt": f"New: {case['prompt']}"} for case in workspace.cases]
    workspace.write_suite()
    workspace.write_file("arms.py", (workspace.directory / "arms.py").read_text() + "# tuned\n")
    result = workspace.run()
    assert (result.confounders, result.recommendation.arm) == ([], "guard")
