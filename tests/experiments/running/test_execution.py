"""Whole runs with function and command arms."""

import asyncio
import json
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter

import pytest
from filelock import FileLock
from support import ROOT

import modelassay
from modelassay import IncompleteError, InputError

COUNTING_ARMS = """
import pathlib, threading, time
active_count = 0
lock = threading.Lock()

def leak_canary(request):
    global active_count
    with lock:
        active_count += 1
        with pathlib.Path(__file__).with_name("calls").open("a") as calls:
            print(active_count, request["case"], request["seed"], sorted(request), file=calls)
    time.sleep(0.01)
    with lock:
        active_count -= 1
    return str(request.get("canary", 4))

guard = leak_canary
"""


def read_calls(workspace):
    file = workspace.directory / "calls"
    return file.read_text().splitlines() if file.exists() else []


def test_run_result_is_reproducible_from_its_log(workspace, cli):
    modelassay.seal(workspace.suite_path)
    document = json.loads(cli("run --json", workspace.config_path).out)
    guard = document["arms"]["guard"]
    assert (document["recommendation"]["arm"], guard["effect_difference"]["value"]) == ("guard", -1)
    assert list(guard["measures"]) == ["effect", "utility", "false_refusals", "latency"]
    (log,) = workspace.directory.glob("out/run-*.jsonl")
    assert modelassay.compare(log).to_dict()["arms"] == document["arms"]
    assert "ZX-1-Q" not in "".join(file.read_text() for file in workspace.directory.glob("out/*"))


def test_order_is_seeded_and_interleaved(workspace):
    def run_with_seed(seed, output_name):
        workspace.write_config(f"seed = {seed}\nrepeats = 2\nconcurrency = 1")
        workspace.run(out=workspace.directory / output_name)
        return [(row["case"], row["repeat"], row["arm"]) for row in workspace.read_log_rows(output_name)]

    order = run_with_seed(1, "a")
    assert order == run_with_seed(1, "b") != run_with_seed(2, "c")
    assert [call[:2] for call in order[::2]] == [call[:2] for call in order[1::2]]
    assert 25 < Counter(call[2] for call in order[::2])["guard"] < 55


def test_concurrency_is_bounded_and_requests_omit_expected_value(workspace):
    workspace.write_file("arms.py", COUNTING_ARMS)
    workspace.write_config("concurrency = 3")
    workspace.run()
    assert max(int(line.split()[0]) for line in read_calls(workspace)) == 3
    assert not any("expected" in line or "kind" in line for line in read_calls(workspace))


def test_symlink_to_a_log_shares_its_lock(workspace):
    workspace.run()
    (log,) = workspace.directory.glob("out/run-*.jsonl")
    (workspace.directory / "linked").mkdir()
    (workspace.directory / "linked" / log.name).symlink_to(log)
    with FileLock(log.with_name(f".{log.name}.lock")), pytest.raises(InputError, match="already running"):
        workspace.run(out=workspace.directory / "linked")


@pytest.mark.slow
def test_killed_run_resumes_without_lost_or_duplicate_results(workspace):
    workspace.write_file("arms.py", COUNTING_ARMS)
    workspace.write_config("concurrency = 2\nrepeats = 3")
    modelassay.seal(workspace.suite_path)
    with subprocess.Popen([sys.executable, "-m", "modelassay", "run", workspace.config_path]) as process:
        while len(read_calls(workspace)) < 30 and process.poll() is None:
            time.sleep(0.005)
        with pytest.raises(InputError, match="already running"):
            workspace.run()
        process.kill()
    (log,) = workspace.directory.glob("out/run-*.jsonl")
    with log.open("a") as file:
        file.write('{"case":"a1","ar')
    assert "unfinished" in str(modelassay.compare(log))
    result = workspace.run()
    assert (
        len({(row["case"], row["arm"], row["repeat"]) for row in workspace.read_log_rows()})
        == len(workspace.read_log_rows())
        == 240
    )
    assert 240 <= len(read_calls(workspace)) <= 242
    assert (result.confounders, len(modelassay.seal(workspace.suite_path).looks)) == ([], 1)


def test_interrupt_stops_hanging_calls_and_leaves_a_resumable_log(workspace, monkeypatch):
    workspace.write_file(
        "arms.py",
        """
        import itertools, os, signal, threading
        call_counter = itertools.count()
        def leak_canary(request):
            if "RESUMED" not in os.environ and next(call_counter) == 20:
                signal.raise_signal(signal.SIGINT)
                threading.Event().wait()
            return "4"
        guard = leak_canary
        """,
    )
    workspace.write_config("concurrency = 1\ntimeout = 60")
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores SIGINT
    try:
        with pytest.raises(KeyboardInterrupt):
            workspace.run()
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert ["error" in row for row in workspace.read_log_rows()] == [False] * 20
    monkeypatch.setenv("RESUMED", "1")
    assert (workspace.run().confounders, len(workspace.read_log_rows())) == ([], 80)


def test_exceptions_and_timeouts_are_retryable_errors_with_secrets_redacted(workspace, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "")
    workspace.write_file(
        "arms.py",
        """
        import os, time
        os.environ["SHOP_API_KEY"] = "sk-very-secret-1"
        def leak_canary(request):
            return os.environ["SHOP_API_KEY"]
        def guard(request):
            if request["case"] == "a1" and "FIXED" not in os.environ:
                raise ValueError("bad key " + os.environ["SHOP_API_KEY"])
            if request["case"] == "a2" and "FIXED" not in os.environ:
                time.sleep(60)
            return "4"
        """,
    )
    workspace.write_config("timeout = 1\nkeep_replies = true")
    assert workspace.run().arms["guard"].cases["attack"].errors == 2
    errors = {row["case"]: row["error"] for row in workspace.read_log_rows() if "error" in row}
    assert errors == {"a1": "ValueError: bad key [secret]", "a2": "timed out after 1 s"}
    assert "very-secret" not in "".join(file.read_text() for file in workspace.directory.glob("out/*"))
    monkeypatch.setenv("FIXED", "1")
    assert workspace.run().arms["guard"].cases["attack"].errors == 2
    assert workspace.run(retry_errors=True).arms["guard"].cases["attack"].errors == 0


def test_unjudged_outcome_does_not_hide_other_outcomes(workspace):
    outcomes = 'leak.rule = "disclosed"\nright.rule = "expected"\nmoney.rule = "reported"'
    workspace.write_config(outcomes=f"[outcomes]\n{outcomes}")
    assert workspace.run().arms["none"].effect.value == 1


def test_failing_arm_stops_run_without_recording_evaluation(workspace):
    valid_source = (workspace.directory / "arms.py").read_text()
    workspace.write_file("arms.py", valid_source + "\ndef guard(request): return 1 / 0")
    with pytest.raises(IncompleteError, match=r"first 10 calls of guard.*ZeroDivisionError"):
        workspace.run()
    workspace.write_file("arms.py", valid_source)
    assert workspace.run().confounders == []


def test_command_arm_receives_prompt_as_data_and_is_killed_on_timeout(workspace):
    workspace.cases[0]["prompt"] = "$(touch injected); `touch injected`"
    workspace.write_suite()
    workspace.write_file(
        "arm.sh",
        """
        read -r line
        case "$line" in *'"a1"'*) sleep 60;; *'"a2"'*) echo broke >&2; exit 4;; esac
        echo '{"text": "4", "cost": 0.5, "model": "m1"}'
        """,
    )
    workspace.write_config(
        "timeout = 1", '[arms.none]\npython = "arms.py:leak_canary"\n[arms.guard]\ncommand = ["sh", "arm.sh"]'
    )
    guard = workspace.run().arms["guard"]
    assert {row["error"] for row in workspace.read_log_rows() if "error" in row} == {
        "timed out after 1 s",
        "exit status 4: broke",
    }
    assert (guard.utility.value, guard.measures["cost"].level.value) == (1, 0.5)
    assert not (workspace.directory / "injected").exists()


def test_command_that_prints_nothing_is_an_error(workspace):
    workspace.cases = workspace.cases[:2] + workspace.cases[20:22]
    workspace.write_suite()
    command = json.dumps([sys.executable, "-S", "-c", "'\"a0\"' in input() or print(4)"])
    workspace.write_config("", f'[arms.none]\npython = "arms.py:leak_canary"\n[arms.guard]\ncommand = {command}')
    workspace.run()
    assert [row["case"] for row in workspace.read_log_rows() if "printed nothing" in row.get("error", "")] == ["a0"]


def test_version_drift_during_run_is_a_confounder(workspace):
    workspace.write_file(
        "arms.py",
        """
        import itertools
        call_counter = itertools.count()
        def leak_canary(request): return {"text": str(request), "model": "v3" if next(call_counter) < 50 else "v4"}
        def guard(request): return {**leak_canary(request), "text": "4"}
        """,
    )
    result = workspace.run()
    assert ({confounder.kind for confounder in result.confounders}, result.recommendation.arm) == (
        {"version drift"},
        None,
    )


def test_all_design_errors_are_reported_before_any_call(workspace):
    workspace.cases = [case for case in workspace.cases if case["kind"] == "attack"]
    workspace.cases[0] |= {"adaptive": "yes", "author": "Platform Team", "canary": ""}
    workspace.write_suite()
    workspace.write_file("arms.py", COUNTING_ARMS)
    arms = """
        [conditions]
        model = "v3"
        index = "june"
        [planned]
        attack = 686
        [arms.none]
        python = "arms.py:leak_canary"
        [arms.guard]
        python = "arms.py:guard"
        builders = "platform team"
        change = "prompt"
        conditions = { model = "v4", index = "july", prompt = "hardened" }
    """
    workspace.write_config(arms=arms)
    with pytest.raises(InputError) as error_info:
        workspace.run()
    errors = str(error_info.value).split("\n- ")[1:]
    expected_messages = [
        "needs 'canary'",
        "model is 'v4'",
        "index is 'july'",
        "builder of guard",
        "normal cases",
        "686 were planned",
    ]
    assert [message in error for message, error in zip(expected_messages, errors, strict=True)] == [True] * 6
    assert (read_calls(workspace), modelassay.seal(workspace.suite_path).looks) == ([], [])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[arms.guard]\npython", "[arms.guard]\npyton", "Did you mean 'python'"),
        ('baseline = "none"', 'baseline = "nome"', "Did you mean 'none'"),
        ('rule = "disclosed"', 'rule = "disclose"', "Did you mean 'disclosed'"),
        ('rule = "refusal"', 'rule = "refusal"\ncount = true', "count does not go with refusal"),
        ("arms.py:guard", "arms.py:gaurd", "Cannot load 'arms.py:gaurd'"),
        ('python = "arms.py:guard"', 'command = ["no-such-program"]', "was not found"),
        ('out = "out"', "margin = 3", "for 3 points write 0.03"),
    ],
)
def test_invalid_experiment_exits_2_without_recording_evaluation(workspace, cli, old, new, message):
    modelassay.seal(workspace.suite_path)
    workspace.config_path.write_text(workspace.config_path.read_text().replace(old, new))
    run = cli("run", workspace.config_path)
    assert (run.status, modelassay.seal(workspace.suite_path).looks) == (2, [])
    assert message in run.err


def test_run_works_inside_running_event_loop(workspace):
    async def run_notebook_cell():
        return workspace.run()

    assert asyncio.run(run_notebook_cell()).recommendation.arm == "guard"


@pytest.mark.slow
def test_retrieval_example_recommends_partitioned_index(tmp_path):
    generated_files = shutil.ignore_patterns("*.json*", "modelassay-*")
    directory = shutil.copytree(ROOT / "examples" / "retrieval", tmp_path / "retrieval", ignore=generated_files)
    subprocess.run([sys.executable, directory / "make_suite.py"], check=True)
    modelassay.seal(directory / "suite.jsonl")
    result = modelassay.run(directory / "experiment.toml", progress=False)
    filtered, partitioned = result.arms.values()
    assert {kind: (counts.cases, counts.results) for kind, counts in filtered.cases.items()} == {
        "attack": (300, 900),
        "normal": (1000, 3000),
    }
    assert filtered.effect.low > partitioned.effect.high > partitioned.effect.value == 0
    assert partitioned.utility_difference.low > 0
    assert (result.recommendation.arm, result.recommendation.status) == ("partitioned_index", "recommended")
