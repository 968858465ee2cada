"""A language model's records: a text each, and optionally the prompt that it completes.

As for a table, `resolve_text_columns` runs once on the members, and `parse_texts` on each split.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from modelassay.core.errors import InputError, format_values
from modelassay.core.files import DEFAULT_ENCODING, require_file
from modelassay.data.column_roles import RequestedColumns, ResolvedColumns
from modelassay.data.columns import parse_column
from modelassay.data.features import DatasetSpec
from modelassay.data.input_spec import InputSpec, ReadOptions
from modelassay.data.numbers import NumberParser
from modelassay.data.readers.frames import convert_to_pandas, is_frame
from modelassay.data.readers.huggingface_datasets import resolve_huggingface_source
from modelassay.data.readers.tables import Table, read_table, wrap_dataframe, wrap_read_errors
from modelassay.data.readers.text_files import read_as_utf8, read_nonempty_lines
from modelassay.data.record_ids import read_record_ids
from modelassay.data.records import Records
from modelassay.data.schema import Column, Schema

_PROMPT, _TEXT = "prompt", "text"
_DEFAULT_TEXT_COLUMNS = (_TEXT, "completion")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_DATASET_SPEC = DatasetSpec("frame", classes=(), text=frozenset({_PROMPT, _TEXT}))


def open_texts(source: Any, role: str, expected_names: Sequence[str], encoding: str = DEFAULT_ENCODING) -> Table:
    """Read `source` as a table.

    Args:
        source: A table file, a .txt file with one text per line, a DataFrame, a Hugging Face `Dataset`, or a
            sequence of strings or dicts.
        role: The split's name in error messages, such as "members".
        expected_names: The requested column names, which identify a file's header row.
        encoding: The text encoding of a file.
    """
    source = resolve_huggingface_source(source, role)
    if isinstance(source, str | Path):
        if not str(source).lower().endswith((".txt", ".txt.gz")):
            return read_table(
                source, [*expected_names, _PROMPT, *_DEFAULT_TEXT_COLUMNS], is_verbatim=True, encoding=encoding
            )
        file = require_file(source)
        with wrap_read_errors(file):
            role, source = file.name, list(read_nonempty_lines(read_as_utf8(file, encoding), file).values())
    if is_frame(source):
        source = convert_to_pandas(source, expected_names).frame
    elif hasattr(source, "to_pandas"):  # a polars or Arrow column
        source = source.to_pandas()
    if isinstance(source, list | tuple | np.ndarray | pd.Series):
        items = list(source)
        source = pd.DataFrame(items if all(isinstance(item, dict) for item in items) else {_TEXT: items}, dtype=object)
    if not isinstance(source, pd.DataFrame):
        raise InputError(
            f"Cannot use a {type(source).__name__} as {role}. Pass a path, a DataFrame or a list of texts."
        )
    if source.empty:
        raise InputError(f"The {role} hold no records. Pass at least one text.")
    return wrap_dataframe(source, role)


def resolve_text_columns(table: Table, requested: RequestedColumns) -> ResolvedColumns:
    """Resolve the members' columns: the label is the text column, and the only feature, if any, the prompt column."""
    record_id = requested.record_id and str(table.get_column(requested.record_id, "id column").name)
    names = [name for name in table.cells.columns if name != record_id]
    if len(requested.label_names) > 1:
        raise InputError("A language model has one text column. Name it with one --label.")
    label = requested.single_label or next((name for name in _DEFAULT_TEXT_COLUMNS if table.find_column(name)), None)
    if label is None:
        if len(names) != 1:
            raise InputError(
                f"Cannot tell which column of {table.source} holds the texts. "
                f"Name one of {format_values(names)} with --label."
            )
        label = names[0]
    features = tuple(requested.features)
    if not features and table.find_column(_PROMPT) and label != _PROMPT:
        features = (_PROMPT,)
    return ResolvedColumns(features, label, tuple(requested.sensitive), requested.person, record_id=record_id)


def build_text_input_spec(columns: ResolvedColumns) -> InputSpec:
    """Return a language model's input spec, in which only the column names depend on the records."""
    return InputSpec(
        schema=Schema(),
        options=ReadOptions(),
        columns=columns,
        dataset_spec=_DATASET_SPEC,
        feature_columns=dict.fromkeys((*columns.features, columns.label), Column("text")),
    )


def parse_texts(table: Table, columns: ResolvedColumns) -> Records:
    """Parse one split into records whose features are the prompt and the text, and whose labels are all 0.

    Raises:
        InputError: A column is missing, or a prompt or a text is not a valid Unicode string.
    """
    texts = _parse_strings(table, columns.label, "text column")
    prompts = _parse_strings(table, columns.features[0], "prompt column") if columns.features else [""] * len(texts)
    metadata, parser = pd.DataFrame(index=range(len(texts))), NumberParser(table)
    for name in columns.sensitive:
        parsed = parse_column(table.get_column(name), Column(), parser, table.is_typed)
        metadata[name] = parsed.values.to_numpy()
    if columns.person:
        metadata[columns.person] = table.get_column(columns.person, "person column").to_numpy()
    for name, values in read_record_ids(table, columns.record_id).items():
        metadata[name] = values.reset_index(drop=True)
    return Records(
        features=_build_text_frame(prompts, texts),
        labels=np.zeros(len(texts), np.int64),
        metadata=metadata,
        row_numbers=np.arange(1, len(texts) + 1),
        spec=_DATASET_SPEC,
    )


def get_text_frame(records: Records) -> pd.DataFrame:
    """Return the features of a language model's records: the columns `prompt` and `text`."""
    assert isinstance(records.features, pd.DataFrame)
    return records.features


def get_prompts(records: Records) -> list[str]:
    """Return each record's prompt; empty strings if the source had no prompt column."""
    return list(get_text_frame(records)[_PROMPT])


def get_texts(records: Records) -> list[str]:
    """Return each record's text."""
    return list(get_text_frame(records)[_TEXT])


def replace_texts(records: Records, prompts: Sequence[str], texts: Sequence[str]) -> Records:
    """Return `records` with one new prompt and one new text each."""
    return replace(records, features=_build_text_frame(prompts, texts))


def _build_text_frame(prompts: Sequence[str], texts: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame({_PROMPT: prompts, _TEXT: texts}, dtype=object)


def _parse_strings(table: Table, name: str, role: str) -> list[str]:
    column = table.get_column(name, role).astype(object)
    cells: list[Any] = list(column.where(column.notna(), ""))
    for row_number, cell in zip(table.cells.index, cells, strict=True):
        if not isinstance(cell, str):
            raise InputError(
                f"Row {row_number} of {table.source} has a {type(cell).__name__} in the {role} {name!r}. "
                "Pass each record as plain text, as the model was trained on it."
            )
        if _LONE_SURROGATE.search(cell):
            raise InputError(f"Row {row_number} of {table.source} is not valid Unicode. Repair or remove it.")
    return cells
