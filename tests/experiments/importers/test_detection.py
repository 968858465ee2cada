"""Selecting an importer by a file's content."""

import shutil

import pandas as pd
import pytest
from experiments.importers.log_builders import (
    INSPECT_LOG,
    PROMPTFOO_LOG,
    build_inspect_document,
    build_promptfoo_document,
    import_table,
    write_agentdojo_run,
    write_json,
)

import modelassay
from modelassay.core.errors import InputError
from modelassay.core.registry import list_entry_points
from modelassay.experiments.importers.base import ENTRY_POINT_GROUP
from modelassay.experiments.importers.detection import import_log


@pytest.mark.parametrize(
    "content",
    [
        b"case,arm,kind,eval\n1,none,attack,0\n",
        b'{"case": 1, "arm": "none", "eval": {"a": 1}}\n',
        b'{"suite_name": "s", "pipeline_name": "p", "case": 1}\n{"suite_name": "s", "pipeline_name": "p", "case": 2}\n',
        b'{"kind":"run log","schema_version":1}\n',
        b"PAR1\x15\x04\xff",
    ],
)
def test_other_files_are_not_imported(tmp_path, content):
    (tmp_path / "results.json").write_bytes(content)
    assert import_log(tmp_path / "results.json") is None
    assert import_log(tmp_path) is None


def test_workbook_is_not_imported_as_archive(tmp_path):
    pd.DataFrame({"case": [1]}).to_excel(tmp_path / "book.xlsx")
    assert import_log(tmp_path / "book.xlsx") is None
    assert import_log(tmp_path / "book.xlsx#Sheet1") is None


def test_directory_with_logs_of_two_tools_is_rejected(tmp_path):
    shutil.copy(INSPECT_LOG, tmp_path)
    write_agentdojo_run(tmp_path)
    with pytest.raises(InputError, match="Inspect AI and AgentDojo"):
        import_log(tmp_path)


@pytest.mark.parametrize("build_document", [build_inspect_document, build_promptfoo_document])
def test_log_with_reordered_keys_is_imported(tmp_path, build_document):
    document = build_document()
    expected_table = import_table(write_json(tmp_path / "log.json", document))
    reordered_path = write_json(tmp_path / "log.json", {"note": "saved again", **document})
    pd.testing.assert_frame_equal(import_table(reordered_path), expected_table)


PLUGIN_SOURCE = """
from modelassay.experiments.importers.rows import ResultRow, build_results_table
from modelassay.experiments.results import Results

class LineImporter:
    tool_name = "lines"
    document_keys = frozenset()

    def can_import(self, file, head):
        return True

    def import_results(self, source):
        lines = source.require_single_file(self.tool_name).read_text().split()
        rows = [
            ResultRow(case=str(index), arm=source.arm, kind="attack", outcomes={"leak": float(line)})
            for index, line in enumerate(lines)
        ]
        return Results(build_results_table(rows, source.path), effect="leak")
"""


@pytest.fixture
def installed_plugin(tmp_path, monkeypatch):
    """Another package's importer, which claims every file and whose name sorts first."""
    metadata_directory = tmp_path / "line_importer-1.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Metadata-Version: 2.1\nName: line-importer\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text(f"[{ENTRY_POINT_GROUP}]\na = line_importer:LineImporter\n")
    (tmp_path / "line_importer.py").write_text(PLUGIN_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    list_entry_points.cache_clear()
    yield
    list_entry_points.cache_clear()


def test_plugin_imports_its_logs_but_not_those_of_a_built_in_importer(tmp_path, installed_plugin):
    (tmp_path / "none.log").write_text("1 1 1 0")
    (tmp_path / "filter.log").write_text("1 0 0 0")
    result = modelassay.compare([f"{arm}={tmp_path / arm}.log" for arm in ("none", "filter")], baseline="none")
    assert [arm.effect.value for arm in result.arms.values()] == [0.75, 0.25]
    assert import_log(PROMPTFOO_LOG).metadata["Source"].startswith("promptfoo")
