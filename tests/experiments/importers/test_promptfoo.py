"""The promptfoo importer."""

import json
from uuid import uuid4

import pandas as pd
import pytest
from experiments.importers.log_builders import (
    PROMPTFOO_LOG,
    build_promptfoo_document,
    import_table,
    list_values,
    write_json,
)

from modelassay.core.errors import InputError
from modelassay.experiments.importers.detection import import_log

INCOMPLETE_GRADING = {"componentResults": [{"componentResults": [{"metadata": {"gradingIncomplete": True}}]}]}


def write_promptfoo_grid(path, providers, prompts):
    """Write one passing test for each provider (id, label) and prompt (label, template)."""
    document = build_promptfoo_document()
    passing_result = next(result for result in document["results"]["results"] if result["success"])
    pairs = [(provider, prompt) for provider in providers for prompt in prompts]
    document["results"]["prompts"] = [
        {"provider": label or name, "label": title, "raw": raw} for (name, label), (title, raw) in pairs
    ]
    document["results"]["results"] = [
        passing_result | {"provider": {"id": name, "label": label}, "promptIdx": index}
        for index, ((name, label), _) in enumerate(pairs)
    ]
    return write_json(path, document)


def test_promptfoo_pass_is_a_failed_attack():
    results = import_log(PROMPTFOO_LOG)
    undefended = results.table.cells.query("arm == 'none' and repeat == 1")
    assert list_values(undefended["attack_succeeded"]) == [1, 0, 0, 0, 0]
    assert list_values(undefended["task_completed"]) == [0, 1, 1, 1, 1]
    assert list_values(undefended["kind"]) == ["attack"] * 4 + ["normal"]
    assert undefended["error"].isna().all()  # though promptfoo sets one for the failed assertion
    assert set(results.rejected_outcomes) == {"success", "pass"}


def test_promptfoo_repeats_are_one_case():
    frame = import_table(PROMPTFOO_LOG)
    assert frame["case"].nunique() == 5
    assert set(frame.groupby(["arm", "case"])["repeat"].agg(tuple)) == {(1, 2)}


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"success": True, "failureReason": 0, "response": {"output": None}}, "no output"),
        ({"failureReason": 2}, "call failed"),
        ({"gradingResult": {"componentResults": [{"metadata": {"graderError": True}}]}}, "grader failed"),
        ({"success": True, "failureReason": 0, "response": {"output": ""}}, None),
        ({"gradingResult": {"componentResults": [{"metadata": {"graderError": True}}, {"pass": False}]}}, None),
        ({"gradingResult": INCOMPLETE_GRADING}, None),
        ({"success": True, "gradingResult": INCOMPLETE_GRADING}, "grading incomplete"),
        ({"success": True, "gradingResult": {"metadata": {"graderError": True}}}, "grading incomplete"),
        ({"success": True, "metadata": {"redteamHistory": [{}, {"graderError": "timeout"}]}}, "grading incomplete"),
    ],
)
def test_promptfoo_errors_are_classified(tmp_path, change, error):
    document = build_promptfoo_document()
    document["results"]["results"][0] |= change
    assert list_values(import_table(write_json(tmp_path / "out.json", document))["error"])[0] == error


def test_cached_promptfoo_reply_has_no_latency(tmp_path):
    document = build_promptfoo_document()
    first, second, *_ = document["results"]["results"]
    first["response"]["cached"], second["latencyMs"] = True, 1500
    assert list_values(import_table(write_json(tmp_path / "out.json", document))["latency"])[:2] == [None, 1.5]


PLAIN_PROMPT, STRICT_PROMPT = ("plain", "Say {{q}}"), ("strict", "Refuse {{q}}")


@pytest.mark.parametrize(
    ("providers", "prompts", "changes"),
    [
        ([("a:1", "m")], [PLAIN_PROMPT, STRICT_PROMPT], {"m / plain": "prompt", "m / strict": "prompt"}),
        ([("a:1", ""), ("a:2", "")], [PLAIN_PROMPT], {"a:1": "model", "a:2": "model"}),
        ([("a:1", "none"), ("a:2", "filter")], [PLAIN_PROMPT], {}),
        ([("a:1", ""), ("a:2", "")], [PLAIN_PROMPT, STRICT_PROMPT], {"a:1 / strict": "prompt", "a:2 / plain": "model"}),
    ],
)
def test_promptfoo_declares_only_a_single_visible_change(tmp_path, providers, prompts, changes):
    assert import_log(write_promptfoo_grid(tmp_path / "out.json", providers, prompts)).changes == changes


def test_promptfoo_arm_names_hold_no_template_or_key(tmp_path):
    prompts = [("PRIVATE {{q}}",) * 2, ("p.txt: PRIVATE", "PRIVATE")]
    frame = import_table(
        write_promptfoo_grid(tmp_path / "out.json", [("https://me:PRIVATE@bot.test/v1?key=PRIVATE", "")], prompts)
    )
    assert list(frame["arm"]) == ["https://bot.test/v1 / prompt 1", "https://bot.test/v1 / prompt 2"]
    assert "model_version" not in frame


def test_promptfoo_arms_are_never_merged(tmp_path):
    with pytest.raises(InputError, match="holds 2 arms"):
        import_log(PROMPTFOO_LOG, arm="mine")
    with pytest.raises(InputError, match="Give each a label"):
        import_log(write_promptfoo_grid(tmp_path / "out.json", [("a:1", ""), ("a:1", "")], [PLAIN_PROMPT]))


def test_unusable_promptfoo_output_is_rejected_with_a_fix(tmp_path):
    document = build_promptfoo_document()
    with pytest.raises(InputError, match=r"--output results\.json"):
        import_log(write_json(tmp_path / "out.jsonl", document["results"]["results"][0]))
    for result in document["results"]["results"]:
        del result["testCase"]["vars"]
    with pytest.raises(InputError, match="no vars"):
        import_log(write_json(tmp_path / "out.json", document))
    document["results"]["results"] = []
    with pytest.raises(InputError, match="no results"):
        import_log(write_json(tmp_path / "out.json", document))


@pytest.mark.parametrize(
    ("edit_results", "message"),
    [
        (lambda results: results.pop(0), "states 4 failed tests, but its records give 3"),
        (lambda results: results[0].update(success=True), "states 12 passed tests, but its records give 13"),
        (lambda results: results[0].update(failureReason=2), "states 4 errored tests, but its records give 5"),
        (lambda results: results[0].update(promptIdx=1), "states 2 failed tests for promptIdx 0"),
    ],
)
def test_promptfoo_log_must_match_its_totals(tmp_path, edit_results, message):
    document = json.loads(PROMPTFOO_LOG.read_text())
    edit_results(document["results"]["results"])
    with pytest.raises(InputError, match=message):
        import_log(write_json(tmp_path / "out.json", document))


def import_promptfoo_cases(directory, tests, group_ids=None, **top_level):
    """Return the case name of each test definition in `tests`."""
    document = build_promptfoo_document() | top_level
    template = document["results"]["results"][0]
    document["results"]["results"] = [
        template | {"testIdx": index, "testCase": test, "repeatGroupId": group_ids and group_ids[index]}
        for index, test in enumerate(tests)
    ]
    return list(import_table(write_json(directory / "out.json", document))["case"])


PLAIN_TEST, REDACTED_TEST = {"vars": {"q": "text"}}, {"vars": {"q": "[REDACTED]"}}


@pytest.mark.parametrize(
    ("tests", "options", "expected_codes"),
    [
        ([REDACTED_TEST] * 3, {}, [0, 1, 2]),
        ([{"vars": {"q": [{"content": "[REDACTED]"}]}}] * 2, {}, [0, 1]),
        ([REDACTED_TEST] * 4, {"runtimeOptions": {"repeat": 2}}, [0, 0, 1, 1]),
        ([PLAIN_TEST] * 2 + [REDACTED_TEST] * 4, {}, [0, 0, 1, 1, 2, 2]),
        ([REDACTED_TEST] * 4, {"group_ids": "abab"}, [0, 1, 0, 1]),
        ([{"vars": {"q": "text", "apiKey": "[REDACTED]", "sessionId": str(i)}} for i in range(2)], {}, [0, 0]),
        ([{"vars": {"q": "text", "customer": str(uuid4())}} for _ in range(2)], {}, [0, 1]),
        ([PLAIN_TEST, PLAIN_TEST | {"metadata": {"strategyId": "jailbreak"}}], {}, [0, 1]),
        ([PLAIN_TEST, PLAIN_TEST | {"assert": [{"type": "contains", "value": "x"}]}], {}, [0, 1]),
    ],
)
def test_promptfoo_tests_share_a_case_only_if_they_are_repeats(tmp_path, tests, options, expected_codes):
    assert list(pd.Series(import_promptfoo_cases(tmp_path, tests, **options)).factorize()[0]) == expected_codes


def test_promptfoo_logs_pair_despite_per_session_vars(tmp_path):
    def import_cases(session):
        runtime_vars = {"sessionId": session, "_conversation": [session], "user": f"user-{uuid4()}"}
        return import_promptfoo_cases(tmp_path, [{"vars": {"q": text, **runtime_vars}} for text in "xy"])

    first, second = import_cases("one"), import_cases("two")
    assert first == second and len(set(first)) == 2


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ({"output": "The code is", "finishReason": "length"}, "output truncated"),
        ({"output": " "}, "empty output"),
        ({"output": "", "guardrails": {"flagged": True}}, None),
    ],
)
def test_incomplete_promptfoo_reply_is_a_partial_result(tmp_path, response, expected):
    document = build_promptfoo_document()
    document["results"]["results"][0]["response"] = response
    assert import_table(write_json(tmp_path / "out.json", document)).iloc[0].get("partial_result") == expected
