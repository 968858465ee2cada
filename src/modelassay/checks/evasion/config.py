"""The `[evasion]` section of a plan."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from modelassay.core.fields import ClassName, Names
from modelassay.core.frozen import FrozenModel

_ColumnName = Annotated[str, BeforeValidator(str)]


class EvasionConfig(FrozenModel):
    """The perturbation budget for adversarial examples, and the effort of the attacks."""

    epsilon: float | None = Field(default=None, ge=0)
    """The largest perturbation, as a fraction of each numeric feature's range. By default 8/255 for images and 0.05
    for tables."""
    norm: Literal["linf", "l2"] = "linf"
    """`"linf"` bounds the change of each feature. `"l2"` bounds the Euclidean length of the whole perturbation, and
    requires `epsilon`."""
    categories: int = Field(default=1, ge=0)
    """The number of categorical features that may change in one record."""
    words: int = Field(default=3, ge=0, le=100)
    """The number of words that may be inserted, deleted, replaced or misspelled in each text."""
    fixed: Names = ()
    """The columns that an attacker cannot change. A feature's name covers its one-hot columns; naming one of those
    leaves the others free."""
    reach: dict[_ColumnName, Annotated[float, Field(ge=0)]] = {}
    """A per-feature epsilon for some numeric columns, in each column's own units. It overrides `epsilon`."""
    ranges: dict[_ColumnName, tuple[float, float]] = {}
    """The valid `[minimum, maximum]` of some numeric columns. By default, the range among the members."""
    pixel_range: tuple[float, float] | None = None
    """The valid `[minimum, maximum]` of an image's pixels. By default, the range among the members."""
    attacked_class: ClassName | None = None
    """Test only the records of this true class. By default, all classes."""
    max_records: int = Field(default=500, ge=20)
    """The maximum number of non-members to test."""
    queries: int = Field(default=1000, ge=20, le=1_000_000)
    """The query budget of the black-box attacks: the number of perturbed versions of each record."""
    steps: int = Field(default=40, ge=1, le=10_000)
    """The number of steps in each run of projected gradient descent (PGD)."""
    restarts: int = Field(default=5, ge=1, le=100)
    """The number of PGD runs, including the first."""

    @model_validator(mode="after")
    def _validate_budget(self) -> Self:
        if self.norm == "linf" and (self.epsilon or 0) > 1:
            raise ValueError(
                f"epsilon is {self.epsilon:g}, but must be a fraction of the range, from 0 to 1; "
                "for 8 of 255 levels write 0.0314"
            )
        if self.norm == "l2" and (self.epsilon is None or self.reach):
            raise ValueError('norm = "l2" requires epsilon, and does not support reach')
        for minimum, maximum in (*self.ranges.values(), self.pixel_range or (0, 0)):
            if minimum > maximum:
                raise ValueError(f"the range [{minimum:g}, {maximum:g}] is reversed; write it as [minimum, maximum]")
        return self
