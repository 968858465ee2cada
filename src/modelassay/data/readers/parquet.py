"""Reading a Parquet file, after validating its size."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import compute, parquet

from modelassay.core.limits import validate_decompressed_size, validate_table_size
from modelassay.data.readers.frames import reset_expected_index

_SIZE_HINT = "If this is the intended file, save it as CSV."


def read_parquet(file: Path, expected_names: Collection[str]) -> pd.DataFrame:
    """Read `file`. A saved index becomes a column only if it is among `expected_names`."""
    _validate_parquet_size(file)
    return reset_expected_index(pd.read_parquet(file), expected_names)


def _validate_parquet_size(file: Path) -> None:
    metadata = parquet.read_metadata(file)
    validate_table_size(file, metadata.num_rows, metadata.num_columns)
    row_groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [row_group.column(index) for row_group in row_groups for index in range(row_group.num_columns)]
    validate_table_size(file, sum(chunk.num_values for chunk in chunks), 1)  # a list cell holds many values
    size = sum(chunk.total_uncompressed_size for chunk in chunks)
    validate_decompressed_size(file, size, _SIZE_HINT)
    # Dictionary encoding stores a repeated string once, and the metadata count only that copy.
    string_columns = list({chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"})
    with parquet.ParquetFile(file, read_dictionary=string_columns) as parquet_file:
        for index in range(metadata.num_row_groups):
            columns = parquet_file.read_row_group(index, string_columns, use_threads=False).columns
            size += sum(_count_decoded_bytes(array) for column in columns for array in column.chunks)
            validate_decompressed_size(file, size, _SIZE_HINT)


def _count_decoded_bytes(array: Any) -> int:
    """Return the size of the dictionary-encoded strings in an Arrow array once they are decoded."""
    if pa.types.is_dictionary(array.type):
        return int(compute.sum(compute.binary_length(array.dictionary).take(array.indices)).as_py() or 0)
    if pa.types.is_struct(array.type):
        return sum(map(_count_decoded_bytes, array.flatten()))
    return _count_decoded_bytes(array.values) if pa.types.is_nested(array.type) else 0
