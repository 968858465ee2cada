"""Building an untrained copy of a model that keeps its frozen layers and its adapted preprocessing."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from modelassay.models.keras.backend import keras
from modelassay.models.keras.inputs import list_inputs


class _SharedLayer(keras.layers.Layer):  # type: ignore[misc]
    """Calls a layer of the audited model without adding a node to it, which would keep every clone alive."""

    def __init__(self, layer: Any) -> None:
        super().__init__(name=layer.name, dtype=layer.dtype_policy, autocast=False)
        self.layer, self.built = layer, True

    def call(self, inputs: Any) -> Any:
        return self.layer(inputs)

    def compute_output_spec(self, inputs: Any) -> Any:
        return self.layer.compute_output_spec(inputs)


def list_layers(model: Any) -> list[Any]:
    """Return the model and all its nested layers."""
    return list(model._flatten_layers())


def find_custom_objects(model: Any) -> dict[str, Any]:
    """Return, by name, the layer classes, activations and losses of `model` that Keras does not define."""
    layers = list_layers(model)
    values = [*layers, *(getattr(layer, "activation", None) for layer in layers), getattr(model, "optimizer", None)]
    values += keras.tree.flatten(getattr(model, "loss", None))
    definitions = [value if hasattr(value, "__qualname__") else type(value) for value in values]
    return {
        keras.saving.get_registered_name(definition): definition
        for definition in definitions
        if definition.__module__.partition(".")[0] not in ("keras", "builtins")
    }


def clone_model(model: Any, example_inputs: Any, weights: Sequence[NDArray[Any]] | None = None) -> Any:
    """Return an uncompiled copy of `model`, with new random values for all that training changes.

    Args:
        model: It is not modified.
        example_inputs: A batch, with which a subclassed model is built.
        weights: The initial values of all weights, in place of random ones.
    """
    with keras.saving.custom_object_scope(find_custom_objects(model)):
        if list_inputs(model):
            clone = keras.models.clone_model(model, clone_function=_clone_layer, recursive=True)
        else:
            clone = _clone_layer(model)
            clone.predict_on_batch(example_inputs)
    kept_ids = set(map(id, list_kept_weights(model)))
    for index, (weight, cloned_weight) in enumerate(zip(model.weights, clone.weights, strict=True)):
        if cloned_weight is weight:
            continue
        cloned_weight.trainable = weight.trainable
        if weights is not None or id(weight) in kept_ids:
            cloned_weight.assign(keras.ops.copy(weight.value) if weights is None else weights[index].copy())
    if not list_inputs(model):
        for layer in list_layers(clone):
            if isinstance(layer, keras.layers.Normalization):
                layer.finalize_state()
    return clone


def list_kept_weights(model: Any) -> list[Any]:
    """Return the weights that training does not change: all non-trainable ones but batch normalization's statistics."""
    statistic_ids = {
        id(weight)
        for layer in list_layers(model)
        if isinstance(layer, keras.layers.BatchNormalization) and layer.trainable
        for weight in layer.weights
    }
    return [weight for weight in model.non_trainable_weights if id(weight) not in statistic_ids]


def _clone_layer(layer: Any) -> Any:
    # A configuration lacks an adapted layer's state, and the globals of a Lambda's function.
    if isinstance(layer, keras.layers.Lambda) or hasattr(layer, "adapt"):
        return _SharedLayer(layer)
    return type(layer).from_config(layer.get_config())
