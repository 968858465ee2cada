"""What the audit pipeline gives a check."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, cast

from modelassay.data.records import Records
from modelassay.data.splits import Splits
from modelassay.defences.arms import apply_hardening
from modelassay.hardening import HardeningConfig
from modelassay.models.base import Target
from modelassay.training.executor import Executor

if TYPE_CHECKING:
    from modelassay.checks.extraction.campaigns.defence import QueryDefence


@dataclass(frozen=True, kw_only=True)
class AuditContext:
    """The model, records and resources for one run of the checks: on the audited model, or on a defence arm's.

    Attributes:
        original_target: The model that was trained on all the members, without output hardening.
        exact_target: The same model or, in an audit without non-members, one that was retrained on `splits.members`.
        hardening: The output transforms of the defence arm.
        sibling_hardenings: Those of all the arms that serve `original_target`, including this one.
        query_defence: The guard or gateway that an attacker's queries pass through.
        splits: The members, the non-members and the attacker's own records.
        sensitive_columns: The columns that the plan names as sensitive.
        triggered_records: The records that the plan supplies for its backdoor triggers, by trigger name.
        model_file_digest: The SHA-256 digest of its file, if it has one.
        is_comparison: Whether defence arms are compared, so that each must be attacked with the same effort.
        seed: The plan's seed. Derive each random generator from it.
        executor: Runs tasks in parallel, caches fits and reports progress.
    """

    original_target: Target
    exact_target: Target
    hardening: HardeningConfig
    sibling_hardenings: Sequence[HardeningConfig]
    query_defence: QueryDefence
    splits: Splits
    sensitive_columns: Sequence[str]
    triggered_records: Mapping[str, Records]
    model_file_digest: str | None
    is_comparison: bool
    seed: int
    executor: Executor
    _shared_results: dict[str, object] = field(default_factory=dict, repr=False)

    @property
    def target(self) -> Target:
        """The model to attack. It has not seen `splits.non_members`, and its outputs are hardened as the arm's are."""
        return apply_hardening(self.exact_target, self.hardening)

    def compute_once[T](self, key: str, compute: Callable[[], T]) -> T:
        """Return `compute()`, evaluated once for all the arms in `sibling_hardenings`."""
        if key not in self._shared_results:
            self._shared_results[key] = compute()
        return cast("T", self._shared_results[key])
