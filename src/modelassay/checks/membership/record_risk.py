"""Completing the table of per-record risk: the members that were not audited, and the user's identifiers."""

import numpy as np
import pandas as pd

from modelassay.checks.context import AuditContext
from modelassay.checks.membership.design import build_coverage_design
from modelassay.checks.membership.evaluation import MembershipOutcome
from modelassay.checks.membership.few_references import compute_few_reference_scores
from modelassay.checks.membership.summary import build_risk_table
from modelassay.data.records import ID_COLUMN, Records
from modelassay.training.base import Trainer

_MAX_COVERED_RECORDS = 250_000
_MIN_REFERENCE_COUNT = 8
"""A plan with fewer reference models asks for a cheap audit, which five more fits would double."""


def complete_risk_table(context: AuditContext, outcome: MembershipOutcome, table: pd.DataFrame) -> pd.DataFrame:
    """Return the audited records' risk `table` with a row for every member, and with the `id` column if there is one.

    The members that were sampled out of the audit are scored by five more fits, if those are affordable. Otherwise
    their risk is empty, as is that of a member which is also a non-member.
    """
    splits = context.splits
    members = splits.resplit_members or splits.members
    is_missing = ~np.isin(members.records.row_numbers, table["row"][table["side"] == "member"])
    if is_missing.any():
        missing_rows = pd.DataFrame({"side": "member", "row": members.records.row_numbers[is_missing]})
        if (is_missing & members.is_distinct).any() and (trainer := _select_affordable_trainer(context, outcome)):
            missing_rows = missing_rows.merge(_score_all_records(context, trainer), how="left")
        table = pd.concat([table, missing_rows], ignore_index=True)
        table["flagged"] = table["flagged"].eq(True)
        table = table.sort_values(["side", "risk", "row"], ascending=[True, False, True], ignore_index=True)
    if ID_COLUMN not in members.records.metadata:
        return table
    ids = pd.concat([_list_ids(members.records, "member"), _list_ids(splits.non_members.records, "non_member")])
    return table.merge(ids, how="left")[["side", "row", "id", "risk", "flagged"]]


def _select_affordable_trainer(context: AuditContext, outcome: MembershipOutcome) -> Trainer | None:
    """An endpoint's queries are limited, and defence arms would repeat the fits for tables that are not saved."""
    target, result = context.original_target, outcome.result
    record_count = len(context.splits.members.records) + len(context.splits.non_members.records)
    is_cheap = result.references >= _MIN_REFERENCE_COUNT and not target.is_costly_to_train
    is_local = target.model_object is not None or not target.is_queryable
    is_affordable = is_cheap and is_local and record_count <= _MAX_COVERED_RECORDS and not context.is_comparison
    return outcome.trainer if is_affordable and result.basis == "holdout" else None


def _score_all_records(context: AuditContext, trainer: Trainer) -> pd.DataFrame:
    design = build_coverage_design(context.original_target, context.splits, seed=context.seed)
    sample, executor = design.sample, context.executor
    outputs = design.collect_outputs(design.prepare_training(trainer), seed=context.seed, executor=executor)
    scores = compute_few_reference_scores(
        design.queries.compute_statistics(outputs, sample.records),
        design.training_masks,
        sample,
        halves=design.classifier_halves,
        executor=executor,
    )
    return build_risk_table(sample, sample.build_roc(scores["supervised"]))


def _list_ids(records: Records, split_name: str) -> pd.DataFrame:
    ids = records.metadata[ID_COLUMN].to_numpy(object) if ID_COLUMN in records.metadata else None
    return pd.DataFrame({"side": split_name, "row": records.row_numbers, "id": ids})
