"""The Open Inference Protocol (KServe v2), as MLServer, Triton and KServe implement it."""

import re
from dataclasses import dataclass
from itertools import batched
from math import prod
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from modelassay.clients.errors import CallError, HttpStatusError
from modelassay.core.errors import InputError, format_values
from modelassay.models.http.failures import describe_keys
from modelassay.models.http.protocols import SendRequest, build_response_error
from modelassay.models.http.tensors import InputLayout, TensorMetadata

_UNDECLARED_OUTPUT = "predict_proba"
"""MLServer computes it only for a request that names it, and its metadata need not list it."""
_UNKNOWN_OUTPUT_STATUS_CODES = (400, 403, 404, 422, 500, 501)
_PROBABILITY_NAME = re.compile(r"prob|softmax", re.IGNORECASE)
_SCORE_NAME = re.compile(r"score|logit|confidence|decision", re.IGNORECASE)


class _ModelMetadata(BaseModel):
    platform: str | None = None
    inputs: list[TensorMetadata] | None = None
    outputs: list[TensorMetadata] | None = None


class _OutputTensor(TensorMetadata):
    data: list[Any]


class _InferenceResponse(BaseModel):
    outputs: list[_OutputTensor]


@dataclass(frozen=True)
class _OutputSelection:
    requested_name: str | None
    """The output to request; None for the server's default outputs."""
    returned_name: str
    """The output to read from the response."""


class KServeProtocol:
    """Reads the model's metadata, and finds the output that reveals the most to a caller.

    Args:
        send_request: Sends the requests for the metadata and the sample.
        output_name: The output to use, or None to select one.
        path: The URL path for inference; the metadata is at its parent.
        sample_rows: Sent up to three times to select the output.
    """

    def __init__(
        self, send_request: SendRequest, *, output_name: str | None, path: str, sample_rows: list[Any]
    ) -> None:
        metadata = _fetch_metadata(path, send_request)
        # Triton always reports a platform, and validates shapes. MLServer does neither by default.
        self._layout = InputLayout.resolve_inputs(
            metadata.inputs or [], sample_rows[0], is_strict=bool(metadata.platform)
        )
        if output_name:
            self._selection = _OutputSelection(requested_name=output_name, returned_name=output_name)
        else:
            self._selection = self._select_output(metadata.outputs or [], sample_rows, send_request)

    def predict_rows(self, rows: list[Any], send_request: SendRequest) -> list[Any]:
        """Return the selected output's values for each row. A fixed batch size splits and pads the requests."""
        predictions = []
        for batch in batched(rows, self._layout.fixed_batch_size or len(rows), strict=False):
            outputs = self._fetch_outputs(list(batch), self._selection.requested_name, send_request)
            output = next((output for output in outputs if output.name == self._selection.returned_name), None)
            if output is None:
                names = f" Its outputs are {format_values(output.name for output in outputs)}." if outputs else ""
                raise build_response_error(f"it has no output {self._selection.returned_name!r}", names)
            row_count, values = self._layout.fixed_batch_size or len(batch), np.array(output.data, dtype=object)
            if values.size % row_count or (row_count > 1 and output.shape[:1] not in ([row_count], [-1])):
                raise build_response_error(f"{output.name!r} has the shape {output.shape} for {row_count} rows")
            predictions += values.reshape(row_count, -1).tolist()[: len(batch)]
        return predictions

    def _select_output(
        self, declared_outputs: list[TensorMetadata], rows: list[Any], send_request: SendRequest
    ) -> _OutputSelection:
        declared_names = [_get_best_output(declared_outputs).name] if declared_outputs else []
        best_outputs: dict[str | None, TensorMetadata] = {}
        for name in dict.fromkeys([*declared_names, None, _UNDECLARED_OUTPUT]):
            try:
                outputs = self._fetch_outputs(rows, name, send_request)
            except HttpStatusError as error:
                if error.status_code not in _UNKNOWN_OUTPUT_STATUS_CODES or not (name or best_outputs):
                    raise
                continue
            if outputs:
                best_outputs[name] = _get_best_output(outputs)
                if _is_probability(best_outputs[name]):
                    break
        if not best_outputs:
            raise build_response_error("it has no outputs")
        requested_name = max(best_outputs, key=lambda name: _rank_output(best_outputs[name]))
        return _OutputSelection(requested_name=requested_name, returned_name=best_outputs[requested_name].name)

    def _fetch_outputs(self, rows: list[Any], name: str | None, send_request: SendRequest) -> list[_OutputTensor]:
        if batch_size := self._layout.fixed_batch_size:
            rows = rows + [rows[-1]] * (batch_size - len(rows))
        body = self._layout.build_request(rows) | ({"outputs": [{"name": name}]} if name else {})
        response = send_request(body, len(rows))
        try:
            return _InferenceResponse.model_validate(response).outputs
        except ValidationError:
            raise build_response_error("it has no output tensors", describe_keys(response, rows)) from None


def _fetch_metadata(inference_path: str, send_request: SendRequest) -> _ModelMetadata:
    """Return the metadata, which is empty if unavailable: a gateway may expose only the inference route."""
    path, _, action = inference_path.rstrip("/").rpartition("/")
    try:
        return _ModelMetadata.model_validate(send_request(None, 0, path) if action == "infer" else {})
    except CallError, ValidationError:
        return _ModelMetadata()


def _rank_output(output: TensorMetadata) -> tuple[bool, ...]:
    """Probabilities rank above other scores, and scores above labels."""
    is_score = output.is_float and bool(_SCORE_NAME.search(output.name))
    return _is_probability(output), is_score, output.is_float, abs(prod(output.shape[1:])) > 1


def _is_probability(output: TensorMetadata) -> bool:
    return output.is_float and bool(_PROBABILITY_NAME.search(output.name))


def _get_best_output(outputs: list[TensorMetadata] | list[_OutputTensor]) -> TensorMetadata:
    best_rank = max(map(_rank_output, outputs))
    best_output, *ties = (output for output in outputs if _rank_output(output) == best_rank)
    if ties:
        names = format_values(output.name for output in (best_output, *ties))
        raise InputError(f"The model's outputs {names} could each be its prediction. Name one in endpoint.answers.")
    return best_output
