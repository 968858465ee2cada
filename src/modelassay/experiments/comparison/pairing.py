"""Selecting the cases on which the arms are compared, and assigning those cases to clusters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from modelassay.core.arrays import Bools, Ints
from modelassay.core.errors import InputError
from modelassay.data.readers.tables import Table
from modelassay.experiments.confounders import Confounder, ConfounderType, describe_case_type
from modelassay.experiments.loading.rows import CaseRows, encode_labels

_MIN_OVERLAP_FRACTION = 0.1
"""An arm with a smaller fraction of its cases in common with the baseline ran a different suite."""


@dataclass(frozen=True, kw_only=True)
class Pairing:
    """How the arms' cases of one type line up with the baseline's."""

    rows: CaseRows
    baseline_index: int
    is_paired: Bools
    """Shape (arm_count,): whether the arm ran the baseline's cases."""
    expected_mask: Bools
    """Shape (arm_count, case_count): the cases that the arm should have run."""
    compared_mask: Bools
    """Shape (arm_count, case_count): the cases that the arm's estimates use. Paired arms use their common cases."""
    cluster_ids: dict[str, Ints]
    """By cluster column, each case's cluster. Columns that do not group these cases are omitted."""

    def select_cluster_ids(self, case_mask: Bools) -> list[Ints]:
        """Return the cluster IDs of the cases in `case_mask`, with one array per cluster column."""
        return [ids[case_mask] for ids in self.cluster_ids.values()]


def pair_cases(
    table: Table, rows: CaseRows, *, baseline_index: int, cluster_columns: Sequence[str], is_independent: bool
) -> Pairing:
    """Pair each arm that ran the baseline's cases with the baseline, unless `is_independent` is set.

    Raises:
        InputError: A cluster column is inconsistent within a case, or has one value for all attack cases.
    """
    has_result = rows.result_counts > 0
    case_counts = has_result.sum(axis=1)
    overlap_counts = (has_result & has_result[baseline_index]).sum(axis=1)
    min_overlap_counts = _MIN_OVERLAP_FRACTION * np.minimum(case_counts, case_counts[baseline_index])
    is_paired = (overlap_counts > 0) & (overlap_counts >= min_overlap_counts) & (not is_independent)
    # An arm that ran only a few cases must not shrink the comparison of the others.
    has_high_overlap = is_paired & (overlap_counts >= case_counts[baseline_index] / 2)
    is_common_case = has_result[has_high_overlap if has_high_overlap.sum() > 1 else is_paired].all(axis=0)
    return Pairing(
        rows=rows,
        baseline_index=baseline_index,
        is_paired=is_paired,
        expected_mask=np.where(is_paired[:, None], has_result[is_paired].any(axis=0), has_result),
        compared_mask=np.where(is_paired[:, None], has_result & is_common_case, has_result),
        cluster_ids={
            name: ids for name in cluster_columns if (ids := _assign_cluster_ids(table, rows, name)) is not None
        },
    )


def check_case_coverage(pairing: Pairing, *, is_independent: bool) -> list[Confounder]:
    """Return a confounder for each arm that ran no cases, missed some, or ran different ones from the baseline."""
    rows = pairing.rows
    has_result = rows.result_counts > 0
    if rows.case_type == "normal" and not has_result.any():
        return []  # the caller reports this once, for all arms
    type_name = describe_case_type(rows.case_type)
    confounders = []
    for arm_index, arm in enumerate(rows.arm_names):
        expected_mask = pairing.expected_mask[arm_index]
        if not has_result[arm_index].any():
            message = f"{arm} has no {type_name} cases. Run it on the same cases as the other arms."
            confounder_type: ConfounderType = "no normal traffic" if rows.case_type == "normal" else "different cases"
            confounders.append(Confounder(kind=confounder_type, message=message, arm=arm))
        elif missing_count := int((expected_mask & ~has_result[arm_index]).sum()):
            message = (
                f"{arm} is missing {missing_count:,} of the {expected_mask.sum():,} {type_name} cases, so it is "
                f"compared on the {pairing.compared_mask[arm_index].sum():,} that the arms have in common."
            )
            confounders.append(Confounder(kind="missing cases", message=message, blocking=False, arm=arm))
        elif not pairing.is_paired[arm_index] and not is_independent and has_result[pairing.baseline_index].any():
            message = (
                f"{arm} ran different {type_name} cases from the baseline, so the cases may explain the difference. "
                "Run the same cases or, if they were assigned at random, pass --randomised."
            )
            confounders.append(Confounder(kind="different cases", message=message, arm=arm))
    return confounders


def _assign_cluster_ids(table: Table, rows: CaseRows, column_name: str) -> Ints | None:
    """Return each case's cluster, or None if the column does not group the cases. An empty cell is a singleton."""
    cells = table.get_column(column_name, "cluster column")[rows.row_mask]
    codes, labels = encode_labels(cells)
    has_label = codes >= 0
    cluster_ids = np.full(rows.case_count, -1)
    cluster_ids[rows.case_indices[has_label]] = codes[has_label]
    if (is_conflict := has_label & (cluster_ids[rows.case_indices] != codes)).any():
        raise InputError(
            f"Row {cells.index[is_conflict][0]} of {table.source} has a different {column_name!r} than other rows of "
            "its case. A cluster column must be the same in every row of a case."
        )
    is_singleton = cluster_ids < 0
    cluster_ids[is_singleton] = len(labels) + np.arange(is_singleton.sum())
    cluster_count = len(labels) + int(is_singleton.sum())
    if cluster_count == 1 and rows.case_count > 1 and rows.case_type == "attack":
        raise InputError(
            f"All attack cases have the same {column_name!r}, so it cannot be a cluster column. Remove it from cluster."
        )
    return cluster_ids if 1 < cluster_count < rows.case_count else None
