"""Finding the components of a fitted estimator that store training records."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from modelassay.core.frozen import Diagnostic
from modelassay.models.introspection import get_class_name, is_instance_by_name

_ROW_ATTRIBUTES = ("_fit_X", "support_vectors_", "X_train_", "X_fit_", "X_")
_ROW_ATTRIBUTES_BY_CLASS = {"sklearn.Nystroem": (*_ROW_ATTRIBUTES, "components_")}


def check_stored_rows(model: Any) -> list[Diagnostic]:
    """Return a failed diagnostic if a file of `model` would contain training records; otherwise an empty list."""
    return build_stored_rows_diagnostics(dict(_iter_row_counts(model, visited_ids=set())))


def build_stored_rows_diagnostics(row_counts: Mapping[str, int]) -> list[Diagnostic]:
    """Return the failed diagnostic for `row_counts`, which are by component name; an empty list if there are none."""
    if not row_counts:
        return []
    components = ", ".join(f"{name} ({count:,} records)" for name, count in row_counts.items())
    message = (
        f"The model stores training records: {components}. Anyone who obtains its file can read them without an "
        "attack, regardless of the metrics. Protect the file like the training set, and never distribute it."
    )
    return [Diagnostic(id="stores_training_rows", name="stored records", passed=False, message=message)]


def _iter_row_counts(value: Any, visited_ids: set[int]) -> Iterator[tuple[str, int]]:
    """Yield the class name and the number of stored rows of each estimator that is reachable from `value`."""
    if id(value) in visited_ids:
        return
    visited_ids.add(id(value))
    children: Iterable[Any] = ()
    if hasattr(value, "fit") or is_instance_by_name(value, "sklearn._CalibratedClassifier"):
        attributes = getattr(value, "__dict__", {})
        for name in _ROW_ATTRIBUTES_BY_CLASS.get(get_class_name(value), _ROW_ATTRIBUTES):
            shape: Any = getattr(attributes.get(name), "shape", ())
            if len(shape) == 2 and shape[0] > 0:
                yield type(value).__name__, shape[0]
        children = attributes.values()
    elif isinstance(value, dict):
        children = value.values()
    elif isinstance(value, list | tuple):
        children = value
    for child in children:
        if not isinstance(child, str | int | float):
            yield from _iter_row_counts(child, visited_ids)
