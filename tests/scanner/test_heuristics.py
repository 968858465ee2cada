"""Suspected findings: raw weights and opaque data."""

import pickle

import numpy as np
import pytest
from packing import generate_noise, generate_weights, pack_zip, summarize_findings

import modelassay

WEIGHTS = generate_weights()


@pytest.mark.parametrize("dtype", ["f4", "f2", "bfloat16", "i1"])
def test_long_run_of_weights_is_suspected(dtype, scan_files):
    scaled_weights = (WEIGHTS * 500).round() if dtype == "i1" else WEIGHTS
    values = scaled_weights.astype("f4").view("u2")[1::2] if dtype == "bfloat16" else scaled_weights.astype(dtype)
    (finding,) = scan_files(generate_noise(300_001) + values.tobytes() + generate_noise(300_000)).findings
    assert (finding.format, finding.status) == ("weights", "suspected")
    assert abs(finding.offset - 300_001) < 2**15


def test_uniformly_initialized_weights_are_suspected(scan_files):
    content = np.random.default_rng(0).uniform(-0.1, 0.1, 50_000).astype("f4").tobytes()
    assert [(finding.format, finding.size) for finding in scan_files(content).findings] == [("weights", len(content))]


def test_weights_in_numpy_files_are_suspected(tmp_path):
    (tmp_path / "old.pkl").write_bytes(pickle.dumps([WEIGHTS.astype("f4")], 2))
    for name in ("model", "depths"):
        np.savez(tmp_path / name, table=WEIGHTS - 12)
    paths = [finding.path.removeprefix(str(tmp_path)) for finding in modelassay.scan(tmp_path).findings]
    assert paths == ["/model.npz!/table.npy", "/old.pkl!/bytes"]


def test_signals_and_ranges_are_not_weights(scan_files):
    wave = np.sin(np.arange(200_000) / 9) + WEIGHTS
    series = [
        wave.astype("f4"),
        (wave * 9000).astype("i2"),
        np.cumsum(WEIGHTS).astype("f4"),
        np.arange(9e4, dtype="f4"),
    ]
    assert scan_files({f"app/{index}": values.tobytes() for index, values in enumerate(series)}).findings == []


def test_high_entropy_data_is_suspected_only_with_a_runtime(scan_files):
    assets = {"assets/blob": generate_noise(200_000), "assets/photo": b"\xff\xd8\xff\xe0" + generate_noise(200_000)}
    apps = {
        "all/named.apk": pack_zip(assets | {"lib/libtensorflowlite_jni.so": b"\x7fELF"}),
        "all/linked.apk": pack_zip(assets | {"lib/libapp.so": b"\x7fELF" + bytes(60) + b"OrtGetApiBase\0"}),
        "all/plain.apk": pack_zip(assets),
    }
    assert summarize_findings(scan_files(apps)) == [
        (f"all/{app}.apk!/assets/blob", "opaque", "suspected") for app in ("linked", "named")
    ]
