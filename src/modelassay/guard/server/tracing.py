"""`guard trace`: verifying the watermark in a model file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from modelassay.core.errors import IncompleteError, InputError, format_exception, format_values
from modelassay.guard import Guard
from modelassay.guard.rows import Row
from modelassay.guard.server.model import ServedModel, load_served_model
from modelassay.guard.stores.base import StoreError
from modelassay.guard.watermark.result import TraceResult


def verify_watermark_in_file(
    model_path: Path, config_path: Path | None, *, trust_pickle: bool, alpha: float, architecture: str | None = None
) -> TraceResult:
    """Test a model file for the watermark, as `Guard.trace` does for a function.

    Args:
        model_path: The suspect classifier.
        config_path: The TOML file of the guard that served the queries.
        trust_pickle: Whether to load a pickle or joblib file, which can run code.
        alpha: The significance level.
        architecture: For a file of weights only, the `FILE.py:NAME` of a function that builds the torch module.

    Raises:
        InputError: The watermark log is empty, or the suspect does not match its rows or classes.
        IncompleteError: The store is unavailable.
    """
    guard = Guard(config_path)
    model = load_served_model(
        model_path, trust_pickle=trust_pickle, classes=guard.settings.web.classes, architecture=architecture
    )
    class_indices = _map_class_indices(model, guard.settings.web.classes)
    try:
        result = guard.trace(lambda rows: _encode_labels(_predict_labels(model, rows), class_indices), alpha)
    except StoreError as error:
        raise IncompleteError(f"Cannot use the guard's store ({error}).") from error
    if not result.queries:
        raise InputError("The watermark log is empty. Pass the --settings of the guard that served the queries.")
    return result


def _map_class_indices(model: ServedModel, served_classes: Sequence[Any]) -> dict[Any, int]:
    """Map each of the suspect's labels to its index among the served scores."""
    if not model.is_classifier:
        raise InputError("The suspect model is not a classifier. Give a fitted classifier.")
    if served_classes and not set(model.classes) <= set(served_classes):
        raise InputError(
            f"The suspect's classes are {format_values(model.classes)}, but web.classes is "
            f"{format_values(served_classes)}. List the suspect's labels there, in the order of the served scores."
        )
    return {label: index for index, label in enumerate(served_classes or model.classes)}


def _encode_labels(labels: Sequence[Any], class_indices: Mapping[Any, int]) -> list[int]:
    if unknown_labels := sorted(set(labels) - class_indices.keys(), key=repr):
        raise InputError(
            f"The suspect model predicts {format_values(unknown_labels)}, but the classes are "
            f"{format_values(list(class_indices))}. Give a model that predicts only the classes of the served scores."
        )
    return [class_indices[label] for label in labels]


def _predict_labels(model: ServedModel, rows: list[Row]) -> list[Any]:
    """Predict in one batch per row type, because some callers send named fields and others send lists."""
    labels: dict[int, Any] = {}
    for row_type in set(map(type, rows)):
        indices = [index for index, row in enumerate(rows) if type(row) is row_type]
        try:
            labels.update(zip(indices, model.predict_labels([rows[index] for index in indices]), strict=True))
        except Exception as error:  # the model may raise anything
            raise InputError(
                f"The suspect model cannot predict on the logged rows ({format_exception(error)}). "
                "Give it with its preprocessing."
            ) from error
    return [labels[index] for index in range(len(rows))]
