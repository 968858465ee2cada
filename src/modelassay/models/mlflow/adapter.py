"""The adapter for MLflow models, which passes each to the adapter of its flavor."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import override

from modelassay.core.errors import InputError, format_values
from modelassay.data.schema import Schema
from modelassay.models.base import LoadOptions, ModelAdapter, ModelSource, Target
from modelassay.models.black_box import BlackBox
from modelassay.models.introspection import is_instance_by_name
from modelassay.models.mlflow.flavors import find_native_path
from modelassay.models.mlflow.manifest import MANIFEST_NAME, Manifest
from modelassay.models.mlflow.pyfunc import build_pyfunc_black_box, load_pyfunc_model
from modelassay.models.registry import is_language_model, load_target
from modelassay.models.unsupported import FUNCTION_HINT

_URI_SCHEMES = ("runs:", "models:", "mlflow-artifacts:")


class MlflowAdapter(ModelAdapter):
    """Loads a directory with an MLmodel file, or a `PyFuncModel`. It contacts no tracking server."""

    name = "mlflow"
    order = 50  # a URI must not be taken for a hub name

    @override
    def can_load(self, source: ModelSource) -> bool:
        if source.path:
            return _find_directory(source.path) is not None or _is_uri(source.path)
        return is_instance_by_name(source.model, "mlflow.PyFuncModel")

    @override
    def is_language_model(self, source: ModelSource) -> bool:
        if not (source.path and (directory := _find_directory(source.path))):
            return False
        return is_language_model(ModelSource(path=find_native_path(Manifest.from_directory(directory))))

    @override
    def load_target(self, source: ModelSource, options: LoadOptions) -> Target | BlackBox:
        if source.path is None:
            return build_pyfunc_black_box(source.model)
        if (directory := _find_directory(source.path)) is None:
            raise InputError(
                "The model is an MLflow URI, and modelassay contacts no tracking server. Download the model with "
                "mlflow artifacts download --artifact-uri URI --dst-path DIRECTORY, and pass that directory."
            )
        manifest = Manifest.from_directory(directory)
        _add_code_to_path(manifest, options)
        if native_path := find_native_path(manifest):
            loaded = load_target(replace(source, path=native_path), options)
            return replace(loaded, schema=_add_column_names(loaded.schema, tuple(manifest.column_types)))
        if "python_function" not in manifest.flavors:
            raise InputError(
                f"{directory} is an MLflow model whose flavors ({format_values(manifest.flavors)}) no adapter loads. "
                + FUNCTION_HINT
            )
        return build_pyfunc_black_box(load_pyfunc_model(manifest, options))


def _find_directory(path: Path) -> Path | None:
    """Return the model's directory if `path` is that or its MLmodel file."""
    directory = path.parent if path.name == MANIFEST_NAME else path
    return directory if (directory / MANIFEST_NAME).is_file() else None


def _is_uri(path: Path) -> bool:
    """A plan's directory may have been prepended to the URI, as to any relative path."""
    return any(scheme in path.parts for scheme in _URI_SCHEMES)


def _add_code_to_path(manifest: Manifest, options: LoadOptions) -> None:
    """Make the modules that were saved with a trusted model importable."""
    for flavor in manifest.flavors.values():
        if options.trust_pickle and flavor.get("code"):
            code_directory = str(manifest.resolve_path(flavor["code"]).resolve())
            if code_directory not in sys.path:
                sys.path.insert(0, code_directory)


def _add_column_names(schema: Schema, names: tuple[str, ...]) -> Schema:
    """Give a model that was trained on an array the column names of its signature."""
    if schema.names or not names or len(schema.columns or names) != len(names):
        return schema
    return replace(schema, names=names, layout=schema.layout or "array")
