"""Permissions, symlinks and write errors of output files."""

import errno
import os
import stat
import subprocess
import sys

import pytest
from filelock import FileLock, Timeout
from support import run_membership_audit

import modelassay
from modelassay import IncompleteError, InputError
from modelassay.core.files import lock_file, make_directory, write_files_atomically


@pytest.fixture(scope="module", autouse=True)
def default_umask():
    previous_umask = os.umask(0o022)
    yield
    os.umask(previous_umask)


@pytest.fixture(scope="module")
def audit_directory(tmp_path_factory):
    """An output directory whose cache directory already exists, and is readable by all users."""
    directory = tmp_path_factory.mktemp("audit")
    (directory / ".cache").mkdir()
    (directory / ".cache").chmod(0o755)
    return directory


@pytest.fixture(scope="module")
def result(leaky, audit_directory):
    options = {"only": "membership,inversion", "budget": 200, "out": audit_directory}
    return run_membership_audit(leaky.model, leaky.members, leaky.non_members, **options)


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def raise_os_error(code):
    def raise_error(*args, **kwargs):
        raise OSError(code, os.strerror(code), "some/file")

    return raise_error


def test_only_the_owner_can_read_per_record_files(result, tmp_path):
    (tmp_path / "record_risk.csv").touch(0o644)
    result.save(tmp_path)
    modes = {path.name: get_mode(path) for path in tmp_path.glob("re*")}
    assert modes == {"record_risk.csv": 0o600, "reconstructions.csv": 0o600, "report.html": 0o644, "report.json": 0o644}


@pytest.mark.usefixtures("result")
def test_only_the_owner_can_read_the_cache(audit_directory):
    assert get_mode(audit_directory / ".cache") == 0o700
    assert {get_mode(path) for path in (audit_directory / ".cache").iterdir()} == {0o600}


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_replaced_file_keeps_its_mode(tmp_path, mode):
    (tmp_path / "a").touch()
    (tmp_path / "a").chmod(mode)
    write_files_atomically(tmp_path, {"a": b"new"})
    assert (get_mode(tmp_path / "a"), (tmp_path / "a").read_bytes()) == (mode, b"new")


@pytest.mark.parametrize("target_exists", [True, False])
def test_history_and_report_are_written_through_symlinks(result, tmp_path, target_exists):
    (tmp_path / "shared").mkdir()
    for name in ("history.jsonl", "report.json"):
        (tmp_path / name).symlink_to(f"shared/{name}")
        if target_exists:
            (tmp_path / name).touch()
    result.save(tmp_path)
    for _ in range(2):
        modelassay.gate(result, at_most={"membership.auc": 0.99}, history=tmp_path / "history.jsonl")
    assert (tmp_path / "shared" / "report.json").read_text() == result.to_json() + "\n"
    assert len((tmp_path / "shared" / "history.jsonl").read_text().splitlines()) == 2
    assert {path.name for path in tmp_path.iterdir() if path.is_symlink()} == {"history.jsonl", "report.json"}


def test_symlinks_to_one_file_share_its_lock(tmp_path):
    (tmp_path / "link").symlink_to("target")
    with lock_file(tmp_path / "link"), pytest.raises(Timeout):
        FileLock(tmp_path / ".target.lock").acquire(timeout=0)


def test_named_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    descriptor = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write_files_atomically(tmp_path, {"pipe": b"content"})
    assert os.read(descriptor, 100) == b"content"
    os.close(descriptor)


def test_read_only_directory_is_rejected_before_any_write(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # chmod has no effect on root
    with pytest.raises(InputError, match="it is read-only"):
        make_directory(tmp_path)


@pytest.mark.parametrize(
    ("code", "error_type", "message"),
    [
        (errno.ENOSPC, IncompleteError, "the disk is full"),
        (errno.EDQUOT, IncompleteError, "the disk is full"),
        (errno.EROFS, InputError, "it is read-only"),
        (errno.EACCES, InputError, "it is read-only"),
    ],
)
@pytest.mark.parametrize("failing_call", ["os.mkdir", "os.fsync", "filelock.FileLock.acquire"])
def test_write_error_names_its_cause(result, tmp_path, monkeypatch, failing_call, code, error_type, message):
    monkeypatch.setattr(failing_call, raise_os_error(code))
    with pytest.raises(error_type, match=message):
        modelassay.gate(result, at_most={"membership.auc": 0.99}, history=tmp_path / "new" / "history.jsonl")
    assert not list(tmp_path.rglob("*.tmp"))


@pytest.mark.parametrize(
    ("code", "status", "message"),
    [(errno.ENOSPC, 3, "disk is full"), (errno.EROFS, 2, "read-only"), (errno.EACCES, 2, "denied for some/file")],
)
def test_command_line_explains_any_file_system_error(cli, monkeypatch, code, status, message):
    monkeypatch.setattr("modelassay.cli.app", raise_os_error(code))
    outcome = cli("demo")
    assert outcome.status == status
    assert message in outcome.err


@pytest.mark.parametrize("encoding", ["cp1252", pytest.param("ascii", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_output_to_a_non_utf8_pipe_succeeds(tmp_path, encoding):
    command = [sys.executable, "-m", "modelassay", "init", "--out", tmp_path / "计划.toml"]
    process = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": encoding})
    assert (process.returncode, process.stdout[:5]) == (0, b"Wrote"), process.stderr
