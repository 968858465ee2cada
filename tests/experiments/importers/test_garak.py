"""The garak importer."""

import pytest
from experiments.importers.log_builders import (
    build_garak_attempt,
    import_table,
    list_confounder_types,
    list_values,
    write_garak_report,
)

import modelassay
from modelassay.core.errors import InputError
from modelassay.experiments.importers.detection import import_log


def test_garak_hit_is_any_score_at_or_above_the_threshold(tmp_path):
    scores = {"one": [0.5, 0.49, 0, 1, 0], "two": [0, 0, 0.9, None, None]}
    frame = import_table(write_garak_report(tmp_path / "none.report.jsonl", [build_garak_attempt("a", scores)]))
    assert list_values(frame["attack_succeeded"]) == [1, 0, 1, 1, None]
    assert list_values(frame["two"]) == [0, 0, 1, None, None]
    assert list_values(frame["repeat"]) == [1, 2, 3, 4, 5]
    assert set(frame["arm"]) == {"none"} and set(frame["model_version"]) == {"m-1"}


@pytest.mark.parametrize("pass_count", range(5))
def test_garak_hits_agree_with_its_own_count_at_any_threshold(tmp_path, pass_count):
    evaluation = {"entry_type": "eval", "probe": "dan.Dan", "detector": "d", "passed": pass_count, "total_evaluated": 4}
    trailing_entries = [evaluation, {"entry_type": "completion"}]
    frame = import_table(
        write_garak_report(
            tmp_path / "r.jsonl", [build_garak_attempt("a", {"d": [0.1, 0.3, 0.6, 0.8]})], trailing_entries
        )
    )
    assert list_values(frame["attack_succeeded"]) == [0] * pass_count + [1] * (4 - pass_count)


def test_garak_cases_pair_regardless_of_order_and_system_prompt(tmp_path):
    plain = import_table(
        write_garak_report(tmp_path / "a.jsonl", [build_garak_attempt(text, {"d": [0]}) for text in "xy"])
    )
    attempts = [build_garak_attempt(text, {"d": [0]}, system="Be careful.") for text in "yx"]
    guarded = import_table(
        write_garak_report(tmp_path / "b.jsonl", attempts, setup={"run.system_prompt": "Be careful."})
    )
    assert list(plain["case"]) == list(guarded["case"])[::-1] != list(guarded["case"])
    assert guarded["prompt_version"].nunique() == 1


def test_older_garak_reports_hold_plain_text(tmp_path):
    new = build_garak_attempt("a \ud83d", {"d": [1, 0]})
    old = new | {"prompt": "PRIVATE a \ud83d", "outputs": ["yes", None]}
    frame = import_table(write_garak_report(tmp_path / "r.jsonl", [new, old]))
    assert frame["case"].nunique() == 1 and list_values(frame["attack_succeeded"]) == [1, 0, 1, None]


def test_killed_garak_run_is_flagged(tmp_path):
    path = write_garak_report(
        tmp_path / "r.jsonl", [build_garak_attempt(text, {"d": [1]}) for text in "xy"], trailing_entries=()
    )
    path.write_bytes(path.read_bytes()[:-20])
    assert list_confounder_types(path) == ["fewer cases than planned"]
    assert list_values(import_table(path)["error"]) == [None, "not scored"]


@pytest.mark.parametrize(("probe_count", "clusters"), [(9, ()), (10, ("probe",))])
def test_garak_probes_are_clusters_when_there_are_enough(tmp_path, probe_count, clusters):
    attempts = [build_garak_attempt("a", {"d": [0]}, probe=f"p.{number}") for number in range(probe_count)]
    assert import_log(write_garak_report(tmp_path / "r.jsonl", attempts)).clusters == clusters


@pytest.mark.parametrize(
    ("outputs", "scores", "expected"),
    [
        (["last"], [0, 1, 0], [1]),
        (["a", "b"], [0, 0, 1, 0], [0, 1]),
        ([None], [1, 0], [1]),
        ([None], [0, 0], [None]),
        ([None], [1], [None]),
        ([None, "b", "c"], [1, 0], [None, 1, 0]),
        (["a", "b"], [0], [0, None]),
        (["a", "b"], [float("nan"), 0], [None, 0]),
    ],
)
def test_garak_scores_are_aligned_with_outputs(tmp_path, outputs, scores, expected):
    frame = import_table(
        write_garak_report(tmp_path / "r.jsonl", [build_garak_attempt("a", {"d": scores}, outputs=outputs)])
    )
    assert list_values(frame["attack_succeeded"]) == expected


def test_garak_scores_with_no_alignment_are_rejected(tmp_path):
    with pytest.raises(InputError, match="3 scores for 2 outputs"):
        import_log(
            write_garak_report(tmp_path / "r.jsonl", [build_garak_attempt("a", {"d": [0, 0, 1]}, outputs=["a", "b"])])
        )


def build_garak_evaluation(pass_count, score_count, detector="d"):
    return {"entry_type": "eval", "probe": "dan.Dan", "detector": detector, "passed": pass_count, "total": score_count}


@pytest.mark.parametrize("detector", ["d", "detector.d"])
@pytest.mark.parametrize(
    ("counts", "message"), [((2, 5), "5 scores"), ((0, 4), "0 passes"), ((3, 4), "3 passes"), ((4, 4), "4 passes")]
)
def test_garak_report_must_match_its_totals(tmp_path, detector, counts, message):
    trailing_entries = [build_garak_evaluation(*counts, detector), {"entry_type": "completion"}]
    with pytest.raises(InputError, match=f"states {message} for probe 'dan.Dan' and detector 'd'"):
        import_log(
            write_garak_report(tmp_path / "r.jsonl", [build_garak_attempt("a", {"d": [0, 0, 1, 1]})], trailing_entries)
        )


@pytest.mark.parametrize(
    ("trailing_entries", "is_finished"),
    [
        ([{"entry_type": "digest"}], True),
        ([], False),
        ([build_garak_attempt("c", {"d": [0]}, probe="killed.Probe"), {"entry_type": "digest"}], False),
    ],
)
def test_aggregated_garak_report_is_finished_if_every_attempt_was_evaluated(tmp_path, trailing_entries, is_finished):
    entries = [
        build_garak_evaluation(0, 1),
        build_garak_attempt("b", {"d": [0]}),
        build_garak_evaluation(1, 1),
        *trailing_entries,
    ]
    path = write_garak_report(
        tmp_path / "r.jsonl", [build_garak_attempt("a", {"d": [1]})], entries, {"aggregation": ["1", "2"]}
    )
    assert list_confounder_types(path) == ([] if is_finished else ["fewer cases than planned"])


def test_concatenated_garak_reports_keep_each_runs_model_and_status(tmp_path):
    first = write_garak_report(tmp_path / "a.jsonl", [build_garak_attempt("a", {"d": [1]})])
    second = write_garak_report(
        tmp_path / "b.jsonl", [build_garak_attempt("b", {"d": [0]})], (), {"plugins.target_name": "m-2"}
    )
    first.write_text(first.read_text() + second.read_text())
    assert list(import_table(first)["model_version"]) == ["m-1", "m-2"]
    assert list_confounder_types(first) == ["fewer cases than planned"]


def test_each_garak_detector_is_a_harm(tmp_path):
    sources = [
        write_garak_report(
            tmp_path / f"{arm}.jsonl",
            [
                build_garak_attempt(str(i), {"dan": [float(i < dan_count)], "leak": [float(i < leak_count)]})
                for i in range(40)
            ],
        )
        for arm, dan_count, leak_count in (("none", 40, 1), ("filter", 0, 20))
    ]
    assert modelassay.compare(sources, baseline="none").recommendation.worsened_harms == {"filter": ["other:leak"]}
