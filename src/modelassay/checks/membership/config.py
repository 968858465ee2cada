"""The `[membership]` section of a plan."""

from pydantic import Field

from modelassay.core.frozen import FrozenModel

MIN_VERIFIABLE_REFERENCE_COUNT = 4
"""With fewer, no reference model can be attacked with the others, which is how the attack and trainer are tested."""


class MembershipConfig(FrozenModel):
    """Configures membership inference."""

    references: int | None = Field(default=None, ge=1, le=256)
    """The number of reference models (also called shadow models). More give a stronger attack and take longer. By
    default it depends on the sizes of the splits, usually 8 or 16, and is 4 for a language model or a network with
    over 5 million parameters. With fewer than 4, a low attack score is insufficient evidence."""
    distillation: bool | None = None
    """Whether to also distil two students from the model, which costs 0.8 of a fit and strengthens the attack. It
    needs a torch classifier with a declared recipe. By default it applies from 10 classes and 4 reference models,
    unless the network has over 5 million parameters."""
    max_records: int = Field(default=50_000, ge=100)
    """The maximum number of audited members, and of audited non-members. A larger split is sampled at random."""

    @property
    def has_few_references(self) -> bool:
        """Whether `references` is too low for the tests of the attack and the trainer."""
        return self.references is not None and self.references < MIN_VERIFIABLE_REFERENCE_COUNT
