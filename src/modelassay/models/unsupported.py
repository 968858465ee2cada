"""The errors for a model that no adapter loads. Each names what was given, and what to pass instead."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from modelassay.core.errors import InputError, format_values
from modelassay.models.introspection import get_class_name

FUNCTION_HINT = (
    "Any classifier or regressor can be audited as a prediction function (--model FILE.py:NAME), with a function "
    "that trains it in --train (in Python, recipe=)."
)

_MAX_MLFLOW_DEPTH = 5
"""As in mlruns/EXPERIMENT/models/ID/artifacts/MLmodel, from the directory that contains mlruns."""


def build_object_error(model: Any) -> InputError:
    """Return the error for an object that is not a model of any installed adapter."""
    type_name = get_class_name(model).removeprefix("builtins.")
    if isinstance(model, type):
        problem = f"The model is the class {model.__name__}. Pass a trained instance of it."
    elif isinstance(model, Mapping | list | tuple) and model:
        items = model.items() if isinstance(model, Mapping) else enumerate(model)
        contents = format_values(f"{key}: {type(value).__name__}" for key, value in items)
        problem = (
            f"The model is a {type_name} of {contents}. Pass one object that takes the records, such as "
            "make_pipeline(scaler, model) of the fitted steps."
        )
    else:
        problem = f"The model is a {type_name}, which has no predict method and which no installed adapter loads."
    return InputError(f"{problem} {FUNCTION_HINT}")


def build_directory_error(directory: Path) -> InputError:
    """Return the error for a directory that is not a model of any installed adapter."""
    if mlflow_directories := _find_mlflow_directories(directory):
        return InputError(
            f"{directory} is not a model, but contains MLflow models. Pass the directory of one, which has an MLmodel "
            f"file, such as {mlflow_directories[0]} (the newest of {len(mlflow_directories)})."
        )
    if (directory / "saved_model.pb").is_file():
        problem = (
            f"{directory} is a TensorFlow SavedModel, which no installed adapter loads. Save a Keras model with "
            "model.save('model.keras'), or convert it to ONNX."
        )
    elif (directory / "meta.yaml").is_file() and (directory / "artifacts").is_dir():
        problem = (
            f"{directory} is an MLflow run without a model among its artifacts. Pass the directory that has the "
            "MLmodel file: MLflow 3 writes it to models/MODEL_ID/artifacts in the experiment's directory."
        )
    else:
        contents = format_values(sorted(path.name for path in directory.iterdir())) or "nothing"
        problem = (
            f"{directory} is a directory, but neither an MLflow model (MLmodel) nor a Hugging Face model "
            f"(config.json). It contains {contents}. Pass the model's file."
        )
    return InputError(f"{problem} {FUNCTION_HINT}")


def _find_mlflow_directories(directory: Path) -> list[Path]:
    """Return the model directories below `directory`, the newest first."""
    files = [file for depth in range(_MAX_MLFLOW_DEPTH) for file in directory.glob("*/" * (depth + 1) + "MLmodel")]
    return [file.parent for file in sorted(files, key=lambda file: file.stat().st_mtime, reverse=True)]
