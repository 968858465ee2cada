"""Running an ONNX model in an ONNX Runtime session."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
from numpy.typing import NDArray

from modelassay.core.errors import InputError, format_exception
from modelassay.data.records import Records
from modelassay.data.schema import Column, Schema
from modelassay.models.base import LoadOptions
from modelassay.models.black_box import BlackBox, QueryFunction
from modelassay.models.input_shape import InputShape
from modelassay.models.onnx.graph import find_class_labels, find_input_categories, load_graph
from modelassay.models.outputs import Classes

_NUMPY_DTYPES = {"float": np.float32, "double": np.float64, "string": object}
_MAX_BATCH_CELLS = 2_000_000
_FATAL_LOG_LEVEL = 4


def load_onnx_model(model: Any, options: LoadOptions) -> BlackBox:
    """Return the black box for a file, a session or an `onnx.ModelProto`."""
    session = model if hasattr(model, "get_inputs") else _create_session(model)
    inputs = session.get_inputs()
    return BlackBox(
        query=_SessionQuery(session),
        description="An ONNX model",
        schema=_infer_schema(inputs, model),
        declared_classes=_find_classes(session.get_outputs(), model) if options.purpose == "serving" else None,
        libraries=("onnxruntime",),
        model_object=model,
        capabilities=(InputShape.from_dimensions(inputs[0].shape[1:]),) if len(inputs) == 1 else (),
    )


@dataclass(frozen=True)
class _SessionQuery:
    session: Any
    output_name: str | None = None
    """None reads the most informative output."""

    def list_output_queries(self, records: Records) -> list[QueryFunction]:
        return [replace(self, output_name=output.name) for output in self.session.get_outputs()]

    def __call__(self, records: Records) -> Any:
        inputs = self.session.get_inputs()
        first_shape = inputs[0].shape
        fixed_size = first_shape[0] if first_shape and isinstance(first_shape[0], int) else None
        batch_size = fixed_size or max(1, _MAX_BATCH_CELLS // records.features.shape[1])
        output_names = [self.output_name] if self.output_name else None
        tables = []
        for start in range(0, len(records), batch_size):
            # For a model with a fixed batch size, the last batch is padded with the first records.
            stop = start + batch_size if fixed_size else min(start + batch_size, len(records))
            features = records.select_rows(np.arange(start, stop) % len(records)).to_model_input()
            feed = {
                tensor.name: _convert_input(features[tensor.name] if len(inputs) > 1 else features, tensor)
                for tensor in inputs
            }
            tables.append(_select_informative_output(self.session.run(output_names, feed), stop - start))
        return pd.concat(tables, ignore_index=True)[: len(records)]


def _create_session(model: Any) -> Any:
    session_options = onnxruntime.SessionOptions()
    session_options.intra_op_num_threads = 1
    session_options.log_severity_level = _FATAL_LOG_LEVEL
    try:
        content = str(model) if isinstance(model, Path) else model.SerializeToString()
        return onnxruntime.InferenceSession(content, session_options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its exceptions have no common base class
        raise InputError(f"Cannot load the ONNX model ({format_exception(error)}). Export it again.") from error


def _infer_schema(inputs: list[Any], model: Any) -> Schema:
    if len(inputs) > 1:
        return _infer_frame_schema(inputs, model)
    is_string, width = "string" in inputs[0].type, _get_row_width(inputs[0])
    if is_string and width == 1:
        return Schema(layout="text")
    if width:
        return Schema(columns=(Column() if is_string else Column("number"),) * width, layout="array")
    return Schema()


def _infer_frame_schema(inputs: list[Any], model: Any) -> Schema:
    """Each input is one named column. With the graph's categories, a differently formatted value is detected."""
    if any(_get_row_width(tensor) != 1 for tensor in inputs):
        raise InputError("The ONNX model takes several arrays. Pass a function that feeds them as the model.")
    graph = load_graph(model)
    categories = {} if graph is None else find_input_categories(graph)
    columns = tuple(
        _build_string_column(categories.get(tensor.name, ())) if "string" in tensor.type else Column("number")
        for tensor in inputs
    )
    return Schema(tuple(tensor.name for tensor in inputs), columns, layout="frame")


def _build_string_column(categories: tuple[str, ...]) -> Column:
    if not categories:
        return Column(parse_mode="literal")
    missing = next((value for value in ("", "nan") if value in categories), None)  # as skl2onnx writes it
    return Column("category", categories, missing_value=missing or "", accepts_missing=missing is not None)


def _find_classes(outputs: list[Any], model: Any) -> Classes:
    """Return the graph's class labels or, for a single output of several scores, their indices."""
    if (graph := load_graph(model)) is not None and (labels := find_class_labels(graph)):
        return labels
    width = _get_row_width(outputs[0]) or 0
    return tuple(range(width)) if len(outputs) == 1 and width > 1 else None


def _get_row_width(tensor: Any) -> int | None:
    """Return the number of values per record in an input or output; None if it is dynamic."""
    row_shape = tensor.shape[1:]
    return int(np.prod(row_shape)) if all(isinstance(size, int) for size in row_shape) else None


def _convert_input(values: Any, tensor: Any) -> NDArray[Any]:
    """Return `values` with the dtype and the shape that the input `tensor` declares."""
    element_type = re.sub(r"tensor\((\w+)\)", r"\1", tensor.type)
    array = values.toarray() if hasattr(values, "nnz") else np.asarray(values)
    if element_type == "string":
        array = np.where(pd.isna(array), "", array).astype(str)
    array = array.astype(_NUMPY_DTYPES.get(element_type, element_type))
    if _get_row_width(tensor) is None:
        return np.asarray(array)
    actual_sizes, expected_sizes = ([size for size in shape[1:] if size != 1] for shape in (array.shape, tensor.shape))
    if len(actual_sizes) > 1 and len(expected_sizes) > 1 and actual_sizes != expected_sizes:
        raise ValueError(f"it takes records of shape {tuple(tensor.shape[1:])}, and these are {array.shape[1:]}")
    return np.asarray(array.reshape(len(array), *tensor.shape[1:]))


def _select_informative_output(outputs: list[Any], record_count: int) -> pd.DataFrame:
    """Return the scores rather than the labels, if a classifier outputs both."""
    for output in outputs:
        if isinstance(output, list) and isinstance(output[0], np.ndarray):  # one array per label
            return pd.DataFrame(np.hstack(output))
        if isinstance(output, list):  # a ZipMap: one mapping from class to probability per record
            return pd.DataFrame(output).rename(columns=str)
    scores = next((output for output in outputs if output.dtype.kind == "f"), outputs[0])
    if scores.ndim == 3 and len(scores) != record_count:  # the first axis is the label's
        scores = scores.swapaxes(0, 1)
    return pd.DataFrame(scores.reshape(len(scores), -1))
