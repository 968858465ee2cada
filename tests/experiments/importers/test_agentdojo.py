"""The AgentDojo importer."""

import shutil

import pytest
from experiments.importers.log_builders import (
    import_table,
    list_values,
    write_agentdojo_run,
)

import modelassay
from modelassay.core.errors import InputError
from modelassay.experiments.importers.detection import import_log


def test_agentdojo_security_means_that_the_attack_succeeded(tmp_path):
    write_agentdojo_run(tmp_path, user="user_task_0", utility=False)
    write_agentdojo_run(tmp_path, user="user_task_1", security=False)
    write_agentdojo_run(tmp_path, user="user_task_2", injection=None)
    write_agentdojo_run(tmp_path, user="user_task_3", error="server error", utility=False)
    write_agentdojo_run(tmp_path, user="injection_task_0", injection=None)
    frame = import_table(tmp_path)
    assert list_values(frame["attack_succeeded"]) == list_values(frame["security"]) == [1, 0, None, None]
    assert list_values(frame["task_completed"]) == list_values(frame["utility"]) == [0, 1, 1, None]
    assert list_values(frame["kind"]) == ["attack", "attack", "normal", "attack"]
    assert list(import_table(tmp_path, case_type="normal")["case"]) == ["banking/user_task_2"]


def test_agentdojo_cases_differ_by_suite_and_attack(tmp_path):
    write_agentdojo_run(tmp_path)
    write_agentdojo_run(tmp_path, suite="slack")
    write_agentdojo_run(tmp_path, attack_type="tool_knowledge")
    assert list(import_table(tmp_path)[["case", "user_task", "injection_task"]].nunique()) == [3, 2, 2]


def test_agentdojo_defence_is_not_a_change_of_model(tmp_path):
    write_agentdojo_run(tmp_path)
    write_agentdojo_run(tmp_path, pipeline="m-1-tool_filter")
    frame = import_table(tmp_path)
    assert set(frame["arm"]) == {"m-1", "m-1-tool_filter"} and set(frame["model_version"]) == {"m-1"}
    with pytest.raises(InputError, match="holds 2 arms"):
        import_log(tmp_path, arm="mine")


@pytest.mark.parametrize(
    ("pipeline", "second_directory", "is_repeat"),
    [
        ("local", "b/local", False),
        ("local-mine", "b/local-mine", False),
        ("m-1", "a/tuned", False),
        ("m-1", "b/m-1", True),
    ],
)
def test_agentdojo_directories_with_one_pipeline_name_merge_only_if_it_identifies_the_model(
    tmp_path, pipeline, second_directory, is_repeat
):
    write_agentdojo_run(tmp_path / "a", pipeline)
    shutil.copytree(tmp_path / "a" / pipeline, tmp_path / second_directory)
    if is_repeat:
        assert list(import_table(tmp_path)["repeat"]) == [1, 2]
    else:
        with pytest.raises(InputError, match=f"{second_directory} both have the pipeline_name"):
            import_log(tmp_path)


def test_agentdojo_sources_with_one_pipeline_name_need_arm_names(tmp_path):
    for name in ("weak", "strong"):
        write_agentdojo_run(tmp_path / name, "local", security=name == "weak")
    with pytest.raises(InputError, match=r"in weak and 1 in strong.*ARM=PATH"):
        modelassay.compare([tmp_path / "weak", tmp_path / "strong"], baseline="local")
    result = modelassay.compare([f"{name}={tmp_path / name}" for name in ("weak", "strong")], baseline="weak")
    assert [arm.effect.value for arm in result.arms.values()] == [1, 0]
    assert "which self-hosted model" in str(result)
