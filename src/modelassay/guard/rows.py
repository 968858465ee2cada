"""Extracting the rows from a request, because budgets count rows and not requests."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple
from urllib.parse import parse_qs

from modelassay.core.column_names import normalize_column_name
from modelassay.core.limits import MIB

Row = Mapping[str, Any] | Sequence[Any] | str | float
"""One query: values by column name or by position, a text, or a single number."""

MAX_ROWS = 100_000


class _SplitKeys(NamedTuple):
    header: str
    data: str


_SPLIT_FORMATS = (_SplitKeys("columns", "data"), _SplitKeys("fields", "values"), _SplitKeys("headers", "data"))
"""pandas's "split" format, and its equivalents in IBM watsonx and Gradio."""
_TENSOR_KEYS = {"name", "shape", "datatype", "data", "parameters"}
_BATCH_KEYS = ("instances", "rows", "records", "dataframe_records")
_OPTION_KEYS = ("parameters", "params")
_MAX_TENSOR_DIMENSIONS = 32
_MAX_REPEATED_CHARACTERS = 256 * MIB
"""A columnar body holds each column name and constant once, but every row repeats them."""


class TooManyRowsError(Exception):
    """A request has more rows than the limit, or would take too much memory as rows."""

    def __init__(self) -> None:
        super().__init__("Too many rows in one request. Send fewer.")


def parse_json_rows(body: bytes, feature_names: Collection[str], *, max_rows: int, max_body_bytes: int) -> list[Row]:
    """Parse a JSON request body and return its rows, as `extract_rows` does.

    A body of mostly tiny arrays and objects is rejected before parsing, because each takes 60 to 200 bytes of memory.
    """
    if 8 * body.count(b"[") + 24 * body.count(b"{") > max(max_body_bytes, 8 * MIB):
        raise TooManyRowsError
    return extract_rows(json.loads(body), feature_names, max_rows=max_rows)


def extract_rows(document: Any, feature_names: Collection[str] = (), *, max_rows: int = MAX_ROWS) -> list[Row]:
    """Return the rows at any depth of a parsed JSON document.

    An ambiguous structure is read in the way that gives more rows. The exception is a single list that contains
    numbers: it is one row, unless its key is one of the model's `feature_names`.

    Raises:
        TooManyRowsError: There are more than `max_rows` rows. It is raised before they are built.
        ValueError: A tensor's shape does not match its data.
    """
    return _extract_value_rows(document, set(map(normalize_column_name, feature_names)), max_rows)


def parse_query_rows(query_string: str, max_rows: int = MAX_ROWS) -> list[Row]:
    """Return the rows of a URL's query string: at least one, and one per repetition of a parameter."""
    return _convert_columns_to_rows(parse_qs(query_string, keep_blank_values=True), max_rows) or [{}]


def convert_input_to_rows(features: Any, max_rows: int = MAX_ROWS) -> list[Row]:
    """Return the rows of a predict function's input: a DataFrame, an array, a list or a dict of columns."""
    if shape := getattr(features, "shape", None):
        _validate_row_count(shape[0], max_rows)
    if hasattr(features, "to_dict") and hasattr(features, "columns"):
        return list(features.rename(columns=str).to_dict("records"))
    if isinstance(features, dict):
        columns = {str(name): _convert_to_builtin(cells) for name, cells in features.items()}
        feature_names = [name for name, cells in columns.items() if not isinstance(cells, dict)]
        return extract_rows(columns, feature_names, max_rows=max_rows)
    rows = _convert_to_builtin(features)
    return [rows] if isinstance(rows, str) else [_convert_to_builtin(row) for row in rows]


def _extract_value_rows(value: Any, feature_names: Collection[str], max_rows: int) -> list[Row]:
    """Return the rows of any JSON value. Here and below, `feature_names` are normalized."""
    if isinstance(value, list):
        return _extract_array_rows(value, feature_names, max_rows)
    if isinstance(value, dict):
        return _extract_object_rows(value, feature_names, max_rows)
    return [value]


def _extract_object_rows(json_object: dict[str, Any], feature_names: Collection[str], max_rows: int) -> list[Row]:
    rows, remaining_fields = _extract_table(json_object, feature_names, max_rows)
    option_rows: list[Row] = []  # inference options count as a row only if there is no other
    for key, value in remaining_fields.items():
        if key == "instances" and isinstance(value, list):
            _validate_row_count(len(value), max_rows)
            rows += value
        elif key == "params" and "jsonrpc" in json_object and isinstance(value, list) and len(value) == 1:
            rows += _extract_value_rows(value[0], feature_names, max_rows)  # the only positional argument
        elif isinstance(value, list | dict) and value and not (key == "outputs" and _is_output_selection(value)):
            nested_rows = _extract_value_rows(value, feature_names, max_rows)
            if key in _OPTION_KEYS and len(nested_rows) == 1:
                option_rows += nested_rows
            else:
                rows += nested_rows
        _validate_row_count(len(rows), max_rows)
    return rows or option_rows or [json_object]


def _extract_array_rows(items: list[Any], feature_names: Collection[str], max_rows: int) -> list[Row]:
    if items and all(isinstance(item, dict) and {"shape", "data"} <= item.keys() <= _TENSOR_KEYS for item in items):
        return _extract_tensor_rows(items, max_rows)
    if _is_flat(items) and any(issubclass(item_type, int | float) for item_type in set(map(type, items))):
        return [items]
    _validate_row_count(len(items), max_rows)
    rows: list[Row] = []
    for item in items:
        rows += _extract_object_rows(item, feature_names, max_rows) if _is_batch(item) else [item]
        _validate_row_count(len(rows), max_rows)
    return rows


class _ExtractedTable(NamedTuple):
    rows: list[Row]
    remaining_fields: dict[str, Any]


def _extract_table(json_object: dict[str, Any], feature_names: Collection[str], max_rows: int) -> _ExtractedTable:
    """Return the rows that the object's fields form as a table, and the fields that are not part of it."""
    if split_keys := _find_split_keys(json_object):
        rows = _extract_split_rows(json_object[split_keys.header], json_object[split_keys.data], max_rows)
        remainder = _extract_table(_exclude_keys(json_object, (*split_keys, "index")), feature_names, max_rows)
        return _ExtractedTable(rows + remainder.rows, remainder.remaining_fields)
    flat_containers = {
        name: value for name, value in json_object.items() if isinstance(value, list | dict) and _is_flat(value)
    }
    feature_fields = {
        name: value
        for name, value in json_object.items()
        if (name in flat_containers or not isinstance(value, list | dict))
        and normalize_column_name(name) in feature_names
    }
    if feature_fields:
        rows = _extract_feature_rows(feature_fields, max_rows)
        remainder = _extract_table(_exclude_keys(json_object, feature_fields), (), max_rows)
        return _ExtractedTable(rows + remainder.rows, remainder.remaining_fields)
    columns = _find_columns(flat_containers)
    return _ExtractedTable(_convert_columns_to_rows(columns, max_rows), _exclude_keys(json_object, columns))


def _extract_split_rows(header: list[Any], data: list[Any], max_rows: int) -> list[Row]:
    _validate_row_count(len(data), max_rows)
    column_count = max((len(row) for row in data if isinstance(row, list)), default=0)
    names = list(map(str, header[:column_count]))
    _validate_repetition(names, len(data))
    return [dict(zip(names, row, strict=False)) if isinstance(row, list) else row for row in data]


def _extract_feature_rows(feature_fields: dict[str, Any], max_rows: int) -> list[Row]:
    """Read containers as columns, and broadcast scalars to every row as pandas does."""
    columns = {name: _list_cells(value) for name, value in feature_fields.items() if isinstance(value, list | dict)}
    constants = _exclude_keys(feature_fields, columns)
    rows = _convert_columns_to_rows(columns, max_rows) or [{}]
    _validate_repetition([*constants, *constants.values()], len(rows))
    return [constants | row for row in rows]


def _extract_tensor_rows(tensors: list[dict[str, Any]], max_rows: int) -> list[Row]:
    """Read KServe v2 inputs: one tensor of complete rows, or one tensor per column."""
    columns = {}
    for index, tensor in enumerate(tensors):
        shape = tensor["shape"]
        is_valid = len(shape) <= _MAX_TENSOR_DIMENSIONS and all(isinstance(size, int) and size > 0 for size in shape)
        if is_valid and shape:
            _validate_row_count(shape[0], max_rows)
        data = list(_flatten_lists(tensor["data"]))
        if not is_valid or prod(shape) != len(data):
            raise ValueError(f"the shape of tensor {index} does not match its {len(data)} values")
        width = prod(shape[1:])
        rows = data if width == 1 else [data[start : start + width] for start in range(0, len(data), width)]
        if len(tensors) == 1:
            return rows
        name = str(tensor.get("name"))
        while name in columns:
            name += f" {index}"
        columns[name] = rows
    return _convert_columns_to_rows(columns, max_rows)


def _find_split_keys(json_object: dict[str, Any]) -> _SplitKeys | None:
    """Return the keys of the column names and of the rows, if the object is a table in a split format."""
    for keys in _SPLIT_FORMATS:
        header, data = json_object.get(keys.header), json_object.get(keys.data)
        if isinstance(header, list) and isinstance(data, list) and (keys.header == "columns" or not _is_flat(data)):
            return keys
    return None


def _find_columns(flat_containers: dict[str, Any]) -> dict[str, list[Any]]:
    """Return the containers that are columns, judged by their structure alone."""
    arrays = {name: value for name, value in flat_containers.items() if isinstance(value, list)}
    objects = {
        name: value for name, value in flat_containers.items() if isinstance(value, dict) and name not in _OPTION_KEYS
    }
    if _is_column_oriented(objects):
        return arrays | {name: _list_cells(value) for name, value in objects.items()}
    return arrays if len(arrays) > 1 else {}


def _is_column_oriented(objects: dict[str, dict[str, Any]]) -> bool:
    """Return whether `objects` is pandas's {column: {index: cell}}, and not one object per row."""
    inner_keys = {key for value in objects.values() for key in value}
    if len(inner_keys) == sum(map(len, objects.values())):  # no key is shared
        return False
    has_numeric_outer_keys = all(str(key).isdigit() for key in objects)
    has_numeric_inner_keys = all(str(key).isdigit() for key in inner_keys)
    if has_numeric_inner_keys != has_numeric_outer_keys:
        return has_numeric_inner_keys
    return max(map(len, objects.values())) > len(objects)


def _is_batch(item: Any) -> bool:
    """Return whether an array item is a nested request, and not a record with a nested field."""
    return isinstance(item, dict) and (
        bool(_find_split_keys(item))
        or any(isinstance(item.get(key), list) and not _is_flat(item[key]) for key in _BATCH_KEYS)
    )


def _is_output_selection(items: Any) -> bool:
    """Return whether `items` is KServe v2's list of requested outputs."""
    return all(isinstance(item, dict) and item.keys() <= {"name", "parameters"} for item in items)


def _is_flat(container: list[Any] | dict[str, Any]) -> bool:
    return not any(issubclass(cell_type, list | dict) for cell_type in set(map(type, _list_cells(container))))


def _convert_columns_to_rows(columns: dict[str, list[Any]], max_rows: int) -> list[Any]:
    """Transpose `columns`. The longest one sets the row count."""
    row_count = max(map(len, columns.values()), default=0)
    _validate_row_count(row_count, max_rows)
    _validate_repetition(columns, row_count)
    rows: list[dict[str, Any]] = [{} for _ in range(row_count)]
    for name, cells in columns.items():
        for row, cell in zip(rows, cells, strict=False):
            row[name] = cell
    return rows


def _convert_to_builtin(value: Any) -> Any:
    """Convert a sparse matrix, an array or a tuple to a list, and return any other value unchanged."""
    if hasattr(value, "toarray"):
        value = value.toarray()
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(value) if isinstance(value, tuple) else value


def _exclude_keys(json_object: dict[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in json_object.items() if key not in keys}


def _list_cells(container: list[Any] | dict[str, Any]) -> list[Any]:
    return list(container.values()) if isinstance(container, dict) else container


def _flatten_lists(data: Any) -> Iterator[Any]:
    if isinstance(data, list):
        for item in data:
            yield from _flatten_lists(item)
    else:
        yield data


def _validate_row_count(row_count: int, max_rows: int) -> None:
    if row_count > max_rows:
        raise TooManyRowsError


def _validate_repetition(values: Iterable[Any], row_count: int) -> None:
    if row_count * sum(len(value) for value in values if isinstance(value, str)) > _MAX_REPEATED_CHARACTERS:
        raise TooManyRowsError
