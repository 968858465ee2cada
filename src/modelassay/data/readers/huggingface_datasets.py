"""What is specific to Hugging Face `datasets`: splits, saved directories, and class label and image columns."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from modelassay.core.errors import InputError, format_values
from modelassay.core.extras import require_extra
from modelassay.core.files import expand_user_path
from modelassay.data.readers.tables import wrap_read_errors
from modelassay.data.source_format import detect_container

_DIRECTORY_MARKERS = ("dataset_info.json", "dataset_dict.json")


def resolve_huggingface_source(source: Any, role: str) -> Any:
    """Return the `Dataset` in a `save_to_disk` directory, or else `source` unchanged.

    Raises:
        InputError: `source` has several splits or is streamed.
    """
    if isinstance(source, str | Path) and _is_saved_dataset(directory := expand_user_path(source)):
        require_extra("lm", f"The saved dataset {directory.name}", "datasets")
        from datasets import load_from_disk

        with wrap_read_errors(directory):
            source = load_from_disk(str(directory))
    if detect_container(source) != "datasets":
        return source
    if isinstance(source, Mapping):
        raise InputError(
            f"The {type(source).__name__} given as {role} has the splits {format_values(source)}. Pass one of them, "
            f"such as dataset[{next(iter(source), 'train')!r}], or that subdirectory of a saved dataset."
        )
    if not hasattr(source, "__len__"):
        raise InputError(f"The {type(source).__name__} given as {role} is streamed. Load it without streaming=True.")
    return source


def has_tensor_items(source: Any, expected_names: Collection[str]) -> bool:
    """Return whether `source` is a `Dataset` to be read by item, like a torch dataset, instead of as a table.

    That holds if it has a transform, or if its inputs are arrays: besides those and `expected_names`, it has no texts
    and at most one other column.
    """
    if detect_container(source) != "datasets":
        return False
    schema = source.features.arrow_schema
    array_names = {
        field.name for field in schema if hasattr(getattr(field.type, "storage_type", field.type), "value_type")
    }
    has_texts = any("string" in str(field.type) for field in schema)
    other_names = source.features.keys() - array_names - set(expected_names)
    has_array_inputs = bool(array_names - set(expected_names)) and not has_texts and len(other_names) <= 1
    return source.format["type"] == "custom" or has_array_inputs


def list_class_names(column_type: Any) -> tuple[str, ...]:
    """Return the name of each integer in a `ClassLabel` column; empty for any other type."""
    return tuple(column_type.names) if type(column_type).__name__ == "ClassLabel" else ()


def _is_saved_dataset(directory: Path) -> bool:
    return any((directory / name).is_file() for name in _DIRECTORY_MARKERS)
