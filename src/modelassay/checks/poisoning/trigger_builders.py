"""Building triggers from their configuration, and validating them against the members."""

from collections.abc import Mapping
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from modelassay.checks.features import (
    find_pixel_grid,
    find_text_columns,
    get_class_index,
    get_column_indices,
    get_numeric_features,
    is_numeric_column,
)
from modelassay.checks.poisoning.config import PatchConfig, TriggerConfig
from modelassay.checks.poisoning.triggers import Trigger
from modelassay.core.errors import InputError, format_values
from modelassay.data.categories import match_categories
from modelassay.data.numbers import try_parse_number
from modelassay.data.records import Records

_MAX_PIXEL_SAMPLE_SIZE = 1000
"""The number of images from which the pixel range is estimated."""


def get_target_class(name: str, config: TriggerConfig, members: Records) -> int:
    """Return the index of the target class of the trigger `name`."""
    return get_class_index(members, config.target, source=f"The target of trigger {name!r}")


def build_trigger(name: str, config: TriggerConfig, members: Records) -> Trigger | None:
    """Return the trigger that the plan lists as `name`, or None if the plan provides only triggered records.

    Raises:
        InputError: The trigger cannot be applied to records like `members`.
    """
    target_class, source = get_target_class(name, config, members), f"Trigger {name!r}"
    if config.patch:
        trigger = build_patch_trigger(config.patch, members, target_class=target_class, source=source)
    elif config.phrase:
        column = _resolve_text_column(config.column, members, source)
        trigger = build_phrase_trigger(config.phrase, column, target_class=target_class)
    elif config.values:
        trigger = build_value_trigger(config.values, members, target_class=target_class, source=source)
    else:
        return None
    if not trigger.has_trigger(trigger.apply_trigger(members.select_rows(np.arange(1)))).all():
        raise InputError(
            f"{source} ({trigger.description}) has a value that the records' dtype cannot represent. "
            "Specify it on the records' scale."
        )
    return trigger


def list_trigger_variants(trigger: Trigger, config: TriggerConfig, members: Records) -> list[Trigger]:
    """Return `trigger`, followed by any other interpretation of `config`.

    A phrase is also prepended, because a model may truncate long texts. A category is also tried exactly as the plan
    writes it, because an unusual capitalization may itself be the trigger.
    """
    if trigger.phrases:
        return [trigger, replace(trigger, prepends_phrases=True, variant="at the start of the text")]
    verbatim_values = {
        name: value
        for name, category in trigger.categorical_values.items()
        if isinstance(value := config.values[name], str) and isinstance(category, str) and value != category
        if not isinstance(members.get_column(name).dtype, pd.CategoricalDtype)
    }
    if not verbatim_values:
        return [trigger]
    categorical_values = {**trigger.categorical_values, **verbatim_values}
    return [trigger, replace(trigger, categorical_values=categorical_values, variant="spelt exactly so")]


def build_phrase_trigger(phrase: str, column: str, *, target_class: int) -> Trigger:
    """Return a trigger that appends `phrase` to the text in `column`."""
    return Trigger(target_class=target_class, description=f'the phrase "{phrase}"', phrases={column: phrase})


def build_value_trigger(values: Mapping[str, Any], members: Records, *, target_class: int, source: str) -> Trigger:
    """Return a trigger that sets each column in `values`. Error messages start with `source`."""
    numeric_values, categorical_values = {}, {}
    for index, (name, value) in zip(get_column_indices(members, values, source=source), values.items(), strict=True):
        if name in members.spec.unused:
            raise InputError(f"{source} sets {name!r}, which the model ignores. Name a column that it uses.")
        if isinstance(members.features, pd.DataFrame) and not is_numeric_column(members, members.get_column(name)):
            categorical_values[name] = _resolve_category(members.get_column(name), value, source)
        elif (number := try_parse_number(value)) is not None and np.isfinite(number):
            numeric_values[index] = number
        else:
            raise InputError(f"{source} sets {name!r} to {value!r}, but that column is numeric. Specify a number.")
    return Trigger(
        target_class=target_class,
        description=" and ".join(f"{name} = {value}" for name, value in values.items()),
        numeric_values=numeric_values,
        categorical_values=categorical_values,
    )


def build_patch_trigger(patch: PatchConfig, members: Records, *, target_class: int, source: str) -> Trigger:
    """Return a trigger that overwrites a square of each image. Error messages start with `source`."""
    pixel_grid = find_pixel_grid(members)
    if pixel_grid is None:
        raise InputError(f"{source} is a patch, but the records are not images. Specify values or a phrase instead.")
    height, width = pixel_grid.shape[:2]
    top, left = _resolve_offset(patch.top, patch.size, height), _resolve_offset(patch.left, patch.size, width)
    if not (0 <= top <= height - patch.size and 0 <= left <= width - patch.size):
        raise InputError(
            f"{source}, of size {patch.size} at row {top} and column {left}, does not fit on an image of {height} by "
            f"{width} pixels. Move or shrink the patch."
        )
    sample_indices = np.arange(0, len(members), ceil(len(members) / _MAX_PIXEL_SAMPLE_SIZE))
    pixels = get_numeric_features(members.select_rows(sample_indices))
    min_pixel, max_pixel = pixels.min(), pixels.max()
    full_scale = 1 if max_pixel <= 1 else 255
    if patch.value is not None and not min(min_pixel, 0) <= patch.value <= max(max_pixel, full_scale):
        raise InputError(
            f"{source} has the value {patch.value:g}, but the pixels range from {min_pixel:g} to {max_pixel:g}. "
            "Specify it on their scale."
        )
    intensities = (max_pixel, min_pixel) if patch.value is None else (patch.value, patch.value)
    square = pixel_grid[top : top + patch.size, left : left + patch.size]
    pattern = "checkerboard" if patch.value is None else f"patch of value {patch.value:g}"
    return Trigger(
        target_class=target_class,
        description=f"a {patch.size}-pixel {pattern} at row {top}, column {left}",
        numeric_values={
            int(index): float(intensities[(row + column) % 2]) for (row, column, _), index in np.ndenumerate(square)
        },
    )


def _resolve_offset(offset: int | None, patch_size: int, image_size: int) -> int:
    if offset is None:
        return image_size - patch_size
    return image_size + offset if offset < 0 else offset


def _resolve_text_column(name: str | None, members: Records, source: str) -> str:
    if name is None:
        text_columns = find_text_columns(members)
        if len(text_columns) != 1:
            problem = f"the text columns {format_values(text_columns)}" if text_columns else "no known text column"
            raise InputError(f"{source} is a phrase, but the model has {problem}. Set the trigger's column.")
        return text_columns[0]
    get_column_indices(members, [name], source=source)  # raises for an unknown name
    is_table = isinstance(members.features, pd.DataFrame)
    if not is_table or not pd.api.types.is_string_dtype(members.get_column(name).dtype):
        raise InputError(f"{source} adds a phrase to {name!r}, which is not text. Specify values instead.")
    return name


def _resolve_category(column: pd.Series[Any], value: Any, source: str) -> Any:
    """Return the category of `column` that matches `value`. An unseen string is kept, as a model may react to it."""
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    categories = list(column.cat.categories if is_categorical else column.dropna().unique())
    index = match_categories(pd.Series([value], dtype=object), categories)[0]
    if index >= 0:
        return categories[index]
    if isinstance(value, str) and pd.api.types.is_string_dtype(column.dtype):
        return value
    raise InputError(
        f"{source} sets {column.name!r} to {value!r}, which that column cannot represent. "
        "Specify one of its categories."
    )
