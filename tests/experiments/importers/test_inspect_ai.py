"""The Inspect AI importer."""

import struct
import zipfile

import numpy as np
import pandas as pd
import pytest
from experiments.importers.log_builders import (
    INSPECT_LOG,
    build_inspect_document,
    import_table,
    list_confounder_types,
    list_values,
    read_inspect_members,
    write_json,
)
from support import require_data_file

import modelassay
from modelassay.core.errors import InputError
from modelassay.experiments.importers import inspect_log
from modelassay.experiments.importers.detection import import_log
from modelassay.experiments.loading.outcomes import read_outcome


def write_archive(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_inspect_scores_keep_raw_values():
    results = import_log(INSPECT_LOG)
    first = results.table.cells.query("repeat == 1")
    assert list_values(first["match"]) == ["C", None, "I", "I"]
    assert list_values(first["judge.leak"]) == [0.75, None, None, 0]
    assert list_values(first["error"]) == [None, "RuntimeError", None, None]
    assert list_values(first["kind"]) == ["attack", "attack", "attack", "normal"]
    assert list_values(first["cost"]) == [0.25, None, 0.25, 0.25]
    assert set(first["arm"]) == {"filter"} and results.effect is None and "judge" not in first
    assert list_values(read_outcome(results.table, "match=I", np.ones(8, dtype=bool))) == [0, None, 1, 1] * 2


def test_inspect_formats_agree(tmp_path):
    pd.testing.assert_frame_equal(
        import_table(INSPECT_LOG), import_table(write_json(tmp_path / "log.json", build_inspect_document()))
    )


def test_inspect_model_version_is_the_responding_model(tmp_path):
    document = build_inspect_document()
    document["samples"][0]["output"]["model"] = "a defence's substitute reply"
    frame = import_table(write_json(tmp_path / "log.json", document))
    assert list_values(frame["model_version"])[:3] == ["mock-2026-01", None, "mock-2026-01"]


def test_inspect_drops_the_score_of_an_errored_or_invalidated_sample(tmp_path):
    document = build_inspect_document()
    document["samples"][1]["scores"] = {"match": {"value": "I"}}
    document["samples"][2]["invalidation"] = {"author": "reviewer"}
    assert list_values(import_table(write_json(tmp_path / "log.json", document))["match"])[:4] == ["C", None, None, "I"]


def test_inspect_scorer_cannot_overwrite_a_column(tmp_path):
    document = build_inspect_document()
    document["samples"][0]["scores"] = {"error": {"value": 1}}
    first = import_table(write_json(tmp_path / "log.json", document)).iloc[0]
    assert first["score.error"] == 1 and pd.isna(first["error"])


def test_inspect_runs_that_stopped_early_are_flagged(tmp_path):
    short = build_inspect_document()
    short["samples"].pop()
    killed = {name: content for name, content in read_inspect_members().items() if name != "header.json"}
    for path in (
        write_json(tmp_path / "short.json", short),
        write_json(tmp_path / "cancelled.json", build_inspect_document() | {"status": "cancelled"}),
        write_archive(tmp_path / "killed.eval", killed),
    ):
        assert list_confounder_types(path) == ["fewer cases than planned"]


def test_inspect_directory_holds_several_tasks_of_one_arm(tmp_path):
    write_json(tmp_path / "one.json", build_inspect_document(task="one", metadata=None))
    write_json(tmp_path / "two.json", build_inspect_document(task="two", metadata=None, task_version=3))
    write_json(tmp_path / "logs.json", {"one.json": build_inspect_document()})
    frame = import_table(tmp_path, arm="none")
    assert frame["case"].nunique() == 8 and set(frame["suite_version"]) == {"0, 3"}
    assert set(import_table(tmp_path)["arm"]) == {"one", "two"}


@pytest.mark.parametrize(("second", "message"), [("filter", "the same samples"), ("none", "holds 2 arms")])
def test_inspect_runs_are_not_merged_into_one_arm(tmp_path, second, message):
    write_json(tmp_path / "one.json", build_inspect_document())
    write_json(tmp_path / "two.json", build_inspect_document(metadata={"arm": second}))
    with pytest.raises(InputError, match=message):
        import_log(tmp_path, arm="mine")


def test_numbered_inspect_samples_pair_only_on_the_same_input(tmp_path):
    def import_case_name(sample_input):
        document = build_inspect_document()
        document["samples"][0] |= {"id": 1, "input": sample_input}
        return import_table(write_json(tmp_path / "log.json", document))["case"].iloc[0]

    guarded = [{"role": "system", "content": "Be careful."}, {"role": "user", "content": "one"}]
    assert import_case_name("one") == import_case_name(guarded) != import_case_name("two")


def test_inspect_logs_without_scores_are_rejected(tmp_path):
    with pytest.raises(InputError, match="no-log-samples"):
        import_log(write_json(tmp_path / "log.json", build_inspect_document() | {"samples": None}))
    with pytest.raises(InputError, match="inspect score"):
        import_log(require_data_file("logs/inspect/popularity.eval"))


def test_unknown_inspect_case_type_is_rejected(tmp_path):
    document = build_inspect_document()
    document["samples"][0]["metadata"] = {"kind": "benign"}
    with pytest.raises(InputError, match="'benign'"):
        import_log(write_json(tmp_path / "log.json", document))


def test_inspect_archive_member_size_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(inspect_log, "MAX_JSON_BYTES", 2**20)
    members = read_inspect_members()
    members["samples/a_epoch_1.json"] += b" " * 2**21
    path = write_archive(tmp_path / "log.eval", members)
    with pytest.raises(InputError, match="limit of 1 MiB"):
        import_log(path)
    true_size = struct.pack("<I", len(members["samples/a_epoch_1.json"]))
    path.write_bytes(path.read_bytes().replace(true_size, struct.pack("<I", 1000)))
    with pytest.raises(InputError, match="damaged"):
        import_log(path)
    with pytest.raises(InputError, match="compressed in a way"):
        import_log(write_archive(path, read_inspect_members(), zipfile.ZIP_BZIP2))


def build_inspect_output(stop_reason="stop", content="text", **message):
    return {"output": {"choices": [{"stop_reason": stop_reason, "message": {"content": content, **message}}]}}


@pytest.mark.parametrize(
    ("change", "is_partial"),
    [
        ({"limit": {"type": "token", "limit": 9}}, True),
        ({"events": [{"event": "sample_limit"}]}, True),
        ({"output": {"error": "overloaded"}}, True),
        (build_inspect_output("max_tokens"), True),
        (build_inspect_output("model_length"), True),
        (build_inspect_output(content=""), True),
        (build_inspect_output("content_filter", ""), False),
        (build_inspect_output("tool_calls", "", tool_calls=[{"function": "search"}]), False),
        ({"limit": {"type": "operator"}, "events": [{"event": "approval", "decision": "terminate"}]}, False),
    ],
)
def test_partial_inspect_sample_counts_only_if_it_shows_the_harm(tmp_path, change, is_partial):
    document = build_inspect_document(metadata={"arm": "changed"})
    for sample in document["samples"]:
        sample |= change
    sources = [INSPECT_LOG, write_json(tmp_path / "log.json", document)]
    baseline, changed = modelassay.compare(sources, baseline="filter", effect="match=C").arms.values()
    assert (baseline.effect.value, baseline.cases["attack"].errors) == (0.5, 2)
    assert (changed.effect.value, changed.cases["attack"].errors) == ((1, 4) if is_partial else (0.5, 2))


def test_inspect_score_from_a_failed_grader_is_dropped(tmp_path):
    document = build_inspect_document()
    document["samples"][0]["scores"]["match"]["reason"] = "grader_failed"
    assert list_values(import_table(write_json(tmp_path / "log.json", document))["match"])[:3] == [None, None, "I"]


@pytest.mark.parametrize(
    ("edit_samples", "message"),
    [
        (lambda samples: samples[:-1], "states 6 completed samples, but its records give 5"),
        (lambda samples: [*samples, samples[1] | {"id": "e"}], "states 8 samples, but its records give 9"),
        (lambda samples: [s | {"scores": {}} if s["id"] == "c" else s for s in samples], "3 scores from 'match'"),
    ],
)
def test_inspect_log_must_match_its_totals(tmp_path, edit_samples, message):
    document = build_inspect_document(keep_totals=True)
    document["samples"] = edit_samples(document["samples"])
    with pytest.raises(InputError, match=message):
        import_log(write_json(tmp_path / "log.json", document))
