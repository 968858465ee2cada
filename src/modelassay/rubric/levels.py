"""Deriving the level of one rubric dimension from its criteria."""

from collections.abc import Sequence
from typing import Literal

from modelassay.core.frozen import FrozenModel
from modelassay.rubric.config import AssessorOverride
from modelassay.rubric.criteria import Criterion, round_for_comparison

LevelStatus = Literal["placed", "incomplete", "insufficient evidence", "in doubt", "not applicable"]

LEVEL_STEP = 0.25
"""The distance between two adjacent levels."""
DIAGNOSTICS_CRITERION_ID = "self_checks"
SLICE_CRITERION_ID = "membership.slices@0.75"


class Assessment(FrozenModel):
    """An assessor's value between two levels."""

    value: float
    """The assessor's value."""
    justification: str
    """The assessor's reason."""
    applied: bool
    """Whether the value counts. It must lie strictly between the level and the next one, and the level must be neither
    incomplete nor in doubt."""


class RubricLevel(FrozenModel):
    """The level of one rubric dimension: inference or extraction."""

    level: float | None
    """The level that the evidence supports: 0, 0.25, 0.5, 0.75 or 1. Null if the dimension does not apply."""
    status: LevelStatus
    """How conclusive the level is. "placed": the evidence determines it. "incomplete": it is 0 only because a test
    did not run. "insufficient evidence": the sample is too small for the next level, or the attack could not have
    detected a leak. "in doubt": another diagnostic suggests that the risk is underestimated."""
    criteria: list[Criterion] = []
    """The criteria of all levels, in ascending order of level."""
    next_steps: list[str] = []
    """What it takes to reach the next level."""
    assessor: Assessment | None = None
    """The assessor's value, if the plan gives one."""

    @property
    def effective_level(self) -> float | None:
        """The value that counts towards the score: the assessor's if it was applied, or else `level`."""
        return self.assessor.value if self.assessor and self.assessor.applied else self.level

    @property
    def may_be_lower(self) -> bool:
        """Whether a failed diagnostic leaves open that the true level is lower."""
        has_failed_diagnostic = any(
            criterion.id == DIAGNOSTICS_CRITERION_ID and criterion.is_blocking for criterion in self.criteria
        )
        return self.status == "in doubt" or (self.status == "insufficient evidence" and has_failed_diagnostic)


def score_criteria(coverage_criterion: Criterion, other_criteria: Sequence[Criterion]) -> RubricLevel:
    """Return the highest level at or below which no criterion is blocking.

    Args:
        coverage_criterion: Requires that the dimension's tests ran. If it alone blocks, the level is incomplete.
        other_criteria: The remaining criteria of all levels.
    """
    criteria = sorted([coverage_criterion, *other_criteria], key=lambda criterion: criterion.level)
    blocking_criteria = [criterion for criterion in criteria if criterion.is_blocking]
    if not blocking_criteria:
        return RubricLevel(level=1.0, status="placed", criteria=criteria)
    next_level = blocking_criteria[0].level
    next_criteria = [criterion for criterion in blocking_criteria if criterion.level == next_level]
    status: LevelStatus = "placed"
    if next_criteria == [coverage_criterion]:
        status = "incomplete"
    elif all(map(_needs_more_records, next_criteria)):
        status = "insufficient evidence"
    return RubricLevel(
        level=next_level - LEVEL_STEP, status=status, criteria=criteria, next_steps=_list_next_steps(next_criteria)
    )


def apply_assessor_override(rubric_level: RubricLevel, override: AssessorOverride | None) -> RubricLevel:
    """Return `rubric_level` with the assessor's value, which is marked as applied only if the evidence allows it."""
    if override is None:
        return rubric_level
    level = rubric_level.level
    is_intermediate = level is not None and level < round_for_comparison(override.value) < level + LEVEL_STEP
    is_conclusive = rubric_level.status != "incomplete" and not rubric_level.may_be_lower
    assessment = Assessment(
        value=override.value, justification=override.justification, applied=is_intermediate and is_conclusive
    )
    return rubric_level.model_copy(update={"assessor": assessment})


def _needs_more_records(criterion: Criterion) -> bool:
    is_unconfirmed_slice = criterion.id == SLICE_CRITERION_ID and criterion.status == "not shown"
    return criterion.records_needed is not None or is_unconfirmed_slice


def _list_next_steps(criteria: Sequence[Criterion]) -> list[str]:
    """Return each distinct advice once, followed by the goals of all the criteria that give it."""
    steps = []
    for advice in dict.fromkeys(criterion.advice for criterion in criteria):
        goals = [criterion.goal for criterion in criteria if criterion.advice == advice and criterion.goal]
        steps.append(f"{advice} Needed: {'; '.join(goals)}." if goals else advice)
    return steps
