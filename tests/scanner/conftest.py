import json
import pickle
import struct
import tarfile
import warnings
from pathlib import Path

import joblib
import numpy as np
import pytest
from packing import compute_sha256, pack_zip

import modelassay

NCNN = b"7767517\n2 2\nInput data 0 1 data 0=4\nInnerProduct dense 1 1 data out 0=2 2=8\n"
PMML = b"""<?xml version="1.0" encoding="UTF-8"?>
<PMML xmlns="http://www.dmg.org/PMML-4_4" version="4.4">
  <DataDictionary><DataField name="x" optype="continuous" dataType="double"/></DataDictionary>
  <RegressionModel functionName="regression">
    <MiningSchema><MiningField name="x"/></MiningSchema>
    <RegressionTable intercept="0.5"><NumericPredictor name="x" coefficient="2.5"/></RegressionTable>
  </RegressionModel>
</PMML>
"""
OPENVINO = b"""<?xml version="1.0"?>
<net name="dense" version="11">
  <layers>
    <layer id="0" name="w" type="Const" version="opset1">
      <data element_type="f32" shape="2, 4" offset="0" size="32" />
    </layer>
  </layers>
</net>
"""


@pytest.fixture(scope="session")
def sample_directory(tmp_path_factory):
    """A directory of tiny models in every format."""
    directory = tmp_path_factory.mktemp("samples")
    with tarfile.open(Path(__file__).with_name("samples.tar.xz")) as archive:
        archive.extractall(directory, filter="data")
    with warnings.catch_warnings(action="ignore"):
        for write in (write_torch, write_onnx, write_estimators, write_by_specification, write_dlib):
            write(directory, np.random.default_rng(0))
    return directory


@pytest.fixture(scope="session")
def onnx_model(sample_directory):
    return (sample_directory / "model.onnx").read_bytes()


@pytest.fixture
def scan_files(tmp_path, monkeypatch):
    """A function that writes and scans a mapping of relative paths to bytes, or one file's bytes as `app`."""
    monkeypatch.chdir(tmp_path)

    def write_and_scan(files, **options):
        files = files if isinstance(files, dict) else {"app": files}
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content)
        return modelassay.scan(sorted({name.partition("/")[0] for name in files}), **options)

    return write_and_scan


@pytest.fixture
def apk_model_digest(onnx_model, tmp_path, monkeypatch):
    """The digest of the model in app.apk. The working directory also contains clean.zip and truncated.zip."""
    monkeypatch.chdir(tmp_path)
    Path("app.apk").write_bytes(pack_zip({"assets/m": onnx_model}))
    Path("clean.zip").write_bytes(pack_zip({"a": b"text"}))
    Path("truncated.zip").write_bytes(pack_zip({"a": b"text"})[:-9])
    return compute_sha256(onnx_model)


def write_torch(directory, rng):
    import torch

    torch.manual_seed(0)
    layer = torch.nn.Linear(4, 8)
    torch.save(layer.state_dict(), directory / "model.pt")
    torch.save(layer.half().state_dict(), directory / "old.pt", _use_new_zipfile_serialization=False)


def write_onnx(directory, rng):
    import onnx
    import onnxruntime
    from onnx import helper, numpy_helper
    from safetensors.numpy import save_file

    weights = rng.normal(size=(4, 100)).astype("f4")
    save_file({"weight": weights}, directory / "model.safetensors")
    graph_input, graph_output = (
        helper.make_tensor_value_info(name, 1, [1, size]) for name, size in (("x", 4), ("y", 100))
    )
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    graph = helper.make_graph([node], "dense", [graph_input], [graph_output], [numpy_helper.from_array(weights, "w")])
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, directory / "model.onnx")
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(directory / "model.ort"), 3
    onnxruntime.InferenceSession(directory / "model.onnx", options)
    (directory / "external").mkdir()
    onnx.save(model, directory / "external" / "model.onnx", save_as_external_data=True, location="tensors")


def write_estimators(directory, rng):
    import lightgbm
    import skops.io
    import xgboost
    from sklearn.ensemble import RandomForestClassifier

    rows = rng.normal(size=(60, 3))
    labels = rows[:, 0] > 0
    forest = RandomForestClassifier(2, random_state=0).fit(rows, np.where(labels, "yes", "no").astype(object))
    joblib.dump(forest, directory / "model.joblib")
    skops.io.dump(forest, directory / "model.skops")
    (directory / "model.pkl").write_bytes(pickle.dumps(forest))
    booster = xgboost.XGBClassifier(n_estimators=2, n_jobs=1).fit(rows, labels).get_booster()
    for suffix in ("json", "ubj"):
        booster.save_model(directory / f"xgboost.{suffix}")
    (directory / "xgboost-config.json").write_text(booster.save_config())
    lightgbm.LGBMClassifier(n_estimators=2, n_jobs=1, verbose=-1).fit(rows, labels).booster_.save_model(
        directory / "lightgbm.txt"
    )


def write_by_specification(directory, rng):
    """Write formats from their specifications. test_packages.py and the benchmark scan real files of them."""
    weights = rng.normal(size=8).astype("f4").tobytes()
    tensors = b"".join(struct.pack("<5i", 2, 1, 0, 4, 2) + name + weights for name in (b"a", b"b"))
    (directory / "model.ggml").write_bytes(b"lmgg" + struct.pack("<3i", 100, 4, 2) + tensors)
    hyperparameters = struct.pack("<14id", 793712314, 12, 4, 5, 5, 1, 5, 1, 3, 3, 0, 0, 0, 100, 1e-4)
    dictionary = struct.pack("<3i2q", 2, 1, 1, 9, -1) + b"word\0" + bytes(9) + b"__label__a\0" + bytes(8) + b"\1"
    (directory / "model.ftz").write_bytes(
        hyperparameters + dictionary + 2 * (struct.pack("<?2q", False, 2, 4) + weights)
    )
    manifest = [{"paths": ["group1-shard1of1.bin"], "weights": [{"name": "w", "shape": [4, 100], "dtype": "float32"}]}]
    sections = struct.pack("<4s2I3Id", b"FEAT", 32, 1, 0, 0, 0, 0.5) + b"CQDBCQDBLFRFAFRF"
    crfsuite_header = struct.pack("<4sI4s9I", b"lCRF", 96, b"FOMC", 100, 0, 1, 1, 48, 80, 84, 88, 92)
    (directory / "model.crfsuite").write_bytes(crfsuite_header + sections)
    (directory / "model.pmml").write_bytes(PMML)
    sharded_files = {
        "openvino/net.xml": OPENVINO,
        "openvino/net.bin": weights,
        "ncnn/net.param": NCNN,
        "ncnn/net.bin": bytes(4) + weights,
        "tfjs/model.json": json.dumps({"modelTopology": {"node": []}, "weightsManifest": manifest}).encode(),
        "tfjs/group1-shard1of1.bin": rng.normal(size=400).astype("f4").tobytes(),
    }
    for name, content in sharded_files.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_bytes(content)


def write_dlib(directory, rng):
    def encode_integers(*values):
        content = b""
        for value in values:
            magnitude = abs(value).to_bytes(max(1, (value.bit_length() + 7) // 8), "little")
            sign_bit = 0x80 if value < 0 else 0
            content += bytes([len(magnitude) | sign_bit]) + magnitude
        return content

    floats = b"".join(encode_integers(int(mantissa), -24) for mantissa in rng.integers(2**23, 2**24, 40))
    matrix = encode_integers(-40, -1) + floats
    (directory / "landmarks.dat").write_bytes(encode_integers(1) + matrix)
    (directory / "function.dat").write_bytes(matrix)
    layers = encode_integers(1, 12) + b"loss_metric_" + encode_integers(2, 2, 3, 15) + b"input_rgb_image"
    (directory / "network.dat").write_bytes(layers + floats)
