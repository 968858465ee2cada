"""Running the membership attacks that the target's capabilities allow."""

from functools import partial

import pandas as pd

from modelassay.checks.base import CheckOutput
from modelassay.checks.context import AuditContext
from modelassay.checks.membership.attack import MembershipAttack
from modelassay.checks.membership.config import MembershipConfig
from modelassay.checks.membership.cost import resolve_reference_count
from modelassay.checks.membership.evaluation import MembershipOutcome
from modelassay.checks.membership.record_risk import complete_risk_table
from modelassay.checks.membership.result import RECORD_RISK, SELECTED_SCORES, MembershipResult
from modelassay.rubric.inference import is_level_stable


def run_membership_inference(context: AuditContext, config: MembershipConfig) -> CheckOutput[MembershipResult]:
    """Attack the target, and return the result with each record's risk and the selected attack's scores."""
    config = resolve_reference_count(context.original_target, config)
    if context.target.is_predictor:
        # Arms that differ only in their hardening share one set of reference models.
        outcomes = context.compute_once("membership", partial(_run_predictor_attack, context, config))
        outcome = outcomes[context.sibling_hardenings.index(context.hardening)]
    else:
        from modelassay.checks.membership.language import run_language_membership

        outcome = run_language_membership(context, config)
    tables = (
        {} if outcome.record_risk is None else {RECORD_RISK: complete_risk_table(context, outcome, outcome.record_risk)}
    )
    if roc := outcome.selected_roc:
        tables[SELECTED_SCORES] = pd.DataFrame({"score": roc.scores, "is_member": roc.is_member})
        if roc.group_ids is not None:
            tables[SELECTED_SCORES]["group_id"] = roc.group_ids
    return CheckOutput(outcome.result, diagnostics=outcome.diagnostics, record_scores=tables)


def _run_predictor_attack(context: AuditContext, config: MembershipConfig) -> list[MembershipOutcome]:
    attack = MembershipAttack(
        target=context.original_target,
        config=config,
        seed=context.seed,
        executor=context.executor,
        sensitive_columns=context.sensitive_columns,
        hardenings=context.sibling_hardenings,
        is_conclusive=None if context.is_comparison else _is_level_settled,
    )
    return attack.run(context.splits)


def _is_level_settled(result: MembershipResult) -> bool:
    return is_level_stable(
        max(result.auc.value or 0, result.per_person.auc.value or 0), result.tpr_at_1pct_fpr.value or 0
    )
