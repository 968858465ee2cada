"""Prediction endpoints: KServe v2 servers, rate limits, and failures that echo a record."""

from contextlib import contextmanager
from math import prod

import numpy as np
import pytest
from mock_server import Response, serve_requests

from modelassay import IncompleteError, InputError
from modelassay.clients import retries
from modelassay.models.http.config import PredictionEndpointConfig
from modelassay.models.http.connection import EndpointConnection

ROWS = [{"age": 30 + index, "income": 0.25 * index, "name": f"Quillfeather{index}"} for index in range(5)]
NUMERIC_ROWS = [{"age": row["age"], "income": row["income"]} for row in ROWS]
PROBABILITIES = [[1 - row["age"] / 100, row["age"] / 100] for row in ROWS]
INFERENCE_PATH = "/v2/models/m/versions/1/infer"


@contextmanager
def connect_endpoint(handle_request, **overrides):
    with serve_requests(handle_request) as url:
        endpoint = PredictionEndpointConfig(**{"url": url + INFERENCE_PATH, "max_rows": 100, "retries": 0, **overrides})
        with EndpointConnection(endpoint) as connection:
            yield connection


def predict_rows(handle_request, rows=ROWS, **overrides):
    with connect_endpoint(handle_request, **overrides) as connection:
        return connection.fetch_predictions(rows, None, None).to_numpy().tolist()


def describe_tensor(name, datatype, *shape):
    return {"name": name, "datatype": datatype, "shape": list(shape)}


def build_output(name, ages):
    values = [[int(age > 31)] if name in ("label", "predict") else [1 - age / 100, age / 100] for age in ages]
    return describe_tensor(name, "INT64" if len(values[0]) == 1 else "FP64", *np.shape(values)) | {"data": values}


def build_triton_handler(inputs, output_names=("label", "output__1")):
    """Reject any request whose tensors differ from `inputs` in name, datatype or shape."""
    metadata = {"platform": "onnx", "inputs": inputs, "outputs": [build_output(name, [1]) for name in output_names]}

    def is_valid(tensor, declared_tensor):
        shapes = zip(tensor["shape"], declared_tensor["shape"], strict=False)
        return (
            (tensor["name"], tensor["datatype"]) == (declared_tensor["name"], declared_tensor["datatype"])
            and len(tensor["shape"]) == len(declared_tensor["shape"])
            and all(expected in (-1, size) for size, expected in shapes)
            and prod(tensor["shape"]) == len(tensor["data"])
            and {type(value) for value in tensor["data"]} == {{"I": int, "F": float, "B": str}[tensor["datatype"][0]]}
        )

    def handle_request(path, body):
        if body is None:
            return Response(metadata) if path == INFERENCE_PATH.removesuffix("/infer") else Response({}, 404)
        names = [output["name"] for output in body.get("outputs", [])] or output_names
        if len(body["inputs"]) != len(inputs) or not all(map(is_valid, body["inputs"], inputs, strict=True)):
            return Response({"error": "unexpected input"}, 400)
        if not set(names) <= set(output_names):
            return Response({"error": "unexpected inference output"}, 400)
        ages = body["inputs"][0]["data"][:: 2 if len(inputs) == 1 else 1]
        return Response({"outputs": [build_output(name, ages) for name in names]})

    return handle_request


def build_mlserver_handler(metadata, probability_status=200):
    def handle_request(path, body):
        if body is None:
            return metadata
        (name,) = [output["name"] for output in body.get("outputs", [{"name": "predict"}])]
        if name != "predict" and (status := probability_status if name == "predict_proba" else 400) != 200:
            return Response({"error": "unsupported output"}, status)
        return Response({"outputs": [build_output(name, body["inputs"][0]["data"])]})

    return handle_request


@pytest.mark.parametrize("rows", [NUMERIC_ROWS, [list(row.values()) for row in NUMERIC_ROWS]])
@pytest.mark.parametrize("shape", [(-1, 2), (-1, -1), (-1, 1, 2), (1, 2), (3, 2), (2,)])
def test_rows_fill_a_single_declared_input(rows, shape):
    handler = build_triton_handler([describe_tensor("age" if len(shape) > 1 else "input", "FP32", *shape)])
    assert predict_rows(handler, rows, protocol="kserve") == PROBABILITIES


def test_columns_take_the_declared_names_types_and_shapes():
    inputs = [describe_tensor("AGE", "INT32", -1, 1), describe_tensor("name", "BYTES", -1)]
    rows = [row | {"age": float(row["age"])} for row in ROWS]
    assert predict_rows(build_triton_handler(inputs), rows, protocol="kserve") == PROBABILITIES


@pytest.mark.parametrize(
    ("inputs", "output_names", "message"),
    [
        ([("age", "INT32", -1), ("zip", "BYTES", -1)], ["label"], "no column for the model's input 'zip'"),
        ([("input", "FP32", -1, 7)], ["label"], r"shape \[-1, 7\], but a record has 2 values"),
        ([("input", "FP32", -1, 2)], ["head", "embedding"], "'head', 'embedding'.*endpoint.answers"),
    ],
)
def test_incompatible_metadata_is_reported(inputs, output_names, message):
    handler = build_triton_handler([describe_tensor(*tensor) for tensor in inputs], output_names)
    with pytest.raises(InputError, match=message):
        predict_rows(handler, NUMERIC_ROWS, protocol="kserve")


def test_values_are_not_truncated_to_a_declared_integer_type():
    with pytest.raises(IncompleteError, match="HTTP 400"):
        handler = build_triton_handler([describe_tensor("input", "INT32", -1, 2)])
        predict_rows(handler, NUMERIC_ROWS, protocol="kserve")


@pytest.mark.parametrize(
    "metadata",
    [
        Response({"name": "m", "platform": "", "inputs": [], "outputs": []}),
        Response({"outputs": [describe_tensor("predict", "INT64", -1, 1)]}),
        Response({"outputs": [describe_tensor("output-0", "FP64", -1, 2)]}),
        Response("Forbidden", 403),
        Response("OK"),
    ],
)
def test_undeclared_probabilities_are_requested_by_name(metadata):
    assert predict_rows(build_mlserver_handler(metadata), protocol="kserve") == PROBABILITIES


def test_labels_are_used_only_if_probabilities_are_unavailable_or_not_selected():
    labels, metadata = [[0], [0], [1], [1], [1]], Response({})
    assert predict_rows(build_mlserver_handler(metadata, 400), protocol="kserve") == labels
    assert predict_rows(build_mlserver_handler(metadata), protocol="kserve", answers="predict") == labels
    with pytest.raises(IncompleteError, match="HTTP 503"):
        predict_rows(build_mlserver_handler(metadata, 503), protocol="kserve")


def test_missing_values_keep_the_datatype_of_their_column():
    datatypes = []

    def handle_request(path, body):
        datatypes.append(body and [tensor["datatype"] for tensor in body["inputs"]])
        return Response({"outputs": [build_output("probabilities", [30])]} if body else {})

    with connect_endpoint(handle_request, protocol="kserve") as connection:
        for row in (ROWS[0], dict.fromkeys(ROWS[0])):
            connection.fetch_predictions([row], None, None)
    assert datatypes[-2:] == [["INT64", "FP64", "BYTES"], ["FP64", "FP64", "BYTES"]]


def build_queue_handler(*responses):
    queue = list(responses)
    return lambda path, body: queue.pop(0) if len(queue) > 1 else queue[0]


RATE_LIMIT_RESPONSE, PREDICTION_RESPONSE = Response({}, 429, {"retry-after-ms": "1"}), Response(PROBABILITIES)


def test_assessor_waits_for_a_rate_limit_and_retries_count_toward_max_rows():
    with connect_endpoint(build_queue_handler(RATE_LIMIT_RESPONSE, PREDICTION_RESPONSE)) as connection:
        assert connection.fetch_predictions(ROWS, None, None).to_numpy().tolist() == PROBABILITIES
        assert connection.sent_row_count == 2 * len(ROWS)


def test_persistent_rate_limit_is_a_rejection(monkeypatch):
    with connect_endpoint(
        build_queue_handler(Response({}, 429, {"Retry-After": "3600"}), PREDICTION_RESPONSE)
    ) as connection:
        assert connection.fetch_predictions(ROWS, None, None) is None
    monkeypatch.setattr(retries, "RATE_LIMIT_SECONDS", 0)
    with connect_endpoint(build_queue_handler(RATE_LIMIT_RESPONSE)) as connection:
        assert connection.fetch_predictions(ROWS, None, None) is None


def test_rate_limit_is_retried_in_the_access_check_and_measured_in_a_campaign(monkeypatch):
    monkeypatch.setenv("FIRST", "first-key")
    monkeypatch.setenv("SECOND", "second-key")
    handler = build_queue_handler(RATE_LIMIT_RESPONSE, PREDICTION_RESPONSE, RATE_LIMIT_RESPONSE, PREDICTION_RESPONSE)
    overrides = {"accounts": ["${FIRST}", "${SECOND}"], "campaigns": "natural, one account"}
    with connect_endpoint(handler, **overrides) as connection:
        assert connection.fetch_predictions(ROWS, "${FIRST}", None) is not None
        assert connection.fetch_predictions(ROWS, "${FIRST}", None) is None


@pytest.mark.parametrize(
    ("response", "expected_text"),
    [
        (Response({"detail": [{"type": "missing", "loc": ["body", "zip"], "input": ROWS[0]}]}, 422), "'missing zip'"),
        (Response("could not convert column name: 'Quillfeather0'", 500), "names the columns 'name'"),
        (Response({"error": "inference request batch-size must be <= 4 for 'm'"}, 400), "endpoint.batch = 4"),
        (Response(str(ROWS), 413), "Lower endpoint.batch"),
        (Response(str(ROWS), headers={"Content-Type": "application/json"}), "not JSON"),
        (Response({"error": ROWS[0], "Quillfeather0": 1}), "keys are 'error'."),
        (Response({"predictions": str(ROWS[0])}), "not a list of 5"),
    ],
)
def test_failure_names_the_cause_and_quotes_no_record(response, expected_text):
    with pytest.raises((IncompleteError, InputError)) as error_info:
        predict_rows(build_queue_handler(response))
    assert expected_text in str(error_info.value)
    assert "Quill" not in str(error_info.value)
    assert error_info.value.__suppress_context__


@pytest.mark.parametrize("key", ["proba", "class_probabilities"])
def test_json_probabilities_are_preferred_to_labels(key):
    assert predict_rows(lambda path, body: Response({"predictions": [0] * 5, key: PROBABILITIES})) == PROBABILITIES


@pytest.mark.parametrize("key", ["confidence", "probability"])
def test_ambiguous_json_scores_beside_labels_require_answers(key):
    def handle_request(path, body):
        return Response({"predictions": [0] * 5, key: [0.75] * 5})

    with pytest.raises(InputError, match=f"'{key}' beside 'predictions'"):
        predict_rows(handle_request)
    assert predict_rows(handle_request, answers=key) == [[0.75]] * 5
