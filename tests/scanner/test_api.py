"""`modelassay.scan` and `scan_paths`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from packing import pack_zip

import modelassay
from modelassay.scanner.pipeline import scan_paths


@pytest.mark.parametrize("paths", [(), ([],), (None,), ("",), (b"bytes",)])
def test_missing_or_invalid_paths_are_rejected(paths):
    with pytest.raises(modelassay.InputError, match=r"^paths .* Pass "):
        modelassay.scan(*paths)


def test_on_model_receives_each_complete_model(apk_model_digest, sample_directory, onnx_model):
    calls = []
    paths = [Path("app.apk"), sample_directory / "external"]
    output = scan_paths(
        paths, {apk_model_digest: "public"}, on_model=lambda finding, file: calls.append((finding, file.read()))
    )
    assert (calls, len(output.findings)) == ([(output.findings[1], onnx_model)], 2)


def test_unreadable_file_is_not_inspected(apk_model_digest, monkeypatch):
    def raise_permission_error(*_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(Path, "open", raise_permission_error)
    assert "Permission denied" in modelassay.scan("clean.zip").not_inspected[0].reason


def test_symbolic_links_are_followed_only_to_files(sample_directory, tmp_path):
    (tmp_path / "model").symlink_to(sample_directory / "model.onnx")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "elsewhere").symlink_to(sample_directory)
    result = modelassay.scan(tmp_path)
    assert [entry.path for entry in (*result.findings, *result.not_inspected)] == [
        f"{tmp_path}/model",
        f"{tmp_path}/elsewhere",
    ]


def test_file_names_are_escaped_in_every_output(onnx_model, scan_files):
    name = "<script>x</script>\x1b[2J\nNo model was found."
    result = scan_files({os.fsdecode(b"caf\xe9"): pack_zip({name: onnx_model})})
    assert "<script>" not in result.to_html() + result._repr_html_()
    assert r"caf\udce9!/<script>x</script>\x1b[2J\nNo model" in str(result)
    assert json.loads(result.to_json())["findings"][0]["path"].endswith(name)


def test_scan_imports_no_heavy_library(apk_model_digest):
    code = "import sys, modelassay.cli; modelassay.scan('app.apk'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"sklearn", "pandas", "scipy", "torch", "onnx"}.isdisjoint(modules)
