"""Requirements on the target that several checks share."""

from typing import TYPE_CHECKING

from modelassay.core.errors import InputError

if TYPE_CHECKING:
    from modelassay.checks.context import AuditContext


def require_queryable_classifier(context: AuditContext, check_name: str) -> None:
    """Raise InputError unless the target is a classifier that can predict on modified records."""
    if not context.original_target.is_queryable:
        raise InputError(
            f"The {check_name} check queries modified records, so it needs the model itself. Give --model."
        )
    if context.splits.members.records.spec.classes is None:
        raise InputError(
            f"The {check_name} check needs a classifier, and this model is a regressor. Remove that check."
        )
