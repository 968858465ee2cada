"""Limits on the size and nesting depth of input files."""

import json
from pathlib import Path
from typing import Any

from modelassay.core.errors import InputError

MIB = 2**20

MAX_LINE_LENGTH = 4 * MIB
MAX_COLUMN_COUNT = 100_000
MAX_NESTING_DEPTH = 100
MAX_CONFIG_BYTES = MIB
MAX_REPORT_BYTES = 64 * MIB
MAX_JSON_BYTES = 512 * MIB

_MAX_COMPRESSION_RATIO = 100
_MAX_UNCHECKED_BYTES = 1024 * MIB
"""Up to this decompressed size, any compression ratio is accepted."""
_BYTES_PER_CELL = 8


def validate_size(name: object, size: int, max_size: int, hint: str) -> None:
    """Raise InputError, naming `name` and ending with `hint`, if `size` exceeds `max_size` (both in bytes)."""
    if size > max_size:
        raise InputError(f"{name} is over the limit of {max_size // MIB:,} MiB. {hint}")


def validate_decompressed_size(file: Path, size: int, hint: str, max_ratio: int = _MAX_COMPRESSION_RATIO) -> None:
    """Raise InputError if the decompressed `size` in bytes exceeds both 1 GiB and `max_ratio` times that of `file`."""
    if size > max(_MAX_UNCHECKED_BYTES, max_ratio * file.stat().st_size):
        raise InputError(
            f"{file} expands past the limit of {_MAX_UNCHECKED_BYTES // MIB:,} MiB and {max_ratio:,} times its size. "
            f"{hint}"
        )


def validate_table_size(file: Path, row_count: int, column_count: int) -> None:
    """Raise InputError if the table in `file` has too many columns, or too many cells for the file's size."""
    if column_count > MAX_COLUMN_COUNT:
        raise InputError(
            f"{file} has {column_count:,} columns, more than the limit of {MAX_COLUMN_COUNT:,} columns. "
            "Put one record in each row, or save the table as .npz."
        )
    hint = (
        f"It spans {row_count:,} rows by {column_count:,} columns: "
        "remove unused cells and empty rows, or save it as uncompressed CSV."
    )
    validate_decompressed_size(file, row_count * column_count * _BYTES_PER_CELL, hint)


def parse_json(text: str, location: object) -> Any:
    """Parse `text` as JSON.

    Raises:
        InputError: The nesting depth exceeds the limit. The message names `location`.
        json.JSONDecodeError: `text` is not valid JSON.
    """
    try:
        value = json.loads(text)
    except RecursionError:
        raise build_nesting_error(location) from None
    if text.count("[") + text.count("{") > MAX_NESTING_DEPTH:
        validate_nesting_depth(value, location)
    return value


def validate_nesting_depth(value: Any, location: object) -> None:
    """Raise InputError, naming `location`, if the dicts and lists in `value` are nested too deeply."""
    containers: list[Any] = [[value]]
    for _ in range(MAX_NESTING_DEPTH + 1):
        children = (parent.values() if isinstance(parent, dict) else parent for parent in containers)
        containers = [child for siblings in children for child in siblings if isinstance(child, (dict, list))]
        if not containers:
            return
    raise build_nesting_error(location)


def build_nesting_error(location: object) -> InputError:
    """Return the error for input at `location` that exceeds the nesting limit."""
    return InputError(f"{location} is nested past the limit of {MAX_NESTING_DEPTH} levels. Flatten it.")
