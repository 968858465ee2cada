"""Reading records from JSON Lines, or from a JSON array of objects."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd

from modelassay.core.column_names import normalize_column_name
from modelassay.core.errors import InputError
from modelassay.core.limits import MAX_JSON_BYTES, parse_json, validate_size, validate_table_size
from modelassay.data.readers.text_files import read_as_utf8, read_nonempty_lines

_ARRAY_START = re.compile(rb"\s*\[\s*\{")


def read_json_records(file: Path, encoding: str) -> pd.DataFrame:
    """Return one row per object, indexed by its line number or by its number in the array, from 1."""
    data = read_as_utf8(file, encoding)
    if _ARRAY_START.match(data):
        validate_size(file, len(data), MAX_JSON_BYTES, "Save it as JSON Lines or Parquet.")
        unit = "Record"
        records = dict(enumerate(parse_json(data.decode(), file.name), start=1))
    else:
        unit = "Line"
        lines = read_nonempty_lines(data, file)
        records = {number: _try_parse_line(line, f"Line {number} of {file.name}") for number, line in lines.items()}
    keys: set[str] = set()
    for number, record in records.items():
        if not isinstance(record, dict):
            raise InputError(
                f"{unit} {number} of {file.name} is not a JSON object. "
                "Write one complete object per line, or one array of objects."
            )
        keys.update(record)
    validate_table_size(file, len(records), len(keys))
    return _merge_key_variants(pd.DataFrame(list(records.values()), index=list(records), dtype=object))


def _try_parse_line(line: str, location: str) -> Any:
    try:
        return parse_json(line, location)
    except json.JSONDecodeError:
        return None


def _merge_key_variants(frame: pd.DataFrame) -> pd.DataFrame:
    """Merge columns such as `Age` and `age` in place, if no record has both."""
    names_by_key = defaultdict(list)
    for name in frame.columns:
        names_by_key[normalize_column_name(name)].append(name)
    for name, *variants in names_by_key.values():
        if variants and frame[[name, *variants]].notna().sum(axis=1).max() == 1:
            for variant in variants:
                frame[name] = frame[name].where(frame[name].notna(), frame.pop(variant))
    return frame
