"""Converting between pandas and the tables of polars, pyarrow and `datasets`, imported only for their own objects."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from modelassay.core.column_names import normalize_column_name
from modelassay.data.source_format import Container, detect_container


class ConvertedFrame(NamedTuple):
    """A table as a pandas DataFrame, with its own library's column types and the columns that were its index."""

    frame: pd.DataFrame
    column_types: Mapping[str, Any]
    index_names: tuple[str, ...] = ()


def is_frame(value: Any) -> bool:
    """Return whether `value` is a table of pandas, polars, pyarrow or `datasets`."""
    has_columns = hasattr(type(value), "columns") or hasattr(type(value), "column_names")
    return has_columns and detect_container(value) not in ("numpy", "list")


def convert_to_pandas(table: Any, expected_names: Collection[str] = ()) -> ConvertedFrame:
    """Convert a table that `is_frame` accepts. A pandas index becomes a column if it is among `expected_names`."""
    match detect_container(table):
        case "polars":
            table = table.lazy().collect()
            return ConvertedFrame(table.to_pandas(), dict(table.schema))
        case "pyarrow":
            return ConvertedFrame(table.to_pandas(), dict(zip(table.schema.names, table.schema.types, strict=True)))
        case "datasets":  # slicing applies a pending shuffle or selection
            return ConvertedFrame(table.with_format("arrow")[:].to_pandas(), dict(table.features))
        case _:
            frame = reset_expected_index(table, expected_names)
            index_names = tuple(str(name) for name in frame.columns if name not in table.columns)
            return ConvertedFrame(frame, {str(name): dtype for name, dtype in frame.dtypes.items()}, index_names)


def reset_expected_index(frame: pd.DataFrame, expected_names: Collection[str]) -> pd.DataFrame:
    """Return `frame` with each level of its index that is among `expected_names` as a column."""
    keys = set(map(normalize_column_name, expected_names))
    names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    levels = [name for name in names if normalize_column_name(name) in keys]
    return frame.reset_index(levels) if levels else frame


def convert_from_pandas(frame: pd.DataFrame, container: Container, column_types: Mapping[str, Any]) -> Any:
    """Return a copy of `frame` as a table of `container`, with each of `column_types` that can hold its values."""
    match container:
        case "polars":
            return _convert_to_polars(frame, column_types)
        case "pyarrow":
            return _convert_to_arrow(frame, column_types)
        case "datasets":
            return _convert_to_dataset(frame, column_types)
        case _:
            columns = {name: restore_dtype(values, column_types.get(str(name))) for name, values in frame.items()}
            return pd.DataFrame(columns)


def convert_series(values: pd.Series[Any], container: Container) -> Any:
    """Return `values` as a column of `container`. A column of a `datasets.Dataset` is a list."""
    match container:
        case "pandas":
            return values
        case "numpy":
            return values.to_numpy(copy=True)
        case "polars" | "pyarrow":
            return convert_from_pandas(values.to_frame(str(values.name or "")), container, {})[str(values.name or "")]
        case _:
            return values.tolist()


def restore_dtype(values: pd.Series[Any], dtype: Any) -> pd.Series[Any]:
    """Return `values` with `dtype`; unchanged if `dtype` is None or would change a value."""
    if dtype is None or values.dtype == dtype:
        return values
    if isinstance(dtype, pd.CategoricalDtype) and not values.dropna().isin(dtype.categories).all():
        dtype = "category"
    with suppress(TypeError, ValueError, OverflowError):
        converted = values.astype(dtype)
        if converted.dropna().tolist() == values.dropna().tolist():
            return converted
    return values


def _convert_to_polars(frame: pd.DataFrame, column_types: Mapping[str, Any]) -> Any:
    import polars as pl

    table = pl.from_pandas(frame)
    for name in column_types.keys() & table.columns:
        with suppress(pl.exceptions.PolarsError):  # such as a value that an Enum lacks
            table = table.cast({name: column_types[name]})
    return table


def _convert_to_arrow(frame: pd.DataFrame, column_types: Mapping[str, Any]) -> Any:
    columns = {str(name): pa.array(values, from_pandas=True) for name, values in frame.items()}
    for name in column_types.keys() & columns.keys():
        with suppress(pa.ArrowException):
            columns[name] = columns[name].cast(column_types[name])
    return pa.table(columns)


def _convert_to_dataset(frame: pd.DataFrame, features: Mapping[str, Any]) -> Any:
    import datasets

    arrow_types = {field.name: field.type for field in datasets.Features(features).arrow_schema}
    table = _convert_to_arrow(frame, arrow_types)
    restored = datasets.Features.from_arrow_schema(table.schema)
    restored.update(
        {field.name: features[field.name] for field in table.schema if arrow_types.get(field.name) == field.type}
    )
    return datasets.Dataset(table, info=datasets.DatasetInfo(features=restored))
