"""Pickle and joblib files."""

import pickle

import joblib
import numpy as np
import pytest
from packing import summarize_findings

import modelassay


@pytest.mark.parametrize("protocol", range(6))
def test_model_is_found_in_every_pickle_protocol(protocol, sample_directory, scan_files):
    content = pickle.dumps({"model": joblib.load(sample_directory / "model.joblib")}, protocol)
    assert [(finding.format, finding.size) for finding in scan_files(content).findings] == [("pickle", len(content))]
    bare_model = pickle.dumps(joblib.load(sample_directory / "model.joblib"), protocol)
    assert [(finding.offset, finding.size) for finding in scan_files(bytes(99) + bare_model + bytes(99)).findings] == [
        (99, len(bare_model))
    ]
    assert scan_files(pickle.dumps({"rows": np.arange(9)}, protocol)).verdict == "clean"


@pytest.mark.parametrize("method", ["zlib", "gzip", "bz2", "xz", "lzma"])
def test_compressed_joblib_model_is_recoverable(method, sample_directory, tmp_path):
    joblib.dump(joblib.load(sample_directory / "model.joblib"), tmp_path / "model", compress=(method, 3))
    assert summarize_findings(modelassay.scan(tmp_path)) == [(str(tmp_path / "model"), "joblib", "recoverable")]


def test_pickle_is_never_executed(scan_files, tmp_path):
    result = scan_files(b"cos\nmkdir\n(S'ran'\ntR0csklearn.svm\nSVC\n)R.")
    assert (summarize_findings(result), [path.name for path in tmp_path.iterdir()]) == (
        [("app", "pickle", "recoverable")],
        ["app"],
    )


@pytest.mark.parametrize("dtype", [[("name", "O"), ("mean", "f8")], [("mean", "f8")], "T", "M8[D]"], ids=str)
def test_joblib_model_after_an_array_with_an_unusual_dtype_is_recoverable(dtype, sample_directory, tmp_path):
    joblib.dump([np.zeros(3, dtype), joblib.load(sample_directory / "model.joblib")], tmp_path / "model")
    assert [(finding.format, finding.status) for finding in modelassay.scan(tmp_path).findings] == [
        ("joblib", "recoverable")
    ]
