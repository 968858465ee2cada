"""The result of verifying the watermark in a suspect model."""

from typing import Literal

from modelassay.core.frozen import FrozenModel, JsonReport

SourceScope = Literal["account", "group", "everyone"]

_LIMITATIONS = (
    "A negative result does not show that the model is independent: distilling a surrogate again mostly removes the "
    "watermark, and a surrogate trained on few queries has too few watermarked responses."
)


class SourceEvidence(FrozenModel):
    """How often the suspect predicts the runner-up class on the eligible queries of one source."""

    scope: SourceScope
    """The type of source: an account, a group of linked accounts, or all accounts together (`everyone`)."""
    name: str | None
    """The account or group as it appears in alerts; null for `everyone`."""
    marked: int
    """The number of the source's eligible queries that the key selected for the watermark."""
    marked_matches: int
    """The number of selected queries on which the suspect predicts the runner-up class."""
    unmarked: int
    """The number of the source's eligible queries that the key did not select. They are the control."""
    unmarked_matches: int
    """The number of unselected queries on which the suspect predicts the runner-up class."""
    p_value: float
    """The exact p-value, adjusted for every account and group tested (weighted Bonferroni)."""

    def __str__(self) -> str:
        source = f"Most significant {self.scope}, {self.name}" if self.name else "All accounts together"
        return (
            f"{source}: the runner-up class on {self.marked_matches:,} of {self.marked:,} watermarked queries and "
            f"{self.unmarked_matches:,} of {self.unmarked:,} control queries (p = {self.p_value:.2g})."
        )


class TraceResult(JsonReport):
    """The result of `modelassay guard trace`: whether a suspect model carries the watermark, and from which source."""

    schema_version: Literal[1] = 1
    """The version of this format."""
    kind: Literal["guard trace"] = "guard trace"
    """The type of this document."""
    recognised: bool
    """Whether the watermark is detected, even if it cannot be attributed to an account or a group."""
    account: str | None
    """The account to which the suspect is attributed, as it appears in alerts; null unless its p-value is below
    `alpha`. `Guard.name_of` returns this name for an account."""
    group: str | None
    """The group of linked accounts to which the suspect is attributed; null unless its p-value is below `alpha`."""
    p_value: float
    """The smallest adjusted p-value in `evidence`. It bounds the probability of such evidence for a model that is
    independent of the watermark."""
    alpha: float
    """The significance level."""
    evidence: list[SourceEvidence]
    """The counts for the most significant account, the most significant group and all accounts together."""
    accounts_tested: int
    """The number of accounts with an eligible query in the watermark log."""
    groups_tested: int
    """The number of groups with an eligible query in the watermark log."""
    queries: int
    """The number of distinct queries in the watermark log."""
    changed: int
    """The number of distinct queries whose response the watermark changed."""
    limits: str = _LIMITATIONS
    """What a negative result does not show."""

    def __str__(self) -> str:
        sources = [f"{scope} {name}" for scope, name in (("account", self.account), ("group", self.group)) if name]
        if sources:
            conclusion = f"The watermark is detected, and attributed to {' and '.join(sources)}"
        elif self.recognised:
            conclusion = "The watermark is detected, but cannot be attributed to one account or group"
        else:
            conclusion = "The watermark is not detected"
        return "\n".join(
            [
                f"{conclusion} (p = {self.p_value:.2g}, alpha = {self.alpha:g}).",
                *(f"- {evidence}" for evidence in self.evidence),
                f"Accounts tested: {self.accounts_tested:,}. Groups tested: {self.groups_tested:,}. "
                f"Responses changed: {self.changed:,} of {self.queries:,}.",
                self.limits,
            ]
        )
