"""Opening a source of records: a file, a table, a pair (X, y) or a torch dataset."""

import zipfile
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from modelassay.core.errors import InputError, format_values
from modelassay.core.files import DEFAULT_ENCODING, require_file
from modelassay.core.limits import validate_decompressed_size
from modelassay.data.column_index import find_column_name
from modelassay.data.item_structure import ItemStructure
from modelassay.data.readers.frames import convert_to_pandas, is_frame
from modelassay.data.readers.huggingface_datasets import has_tensor_items, resolve_huggingface_source
from modelassay.data.readers.tables import Table, read_table, wrap_dataframe, wrap_read_errors
from modelassay.data.readers.torch_datasets import is_dataset, read_dataset, to_numpy
from modelassay.data.schema import Layout
from modelassay.data.source_format import SourceFormat, detect_container


class FrameLike(Protocol):
    """A table of polars, pyarrow or `datasets`, or a torch dataset."""

    def __getitem__(self, key: Any, /) -> Any: ...


type Source = str | Path | pd.DataFrame | tuple[Any, Any] | FrameLike

_CSR_ARRAYS = ("data", "indices", "indptr")


@dataclass(frozen=True)
class RawDataset:
    """The content of a source, before it is parsed for the model."""

    table: Table
    """Has no columns if the features are in `matrix`."""
    layout: Layout = "frame"
    labels: pd.Series[Any] | pd.DataFrame | None = None
    """None if the labels are in `table`. A DataFrame has several columns."""
    matrix: sparse.csr_matrix[Any] | NDArray[Any] | None = None
    """Sparse features, or images with one flattened to each row."""
    shape: tuple[int, ...] = (-1,)
    """The shape of one record, if it has several dimensions."""
    item_structure: ItemStructure | None = None
    """For a torch dataset, how its items were flattened into rows."""
    source_format: SourceFormat = field(default_factory=SourceFormat)
    """The types in which the records were given."""


def open_source(
    source: Source | RawDataset,
    role: str,
    expected_names: Collection[str],
    label: str | None,
    encoding: str = DEFAULT_ENCODING,
) -> RawDataset:
    """Read `source` without parsing its cells.

    Args:
        source: A path, a table, a pair (X, y) or a torch dataset. A `RawDataset` is returned unchanged.
        role: The split's name in error messages, such as "members".
        expected_names: Column names that identify a file's header row, or that may name a DataFrame's index.
        label: The name of the label array in an .npz file, if it is not `y`.
        encoding: The text encoding of delimited text or JSON.
    """
    if isinstance(source, RawDataset):
        return source
    source = resolve_huggingface_source(source, role)
    if isinstance(source, str | Path):
        if Path(source).suffix.lower() == ".npz":
            return _open_npz(require_file(source), label)
        table = read_table(source, expected_names, encoding=encoding)
        return RawDataset(
            replace(table, cells=table.cells.infer_objects()) if table.is_typed else table,
            source_format=SourceFormat(is_table=True, column_types=dict.fromkeys(table.cells.columns)),
        )
    if is_frame(source) and not has_tensor_items(source, expected_names):
        dataset = _open_frame(source, role, expected_names)
        source_format = replace(dataset.source_format, is_table=True, label_container=detect_container(source))
        return replace(dataset, source_format=source_format)
    if is_dataset(source):
        return _open_items(source, role, label)
    if isinstance(source, tuple | list) and len(source) == 2:
        return _open_pair(to_numpy(source[0]), to_numpy(source[1]), role, expected_names)
    raise InputError(
        f"Cannot use a {type(source).__name__} as {role}. "
        "Pass a path, a DataFrame with the label column, a pair (X, y), or a torch or Hugging Face Dataset."
    )


def _open_items(source: Any, role: str, label: str | None) -> RawDataset:
    arrays = read_dataset(source, role, label)
    features, structure = arrays.features, arrays.item_structure
    if not structure.is_mixed_matrix:
        return replace(_open_pair(features, arrays.labels, role), item_structure=structure)
    # A row that holds several inputs is stored like an image, but has no pixel grid.
    dataset = _open_pair(np.asarray(features)[:, None], arrays.labels, role)
    return replace(dataset, shape=features.shape[1:], item_structure=structure)


def _open_npz(file: Path, label: str | None) -> RawDataset:
    with wrap_read_errors(file, "Save plain arrays X and y."):
        with zipfile.ZipFile(file) as archive:
            size = sum(member.file_size for member in archive.infolist())
        validate_decompressed_size(file, size, "If this is the intended file, save it with numpy.savez.")
        with np.load(file, allow_pickle=False) as npz_file:
            arrays = dict(npz_file)
        names = list(arrays)
        labels = arrays.pop(
            find_column_name(label or "y", names, file.name) or find_column_name("y", names, file.name), None
        )
        if {*_CSR_ARRAYS, "shape"} <= arrays.keys():
            features = _build_csr_matrix(arrays, file)
        elif len(arrays) == 1:
            [features] = arrays.values()
        else:
            features = arrays.get(find_column_name("X", arrays, file.name))
    if labels is not None and features is None and arrays:  # the arrays are the model's keyword inputs
        return _open_items((arrays, labels), file.name, None)
    if labels is None or features is None:
        raise InputError(f"{file.name} holds the arrays {format_values(names)}. It needs 'X' and 'y'.")
    return _open_pair(features, labels, file.name)


def _build_csr_matrix(arrays: dict[str, Any], file: Path) -> Any:
    if "csc" in str(arrays.get("format")):
        raise InputError(f"{file.name} holds a matrix in CSC format. Save the arrays of X.tocsr().")
    csr_arrays: Any = tuple(arrays[name] for name in _CSR_ARRAYS)
    matrix = sparse.csr_matrix(csr_arrays, shape=tuple(arrays["shape"]))
    matrix.check_format()  # SciPy's routines crash on an index that is out of range
    return matrix


def _open_frame(table: Any, source: str, expected_names: Collection[str]) -> RawDataset:
    frame, column_types, index_names = convert_to_pandas(table, expected_names)
    source_format = SourceFormat(container=detect_container(table), column_types=column_types, index_names=index_names)
    return RawDataset(wrap_dataframe(frame, source), source_format=source_format)


def _open_pair(features: Any, labels: Any, source: str, expected_names: Collection[str] = ()) -> RawDataset:
    label_frame = _convert_labels(labels, source)
    dataset = _open_frame(features, source, expected_names) if is_frame(features) else _open_features(features, source)
    index = dataset.table.cells.index
    if len(index) != len(label_frame):
        raise InputError(
            f"{source} has {len(index):,} records but {len(label_frame):,} labels. Pass one label per record."
        )
    source_format = replace(
        dataset.source_format,
        container=detect_container(features),
        label_container=detect_container(labels),
        label_names=tuple(name for name in label_frame.columns if isinstance(name, str) and name),
        label_dtype=label_frame.dtypes.iloc[0],
    )
    label_frame = label_frame.rename(columns=str).set_axis(index)
    cells = label_frame if label_frame.shape[1] > 1 else pd.Series(np.asarray(label_frame.iloc[:, 0]), index, name="y")
    return replace(dataset, labels=cells, source_format=source_format)


def _convert_labels(labels: Any, source: str) -> pd.DataFrame:
    """Return the y of a pair with one column for each label. Its columns are numbered unless y has names."""
    if is_frame(labels):
        return convert_to_pandas(labels).frame
    if isinstance(labels, pd.Series) and labels.dtype != object:
        return labels.to_frame()
    values = labels.toarray() if sparse.issparse(labels) else labels
    try:
        array = np.asarray(values.tolist() if isinstance(values, pd.Series) and _has_lists(values) else values)
    except ValueError as error:
        raise InputError(f"The labels of {source} differ in length. Pass as many labels for every record.") from error
    if array.ndim == 0 or sum(size != 1 for size in array.shape[1:]) > 1 or 0 in array.shape[1:]:
        raise InputError(
            f"The labels of {source} have shape {array.shape}. Pass one label, or one row of labels, per record."
        )
    frame = pd.DataFrame(array.reshape(len(array), prod(array.shape[1:])))
    return frame.rename(columns={0: getattr(labels, "name", None) or 0}) if frame.shape[1] == 1 else frame


def _has_lists(values: pd.Series[Any]) -> bool:
    return any(np.ndim(value) for value in values.head(1))


def _open_features(features: Any, source: str) -> RawDataset:
    """Detect the layout of the X of a pair, if it is not a table."""
    if sparse.issparse(features):
        matrix = sparse.csr_matrix(cast(Any, features), copy=True)
        matrix.sum_duplicates()
        return RawDataset(_build_empty_table(matrix.shape[0], source), "sparse", matrix=matrix)
    if isinstance(features, list | tuple) and features and np.ndim(to_numpy(features[0])) > 1:
        features = np.array([to_numpy(image) for image in features])
    if getattr(features, "ndim", 0) > 2:
        if features.dtype.kind not in "fiub" or not np.isfinite(features).all():
            raise InputError(f"The images of {source} hold values that are not finite numbers. Replace those values.")
        shape = features.shape[1:]
        pixels = features.reshape(len(features), prod(shape))
        return RawDataset(_build_empty_table(len(pixels), source), "image", matrix=pixels, shape=shape)

    array = np.asarray(features, dtype=object if isinstance(features, list | tuple) else None)
    if array.ndim == 0 or len(array) == 0:
        raise InputError(f"{source} holds no records.")
    layout: Layout
    if array.ndim > 1:
        frame, layout = pd.DataFrame(array.reshape(len(array), -1)).infer_objects(), "array"
    elif isinstance(array[0], dict):
        frame, layout = pd.DataFrame(array.tolist()), "dicts"
    else:
        frame, layout = pd.DataFrame({"text": array}), "array" if array.dtype.kind in "fiub" else "text"
    return RawDataset(wrap_dataframe(frame, source), layout)


def _build_empty_table(row_count: int, source: str) -> Table:
    return wrap_dataframe(pd.DataFrame(index=range(row_count)), source)
