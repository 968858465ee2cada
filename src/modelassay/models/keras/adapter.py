"""The adapter for Keras 3 models and their files."""

from typing import override

from modelassay.core.errors import InputError
from modelassay.models.base import LoadOptions, ModelAdapter, ModelSource
from modelassay.models.black_box import BlackBox

_HDF5_MAGIC_BYTES = b"\x89HDF\r\n\x1a\n"
_WEIGHTS_NAME = "model.weights.h5"


class KerasAdapter(ModelAdapter):
    """Loads a `keras.Model`, a .keras archive or its unzipped directory, or a legacy HDF5 file."""

    name = "keras"
    order = 50  # on the torch backend a model is also a torch module, and its directory has a config.json

    @override
    def can_load(self, source: ModelSource) -> bool:
        if source.file:
            return source.header.startswith(_HDF5_MAGIC_BYTES) or _WEIGHTS_NAME in source.archive_names
        if source.path:
            return any((source.path / name).is_file() for name in (_WEIGHTS_NAME, "saved_model.pb"))
        bases = type(source.model).__mro__
        is_model = any(base.__name__ == "Model" and base.__module__.startswith("keras.") for base in bases)
        return is_model and not source.is_text_generator

    @override
    def load_target(self, source: ModelSource, options: LoadOptions) -> BlackBox:
        if source.path and (source.path / "saved_model.pb").is_file():
            raise InputError(
                f"{source.path} is a TensorFlow SavedModel, which Keras 3 cannot load as a model. Save it with "
                'model.save("model.keras"), or pass a prediction function and --train.'
            )
        from modelassay.models.keras.files import load_model
        from modelassay.models.keras.predictor import build_black_box
        from modelassay.models.keras.recipes import KerasRecipeSource

        model = load_model(source, options) if source.path else source.model
        return build_black_box(model, options, KerasRecipeSource())
