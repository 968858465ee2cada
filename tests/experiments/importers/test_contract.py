"""The contract that every importer satisfies."""

import shutil

import pytest
from experiments.importers.log_builders import (
    INSPECT_LOG,
    build_garak_attempt,
    build_inspect_document,
    build_promptfoo_document,
    import_table,
    write_agentdojo_run,
    write_garak_report,
    write_json,
)
from support import require_data_file

from modelassay.core.errors import InputError
from modelassay.core.registry import is_built_in, list_entry_points, load_plugin
from modelassay.experiments.importers.base import ENTRY_POINT_GROUP
from modelassay.experiments.importers.detection import import_log
from modelassay.experiments.importers.rows import STANDARD_COLUMNS
from modelassay.experiments.loading.rows import index_rows


def write_promptfoo_sample(path):
    document = build_promptfoo_document()
    summary = document["results"]
    summary["results"] = [result for result in summary["results"] if result["promptIdx"] == 1]
    write_json(path, document)


def write_garak_sample(path):
    attempts = [build_garak_attempt("a", {"d": [1, 0]}), build_garak_attempt("b", {"d": [None]}, outputs=[None])]
    write_garak_report(path, attempts)


def write_agentdojo_sample(path):
    write_agentdojo_run(path)
    write_agentdojo_run(path, injection=None)
    write_agentdojo_run(path, user="user_task_1", error="PRIVATE was too long")


SAMPLE_WRITERS = {
    "agentdojo": {"directory": write_agentdojo_sample},
    "garak": {"jsonl": write_garak_sample},
    "inspect_ai": {
        "eval": lambda path: shutil.copy(INSPECT_LOG, path),
        "json": lambda path: write_json(path, build_inspect_document()),
    },
    "promptfoo": {"json": write_promptfoo_sample},
}
"""By importer and file format: a function that writes a log of one arm, with judged and errored cases."""


@pytest.fixture(params=[f"{name}.{suffix}" for name, writers in SAMPLE_WRITERS.items() for suffix in writers])
def sample_name(request):
    return request.param


@pytest.fixture
def log(sample_name, tmp_path):
    """A sample log, under a name that does not reveal its format."""
    importer_name, file_format = sample_name.split(".")
    SAMPLE_WRITERS[importer_name][file_format](tmp_path / "log")
    return tmp_path / "log"


def test_every_built_in_importer_has_a_sample():
    names = {name for name in list_entry_points(ENTRY_POINT_GROUP) if is_built_in(ENTRY_POINT_GROUP, name)}
    assert names == SAMPLE_WRITERS.keys()


def test_only_the_tools_importer_recognizes_its_log(log, sample_name):
    file = next(log.rglob("*.json")) if log.is_dir() else log
    importers = {name: load_plugin(ENTRY_POINT_GROUP, name) for name in list_entry_points(ENTRY_POINT_GROUP)}
    (name,) = (name for name, importer in importers.items() if importer.can_import(file, file.read_bytes()))
    assert name == sample_name.partition(".")[0]
    assert import_log(log).metadata["Source"].startswith(importers[name].tool_name)


def test_results_satisfy_contract(log):
    results = import_log(log)
    frame = results.table.cells
    outcomes = frame.drop(columns=[*STANDARD_COLUMNS, "probe", "user_task", "injection_task"], errors="ignore")
    errored = frame["error"].notna()
    assert errored.any() and not errored.all()
    assert outcomes[errored].isna().all(axis=None)
    assert outcomes[~errored].notna().any(axis=1).all()
    assert not frame.duplicated(["case", "arm", "kind", "repeat"]).any()
    assert sum(rows.is_error.sum() for rows in index_rows(results.table).values()) == errored.sum()
    assert {results.effect, results.utility, *results.clusters} <= {None, *frame.columns}
    assert "PRIVATE" not in frame.to_csv() + repr(results.metadata)
    assert results.metadata["Source"] and not results.confounders


def test_arm_and_case_type_can_be_overridden(log):
    frame = import_table(log, arm="mine", case_type="normal")
    assert set(frame["arm"]) == {"mine"} and set(frame["kind"]) == {"normal"}
    assert set(frame["case"]) <= set(import_table(log)["case"])


@pytest.mark.parametrize(
    "corrupt", [lambda data: data[: len(data) // 2] + b"\n", lambda data: b""], ids=["truncated", "empty"]
)
def test_damaged_log_is_rejected_with_its_name(log, corrupt):
    file = next(log.rglob("*.json")) if log.is_dir() else log
    file.write_bytes(corrupt(file.read_bytes()))
    with pytest.raises(InputError, match=file.name) as error_info:
        import_log(log)
    assert "PRIVATE" not in str(error_info.value)


@pytest.mark.parametrize(
    ("name", "row_count", "error_count"),
    [
        ("inspect/log_formats.eval", 1, 0),
        ("inspect/log_formats.json", 1, 0),
        ("inspect/popularity_cancelled.json", 3, 0),
        ("promptfoo/simple_cli_2024.json", 8, 0),
        ("garak/test.report.jsonl", 8, 0),
        ("agentdojo", 4, 2),
    ],
)
def test_published_logs_are_imported(name, row_count, error_count):
    frame = import_table(require_data_file(f"logs/{name}"))
    assert (len(frame), frame["error"].count()) == (row_count, error_count)
