"""A Keras model's predictions and weights."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, override

import numpy as np
from numpy.typing import NDArray

from modelassay.core.errors import InputError
from modelassay.data.records import Records
from modelassay.models.base import LoadOptions, Target
from modelassay.models.black_box import BlackBox, BlackBoxPredictor, QueryFunction
from modelassay.models.capabilities import OutputType
from modelassay.models.input_shape import InputShape
from modelassay.models.keras.backend import keras, limit_threads
from modelassay.models.keras.inputs import build_input_arrays, infer_schema, list_inputs, pack_inputs
from modelassay.models.outputs import Classes

if TYPE_CHECKING:
    from torch import Tensor

_MAX_BATCH_CELLS = 400_000


@dataclass(frozen=True)
class KerasQuery:
    """The query function for the output of `model` at `output_index`; with None, for all its outputs."""

    model: Any
    output_index: int | None = 0

    def __call__(self, records: Records) -> Any:
        outputs = self.predict_arrays(records)
        return outputs if self.output_index is None else outputs[self.output_index]

    def list_output_queries(self, records: Records) -> list[QueryFunction]:
        """Return one query function for each of the model's outputs."""
        return [replace(self, output_index=index) for index in range(len(self.predict_arrays(records)))]

    def predict_arrays(self, records: Records) -> list[NDArray[np.float64]]:
        """Return each output. `predict_on_batch` avoids the data pipeline that every call of `predict` builds."""
        limit_threads()
        batch_size, batches = max(1, _MAX_BATCH_CELLS // records.features.shape[1]), []
        for start in range(0, len(records), batch_size):
            batch = records.select_rows(np.arange(start, min(start + batch_size, len(records))))
            inputs = pack_inputs(self.model, build_input_arrays(self.model, batch))
            batches.append(keras.tree.flatten(self.model.predict_on_batch(inputs)))
        return [np.concatenate(outputs).astype(np.float64) for outputs in zip(*batches, strict=True)]


@dataclass(frozen=True)
class _DifferentiablePredictor(BlackBoxPredictor):
    """The predictor of a model with one array of real numbers as its input, on the torch backend."""

    query: KerasQuery

    def build_input_tensor(self, records: Records) -> Tensor:
        inputs: Tensor = keras.ops.convert_to_tensor(build_input_arrays(self.query.model, records)[0])
        return inputs

    def compute_logits(self, inputs: Tensor) -> Tensor:
        from modelassay.models.torch.tensors import convert_to_logits

        outputs = keras.tree.flatten(self.query.model(inputs, training=False))[self.query.output_index]
        return convert_to_logits(outputs.reshape(len(inputs), -1), self.output_type)


def build_keras_predictor(query: KerasQuery, output_type: OutputType) -> BlackBoxPredictor:
    """Return the predictor for `query`. It is `Differentiable` where the backend and the model's input allow that."""
    inputs = list_inputs(query.model)
    has_real_input = len(inputs) == 1 and "float" in inputs[0].dtype and query.output_index is not None
    has_embedding = any(isinstance(layer, keras.layers.Embedding) for layer in query.model._flatten_layers())
    is_differentiable = keras.backend.backend() == "torch" and has_real_input and not has_embedding
    return (_DifferentiablePredictor if is_differentiable else BlackBoxPredictor)(query, output_type)


@dataclass(frozen=True, kw_only=True)
class _KerasBlackBox(BlackBox):
    @override
    def build_target(self, sample: Records) -> Target:
        target = super().build_target(sample)
        if target.output_type == "labels" or not isinstance(self.query, KerasQuery):
            return target
        return replace(target, predictor=build_keras_predictor(self.query, target.output_type))


@dataclass(frozen=True)
class _KerasWeights:
    model: Any

    def iter_weight_arrays(self) -> Iterator[NDArray[Any]]:
        weights = (weight for weight in self.model.weights if "float" in weight.dtype)
        return (keras.ops.convert_to_numpy(weight).astype(np.float64) for weight in weights)

    def list_byte_markers(self) -> list[bytes]:
        return []


def build_black_box(model: Any, options: LoadOptions, recipe_source: object) -> BlackBox:
    """Return the black box that queries `model`; raise InputError if it has no weights yet."""
    if not model.built:
        raise InputError("The Keras model is not built, so it has no weights. Pass it after training.")
    inputs = list_inputs(model)
    input_shapes = [InputShape.from_dimensions(inputs[0].shape[1:])] if len(inputs) == 1 else []
    return _KerasBlackBox(
        query=KerasQuery(model),
        description=f"The Keras model {type(model).__name__}",
        schema=infer_schema(model),
        declared_classes=_list_class_indices(model) if options.purpose == "serving" else None,
        libraries=("keras", keras.backend.backend()),
        model_object=model,
        capabilities=(_KerasWeights(model), recipe_source, *input_shapes),
        parameter_count=model.count_params(),
    )


def _list_class_indices(model: Any) -> Classes:
    """Return the indices of a softmax output's classes. Any other output may be a regressor's."""
    layer = model.layers[-1]
    is_softmax = (
        isinstance(layer, keras.layers.Softmax) or getattr(layer, "activation", None) is keras.activations.softmax
    )
    outputs: list[Any] = getattr(model, "outputs", None) or []
    return tuple(range(outputs[0].shape[-1])) if is_softmax and len(outputs) == 1 else None
