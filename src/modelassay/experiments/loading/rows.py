"""Indexing a results table: integer codes for its arms and cases, and masks for its errors."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from modelassay.core.arrays import Bools, Floats, Ints
from modelassay.core.errors import InputError, format_values
from modelassay.data.categories import match_categories, normalize_text
from modelassay.data.numbers import is_missing
from modelassay.data.readers.tables import Table
from modelassay.experiments.results import CASE_TYPES, CaseType

type CaseMatrix = NDArray[Any]
"""An array of shape (arm_count, case_count)."""

_MAX_ARM_COUNT = 100
_FLAG_SYNONYMS = {
    "error": ("errored", "error_message", "error_msg", "error_type", "exception", "timed_out"),
    "partial_result": ("truncated",),
}
_FALSE_FLAG_VALUES = ("0", "0.0", "false", "no", "n", "ok")


class EncodedLabels(NamedTuple):
    """A column as integer codes and the labels that they index. The code of an empty cell is -1."""

    codes: Ints
    labels: pd.Index[str]


@dataclass(frozen=True, kw_only=True)
class CaseRows:
    """The rows of a results table that have one case type. Arrays have one element per selected row."""

    case_type: CaseType
    row_mask: Bools
    """Selects these rows; it has one element per row of the whole table."""
    arm_names: list[str]
    """The arms of the whole table."""
    arm_indices: Ints
    case_indices: Ints
    """Numbered from 0 within this case type."""
    is_error: Bools
    is_partial: Bools
    """Whether the response was incomplete, so that it can show a harm but not the absence of one."""

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The shape of a CaseMatrix: (arm_count, case_count)."""
        return len(self.arm_names), self.case_count

    @cached_property
    def case_count(self) -> int:
        """The number of distinct cases in all arms."""
        return int(self.case_indices.max(initial=-1)) + 1

    @cached_property
    def flat_indices(self) -> Ints:
        """Each row's index in a flattened CaseMatrix."""
        return self.arm_indices * self.case_count + self.case_indices

    @cached_property
    def result_counts(self) -> CaseMatrix:
        """The number of rows for each arm and case."""
        return self.sum_by_case(None)

    def sum_by_case(self, values: Floats | Bools | None) -> CaseMatrix:
        """Sum per-row `values` for each arm and case, or count the rows if `values` is None."""
        return np.bincount(self.flat_indices, values, len(self.arm_names) * self.case_count).reshape(self.shape)


def encode_labels(cells: pd.Series[Any]) -> EncodedLabels:
    """Encode `cells` by their stripped, NFC-normalized text, so that 7 and "7" are one label."""
    codes, unique_cells = pd.factorize(cells)
    if isinstance(unique_cells.dtype, pd.StringDtype):
        texts = unique_cells.str.strip()
    else:
        texts = pd.Index(
            [cell.strip() if isinstance(cell, str) else str(cell).removesuffix(".0") for cell in unique_cells],
            dtype=str,
        )
    if texts.str.contains(r"[^\x00-\x7f]").any():
        texts = texts.str.normalize("NFC")
    if texts.equals(unique_cells) and (texts != "").all():
        return EncodedLabels(codes.astype(np.int64, copy=False), texts)
    merged_codes, labels = pd.factorize(texts.where(texts != ""))
    return EncodedLabels(np.append(merged_codes, -1)[codes].astype(np.int64), labels)


def index_rows(table: Table) -> dict[CaseType, CaseRows]:
    """Index the rows of a results table, by case type.

    Raises:
        InputError: A row lacks a valid `case`, `arm` or `kind`, a result is duplicated, or there are too many arms.
    """
    # Encoding the case names takes as long as everything else, and releases the GIL.
    with ThreadPoolExecutor(1) as executor:
        cases_future = executor.submit(_encode_required_column, table, "case")
        arms = _merge_equivalent_arms(_encode_required_column(table, "arm"))
        type_cells = table.get_column("kind")
        type_codes = match_categories(type_cells, CASE_TYPES)
        cases = cases_future.result()
    if len(arms.labels) > _MAX_ARM_COUNT:
        raise InputError(
            f"{table.source} has {len(arms.labels):,} arms, and the limit is {_MAX_ARM_COUNT}. Check its 'arm' column."
        )
    if (is_invalid := type_codes < 0).any():
        raise InputError(
            f"Row {type_cells.index[is_invalid][0]} of {table.source} has "
            f"{format_values(type_cells[is_invalid].head(1))} in 'kind'. Use 'attack' or 'normal'."
        )
    errored, is_partial = _read_flag_column(table, "error"), _read_flag_column(table, "partial_result")
    rows_by_type = {}
    for type_code, case_type in enumerate(CASE_TYPES):
        row_mask = type_codes == type_code
        case_codes = cases.codes[row_mask]
        case_index_by_code = np.cumsum(np.bincount(case_codes, minlength=len(cases.labels)) > 0) - 1
        rows_by_type[case_type] = CaseRows(
            case_type=case_type,
            row_mask=row_mask,
            arm_names=list(arms.labels),
            arm_indices=arms.codes[row_mask],
            case_indices=case_index_by_code[case_codes],
            is_error=errored[row_mask],
            is_partial=is_partial[row_mask],
        )
        _validate_unique_results(table, rows_by_type[case_type])
    return rows_by_type


def merge_flag_columns(table: Table, outcome_columns: Collection[str | None]) -> Table:
    """Merge the synonyms of `error` and `partial_result` into those columns, except those in `outcome_columns`."""
    for flag, synonyms in _FLAG_SYNONYMS.items():
        names = [name for name in map(table.find_column, synonyms) if name and name not in outcome_columns]
        if not names:
            continue
        if flag_column := table.find_column(flag):
            names.append(flag_column)
        texts = pd.Series(None, table.cells.index, dtype=object)
        for name in names:
            texts = texts.mask(_read_flag_column(table, name), table.get_column(name).astype(str).to_numpy())
        table = replace(table, cells=table.cells.drop(columns=names).assign(**{flag: texts.to_numpy()}))
    return table


def _encode_required_column(table: Table, name: str) -> EncodedLabels:
    column = encode_labels(table.get_column(name))
    if (is_empty := column.codes < 0).any():
        raise InputError(
            f"Row {table.cells.index[is_empty][0]} of {table.source} has no {name}. Fill it in or remove the row."
        )
    return column


def _merge_equivalent_arms(arms: EncodedLabels) -> EncodedLabels:
    """Merge arms whose normalized names are equal, such as "None" and "none", under the most frequent name."""
    merged_codes, normalized_names = pd.factorize(np.array(list(map(normalize_text, arms.labels)), dtype=object))
    if len(normalized_names) == len(arms.labels):
        return arms
    canonical_names: dict[int, str] = {}
    for code in np.argsort(-np.bincount(arms.codes), kind="stable"):
        canonical_names.setdefault(int(merged_codes[code]), arms.labels[int(code)])
    labels = pd.Index([canonical_names[code] for code in range(len(normalized_names))])
    return EncodedLabels(merged_codes[arms.codes].astype(np.int64), labels)


def _read_flag_column(table: Table, name: str) -> Bools:
    """Return True where the optional column `name` holds any text other than one of _FALSE_FLAG_VALUES."""
    if table.find_column(name) is None:
        return np.zeros(len(table.cells), dtype=bool)
    codes, labels = encode_labels(table.get_column(name))
    is_set = [not is_missing(label) and label.casefold() not in _FALSE_FLAG_VALUES for label in labels]
    return np.array([*is_set, False])[codes]  # the last element is for the code -1


def _validate_unique_results(table: Table, rows: CaseRows) -> None:
    """Raise InputError if two rows have the same arm, case and `repeat`."""
    if table.find_column("repeat") is None or rows.result_counts.max(initial=0) < 2:
        return
    repeats = encode_labels(table.get_column("repeat")[rows.row_mask])
    keys = pd.Index(rows.flat_indices * (len(repeats.labels) + 1) + repeats.codes)
    if (is_duplicate := keys.duplicated() & (repeats.codes >= 0)).any():
        first, second = np.flatnonzero(rows.row_mask)[keys == keys[is_duplicate][0]][:2].tolist()
        raise InputError(
            f"{table.source} has case {table.get_column('case').iloc[first]!r} twice in arm "
            f"{table.get_column('arm').iloc[first]!r} with the same repeat (rows {table.cells.index[first]} and "
            f"{table.cells.index[second]}). Remove one, number the repeats, or name each source's arm with ARM=PATH."
        )
