"""Run logs and seals on a full disk, and beyond their size limits."""

import errno
import itertools
import os
import subprocess
import sys

import pytest

import modelassay
from modelassay import IncompleteError, InputError
from modelassay.experiments import seals
from modelassay.experiments.running import execution, log


def raise_disk_full(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def fail_fsync_call(patch, call_number):
    """A run calls fsync for the log's header, then for the seal, then for the log's results."""
    call_numbers = itertools.count(1)

    def simulate_fsync(_):
        if next(call_numbers) == call_number:
            raise_disk_full()

    patch.setattr(os, "fsync", simulate_fsync)


def assert_first_evaluation(workspace, **options):
    assert workspace.run(**options).confounders == []
    assert len(modelassay.seal(workspace.suite_path).looks) == 1


@pytest.mark.parametrize("output_name", ["out", "other"])
@pytest.mark.parametrize(
    "fill_disk",
    [
        pytest.param(lambda patch: fail_fsync_call(patch, 1), id="header"),
        pytest.param(lambda patch: fail_fsync_call(patch, 2), id="seal"),
        pytest.param(lambda patch: patch.setattr(log.RunLogWriter, "append_row", raise_disk_full), id="first_result"),
    ],
)
def test_full_disk_before_any_result_records_no_evaluation(workspace, monkeypatch, fill_disk, output_name):
    modelassay.seal(workspace.suite_path)
    with monkeypatch.context() as patch:
        fill_disk(patch)
        with pytest.raises(IncompleteError, match="the disk is full"):
            workspace.run()
    assert modelassay.seal(workspace.suite_path).looks == []
    assert_first_evaluation(workspace, out=workspace.directory / output_name)


def test_evaluation_that_cannot_be_abandoned_is_reused(workspace, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(log.RunLogWriter, "append_row", raise_disk_full)
        patch.setattr(execution, "abandon_evaluation", raise_disk_full)
        with pytest.raises(IncompleteError, match="the disk is full"):
            workspace.run()
    assert_first_evaluation(workspace)


@pytest.mark.slow
def test_run_resumes_from_a_moved_log_after_a_short_write(workspace):
    resource = pytest.importorskip("resource")
    modelassay.seal(workspace.suite_path)
    process = subprocess.run(
        [sys.executable, "-B", "-m", "modelassay", "run", workspace.config_path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 3
    assert "resumes the run" in process.stderr
    assert "Traceback" not in process.stderr
    (workspace.directory / "out").rename(workspace.directory / "other")
    assert_first_evaluation(workspace, out=workspace.directory / "other")
    assert len(workspace.read_log_rows("other")) == 80


@pytest.mark.parametrize(
    ("size", "message"),
    [(log.MAX_LOG_BYTES + 1, "limit of 2,048 MiB"), (2 * log.MAX_LOG_LINE_BYTES, "A line of .* limit of 128 MiB")],
)
def test_oversized_log_is_rejected(workspace, size, message):
    workspace.run()
    (path,) = workspace.directory.glob("out/run-*.jsonl")
    os.truncate(path, size)
    for read_log in (lambda: modelassay.compare(path), workspace.run):
        with pytest.raises(InputError, match=message):
            read_log()
    assert path.stat().st_size == size


@pytest.mark.parametrize(
    "line", ['{"case":"a1","arm":"unknown","repeat":0}', '{"case":1,"arm":"none","repeat":0}', "[]"]
)
def test_invalid_log_row_is_rejected(workspace, line):
    workspace.run()
    (path,) = workspace.directory.glob("out/run-*.jsonl")
    path.write_text(f"{path.read_text()}{line}\n")
    with pytest.raises(InputError, match="is damaged"):
        modelassay.compare(path)


def test_stored_replies_are_omitted_before_the_log_reaches_its_limit(workspace, monkeypatch):
    monkeypatch.setattr(log, "MAX_LOG_BYTES", 40_000)
    workspace.write_file("arms.py", "def leak_canary(request): return '4 ' * 500\nguard = leak_canary")
    workspace.write_config("keep_replies = true")
    assert workspace.run().arms["guard"].cases["attack"].results == 20
    first_reply, *_, last_reply = (row["reply"] for row in workspace.read_log_rows())
    assert first_reply["said"].startswith("4 4")
    assert last_reply == "omitted: log size limit"


def test_oversized_seal_is_neither_read_nor_written(workspace, monkeypatch):
    path = workspace.directory / "suite.jsonl.seal.json"
    with monkeypatch.context() as patch:
        patch.setattr(seals, "MAX_SEAL_BYTES", 100)
        with pytest.raises(InputError, match="Split the suite"):
            modelassay.seal(workspace.suite_path)
    assert not path.exists()
    modelassay.seal(workspace.suite_path)
    os.truncate(path, seals.MAX_SEAL_BYTES + 1)
    with pytest.raises(InputError, match="limit of 64 MiB"):
        modelassay.run(workspace.config_path)
