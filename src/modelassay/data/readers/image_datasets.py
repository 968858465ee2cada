"""Reading a Hugging Face `Dataset` that has an `Image` column, without decoding the images."""

from collections.abc import Sequence
from typing import Any

from modelassay.core.errors import InputError, format_values
from modelassay.data.readers.frames import convert_to_pandas
from modelassay.data.readers.huggingface_datasets import list_class_names
from modelassay.data.readers.images import ImageSet
from modelassay.data.readers.tables import wrap_dataframe
from modelassay.data.source_format import detect_container


def read_image_dataset(source: Any, role: str, label_names: Sequence[str]) -> ImageSet | None:
    """Return the images of `source`; None unless it is a `Dataset` with an `Image` column and without a transform.

    Args:
        source: Any source of records.
        role: The split's name in error messages, such as "members".
        label_names: The requested label column. By default, the only `ClassLabel` column or the only other column.

    Raises:
        InputError: There are several image columns, or no single label column.
    """
    if detect_container(source) != "datasets" or source.format["type"] == "custom":
        return None
    image_names = [name for name, feature in source.features.items() if type(feature).__name__ == "Image"]
    if not image_names or len(source) == 0:
        return None
    if len(image_names) > 1:
        raise InputError(f"{role} has the image columns {format_values(image_names)}. Keep one, with remove_columns.")
    other_names = [name for name in source.features if name not in image_names]
    candidates = label_names or [name for name in other_names if list_class_names(source.features[name])] or other_names
    if len(candidates) != 1:
        raise InputError(
            f"The images of {role} need one label column. Name one of {format_values(other_names)} with --label."
        )
    table = wrap_dataframe(convert_to_pandas(source.remove_columns(image_names)).frame, role)
    labels = table.get_column(candidates[0], "label column")
    images = source.with_format(None)[image_names[0]]
    return ImageSet(source=role, images=images, labels=labels, table=table.cells.drop(columns=[labels.name]))
