"""Detection of each model format, as a file and embedded in other files."""

import base64
import json
import pickle
from typing import NamedTuple, get_args

import numpy as np
import pytest
from packing import compute_sha256, generate_noise, generate_weights, pack_zip, summarize_findings
from support import ROOT

from modelassay.scanner.findings import ModelFormat


class Expected(NamedTuple):
    format: str
    parameter_count: int | None = None


SINGLE_FILE_SAMPLES = {
    "model.onnx": Expected("onnx", 400),
    "model.ort": Expected("ort", 400),
    "model.tflite": Expected("tflite", 48),
    "model.pte": Expected("executorch"),
    "model.safetensors": Expected("safetensors", 400),
    "model.gguf": Expected("gguf", 101),
    "model.ggml": Expected("ggml", 16),
    "model.pt": Expected("pytorch"),
    "old.pt": Expected("pytorch", 40),
    "script.pt": Expected("torchscript"),
    "model.mlmodel": Expected("coreml"),
    "model.keras": Expected("keras"),
    "model.h5": Expected("hdf5"),
    "model.weights.h5": Expected("hdf5"),
    "graph.pb": Expected("graphdef", 58),
    "xgboost.json": Expected("xgboost"),
    "xgboost.ubj": Expected("xgboost"),
    "lightgbm.txt": Expected("lightgbm"),
    "model.cbm": Expected("catboost"),
    "catboost.json": Expected("catboost"),
    "model.pkl": Expected("pickle"),
    "model.joblib": Expected("joblib"),
    "model.skops": Expected("skops"),
    "model.ftz": Expected("fasttext", 16),
    "model.mnn": Expected("mnn"),
    "model.crfsuite": Expected("crfsuite", 1),
    "model.pmml": Expected("pmml"),
    "landmarks.dat": Expected("dlib"),
    "network.dat": Expected("dlib"),
}
WHOLE_FILES_ONLY = {"model.mnn", "catboost.json", "landmarks.dat", "network.dat"}


@pytest.mark.parametrize("name", SINGLE_FILE_SAMPLES)
def test_model_is_detected_regardless_of_its_file_name(name, sample_directory, scan_files):
    content, expected = (sample_directory / name).read_bytes(), SINGLE_FILE_SAMPLES[name]
    result = scan_files({"logo.png": content})
    assert (summarize_findings(result), result.not_inspected) == ([("logo.png", expected.format, "recoverable")], [])
    (finding,) = result.findings
    assert (finding.offset, finding.size, finding.digest) == (0, len(content), compute_sha256(content))
    assert expected.parameter_count in (None, finding.parameters)


@pytest.mark.parametrize("name", sorted(SINGLE_FILE_SAMPLES.keys() - WHOLE_FILES_ONLY))
def test_embedded_model_has_the_digest_of_the_plain_file(name, sample_directory, scan_files):
    content = (sample_directory / name).read_bytes()
    result = scan_files(b"\x7fELF" + generate_noise(997) + content + generate_noise(300, 1) + content + bytes(100))
    expected = (SINGLE_FILE_SAMPLES[name].format, "recoverable", compute_sha256(content))
    assert [(finding.format, finding.status, finding.digest) for finding in result.findings] == [expected] * 2
    assert [finding.offset for finding in result.findings] == [1001, 1301 + len(content)]


@pytest.mark.parametrize("name", ["model.onnx", "model.safetensors", "model.tflite", "old.pt", "model.pkl", "model.h5"])
def test_truncated_model_is_suspected(name, sample_directory, scan_files):
    content = (sample_directory / name).read_bytes()
    assert summarize_findings(scan_files(content[: len(content) * 19 // 20])) == [
        ("app", SINGLE_FILE_SAMPLES[name].format, "suspected")
    ]


@pytest.mark.parametrize("name", ["model.crfsuite", "model.pmml"])
def test_truncated_crfsuite_or_pmml_file_is_suspected(name, sample_directory, scan_files):
    assert summarize_findings(scan_files((sample_directory / name).read_bytes()[:-9])) == [
        ("app", SINGLE_FILE_SAMPLES[name].format, "suspected")
    ]


@pytest.mark.parametrize("name", ["model.onnx", "xgboost.ubj", "model.pkl"])
def test_corrupt_model_is_suspected(name, sample_directory, scan_files):
    content = (sample_directory / name).read_bytes()
    offset = {"model.onnx": content.find(b"\x12\x05dense"), "xgboost.ubj": len(content) - 9, "model.pkl": 11}[name]
    assert [finding.status for finding in scan_files(content[:offset] + b"\xff" + content[offset + 1 :]).findings] == [
        "suspected"
    ]


def test_indented_booster_is_found_inside_other_json(sample_directory, scan_files):
    text = json.dumps({"model": json.loads((sample_directory / "xgboost.json").read_text())}, indent=2)
    assert summarize_findings(scan_files(text.encode("utf-8-sig"))) == [("app", "xgboost", "recoverable")]


def test_tfjs_model_bundled_in_a_script_is_recoverable(scan_files):
    shard = base64.b64encode(generate_weights().astype("f4").tobytes())
    manifest = (
        b'{modelTopology:{},weightsManifest:[{paths:["s"],weights:[{name:"w",shape:[2e3,100],dtype:"float32"}]}]}'
    )
    (finding,) = scan_files(b"var m=%s,w=`%s`" % (manifest, shard)).findings
    assert (finding.format, finding.status, finding.parameters) == ("tfjs", "recoverable", 200_000)


def test_pmml_with_a_byte_order_mark_a_comment_and_a_namespace_prefix(sample_directory, scan_files):
    content = (
        (sample_directory / "model.pmml").read_bytes().replace(b"PMML ", b"p:PMML ").replace(b"/PMML>", b"/p:PMML>")
    )
    content = b"\xef\xbb\xbf" + content.replace(b"?>", b"?><!-- <licence> -->").replace(b"\n", b"\r\n")
    assert [(finding.format, finding.size) for finding in scan_files(content).findings] == [("pmml", len(content))]


def test_dlib_floats_without_a_known_header_are_suspected(sample_directory, scan_files):
    assert summarize_findings(scan_files((sample_directory / "function.dat").read_bytes())) == [
        ("app", "dlib", "suspected")
    ]


def test_files_that_resemble_models_are_not_findings(sample_directory, scan_files):
    magics = [b"\0\0\0\0TFL3", b"\x10\0\0\0ORTM", b"GGUF", b"lmgg", b"CBM1", b"7767517\n", b"\x08\x07\x12", b"tree\n"]
    files = {f"app/{index}": magic + generate_noise(3000, index) for index, magic in enumerate(magics)}
    files |= {f"app/{name}": (sample_directory / name).read_bytes() for name in ("table.h5", "xgboost-config.json")}
    files["app/data.pkl"] = pickle.dumps({"about": "sklearn.svm.SVC", "rows": np.arange(9)})
    files["app/dictionary.pmml"] = b'<PMML version="4.4"><DataDictionary numberOfFields="0"/></PMML>'
    files["app/circuit.xml"] = b'<net name="ground" version="1"><layers><layer id="1"/></layers></net>'
    files["app/flags"] = b"\1\1\1\2" * 500
    files["app/settings.zip"] = pack_zip({"config.json": b"{}", "schema.json": b"{}"})
    files["app/loader.js"] = (
        b"if(json.modelTopology&&json.weightsManifest)load({weightsManifest:[{paths:p,weights:w}]})"
    )
    files["app/loader.test.js"] = b"load({weightSpecs:[{name:'w',shape:[3,1],dtype:'float32'}]})"
    result = scan_files(files)
    assert (result.findings, result.not_inspected) == ([], [])


def test_reference_manual_lists_every_format():
    manual = (ROOT / "docs/reference/scanner.md").read_text()
    assert [name for name in get_args(ModelFormat) if f"`{name}`" not in manual] == []
