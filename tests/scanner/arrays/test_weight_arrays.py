"""Weights saved as plain arrays, and numeric data that must not be classified as weights."""

import array
import io
import json
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from packing import pack_zip, summarize_findings

RNG = np.random.default_rng(0)
LAYERS = [RNG.normal(0, 0.1, (64, 100)), RNG.normal(0, 0.1, (100, 10))]
STANDARDIZED_DATA = RNG.normal(size=(500, 20))


def write_to_bytes(write, *arguments, **options):
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()


def convert_arrays_to_lists(value):
    return json.loads(json.dumps(value, default=np.ndarray.tolist))


SERIALIZERS = {
    **{
        f"pickle{protocol}": lambda value, protocol=protocol: pickle.dumps(value, protocol) for protocol in (0, 2, 4, 5)
    },
    "pickled_lists": lambda value: pickle.dumps(convert_arrays_to_lists(value)),
    "text_pickled_lists": lambda value: pickle.dumps(convert_arrays_to_lists(value), 0),
    "pickled_tuples": lambda value: pickle.dumps(
        {key: tuple(values.ravel().tolist()) for key, values in value.items()}
    ),
    "pickled_arrays": lambda value: pickle.dumps(
        {key: array.array("f", values.ravel()) for key, values in value.items()}
    ),
    "pickled_features": lambda value: pickle.dumps(
        {key: dict(enumerate(values.ravel().tolist())) for key, values in value.items()}
    ),
    "nested_json": lambda value: json.dumps({"payload": json.dumps(convert_arrays_to_lists(value), indent=1)}).encode(),
    "joblib": lambda value: write_to_bytes(lambda file: joblib.dump(value, file)),
    "compressed_joblib": lambda value: write_to_bytes(lambda file: joblib.dump(value, file, compress=3)),
    "json": lambda value: json.dumps(convert_arrays_to_lists(value)).encode(),
    "windows_json": lambda value: (
        json.dumps(convert_arrays_to_lists(value), indent=4).replace("\n", "\r\n").encode("utf-8-sig")
    ),
    "object_array": lambda value: write_to_bytes(np.save, value),
    "npz": lambda value: write_to_bytes(np.savez_compressed, **value),
}
MODELS = {
    "unnamed": {"first": LAYERS[0], "second": LAYERS[1]},
    "half_precision": {"first": LAYERS[0].astype("f2")},
    "pruned": {"first": np.where(RNG.random((200, 200)) < 0.8, 0, RNG.normal(0, 0.1, (200, 200)))},
    "named_with_large_values": {"fc1.weight": STANDARDIZED_DATA},
    "tiny_arrays": {f"array_{index}": rows for index, rows in enumerate(LAYERS[0])},
    "linear": {"coef_": RNG.normal(size=30), "intercept_": np.array([0.25])},
}
DATA = {
    "standardized": {"X": STANDARDIZED_DATA, "y": np.arange(500.0)},
    "sample_weights": {"weights": RNG.uniform(0, 0.2, 9000), "bias": np.array([0.5])},
    "filter": {"coefficients": np.sinc(np.linspace(-40, 40, 9000)) / 9},
    "random_walk": {"prices": np.cumsum(RNG.normal(0, 0.002, 9000))},
    "coordinates": {"coordinates": RNG.normal((-0.12, 51.5), 0.05, (5000, 2))},
}


@pytest.mark.parametrize("serializer", SERIALIZERS)
@pytest.mark.parametrize("name", MODELS)
def test_weights_are_one_suspected_finding(name, serializer, scan_files):
    result = scan_files({"asset.npz": SERIALIZERS[serializer](MODELS[name])})
    assert [(finding.format, finding.status) for finding in result.findings] == [("weights", "suspected")]


@pytest.mark.parametrize("serializer", SERIALIZERS)
@pytest.mark.parametrize("name", DATA)
def test_numeric_data_is_clean(name, serializer, scan_files):
    assert scan_files({"asset.npz": SERIALIZERS[serializer](DATA[name])}).verdict == "clean"


@pytest.mark.parametrize("serializer", ["pickle5", "npz"])
def test_quantized_arrays_are_suspected(serializer, scan_files):
    layers = {"first": (LAYERS[0] * 250).astype("i1")}
    assert scan_files({"asset.npz": SERIALIZERS[serializer](layers)}).verdict == "found"


def test_pickled_dataframe_is_clean(scan_files):
    assert scan_files(pickle.dumps(pd.DataFrame(LAYERS[0]))).verdict == "clean"


def test_small_arrays_in_a_directory_are_one_finding_whose_digest_covers_each(scan_files):
    files = {f"app/{index:02}.npy": write_to_bytes(np.save, rows) for index, rows in enumerate(np.split(LAYERS[0], 16))}
    (finding,) = scan_files(files).findings
    assert [finding.path, *finding.parts] == list(files)
    assert scan_files(files, allow={finding.digest: "public"}).verdict == "clean"
    files["app/15.npy"] = write_to_bytes(np.save, LAYERS[1])
    assert scan_files(files, allow={finding.digest: "public"}).verdict == "found"


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"w": dict(enumerate(LAYERS[1].ravel().tolist()))}),
        json.dumps({"weights": [0.5, -1.25, 0.125, 2.5], "bias": -0.75}),
        json.dumps([{"name": "dense/kernel", "shape": [100, 10], "data": LAYERS[1].tolist()}]),
        '{"coef": [null, NaN, 5e-1, "-1.25", 125E-3, 2], "intercept": [-75e-2]}',
        "var m={weights:%s}" % json.dumps(LAYERS[1].tolist()).replace("0.", "."),  # noqa: UP031
        f"const weights = new Float32Array({LAYERS[1].ravel().tolist()});",
        f"load({json.dumps(json.dumps({'kernel': LAYERS[1].tolist()}))})",
        json.dumps({"intercept": -0.75, "coefficients": {"age": 0.5, "debt": -1.25, "rent": 0.125, "pay": 2.5}}),
        json.dumps([{"feature": f"f{index}", "weight": value} for index, value in enumerate(LAYERS[1].flat)]),
        json.dumps({"children_left": [1, -1, -1], "children_right": [2, -1, -1], "threshold": [0.5, -2.0, -2.0]}),
        f"const float weights[1000] = {{{', '.join(f'{value:.6f}f' for value in LAYERS[1].flat)}}};",
    ],
    ids=[
        *("typed_array", "scalar_bias", "name_field", "number_formats", "minified", "constructor", "escaped"),
        *("named_features", "records", "tree", "c_header"),
    ],
)
def test_weight_literals_are_suspected_in_an_archive(text, scan_files):
    assert summarize_findings(scan_files(pack_zip({"main": text.encode()}))) == [("app!/main", "weights", "suspected")]


def test_unnamed_numbers_in_source_code_are_clean(scan_files):
    assert scan_files(f"residuals = {LAYERS[0].tolist()}".encode()).verdict == "clean"
