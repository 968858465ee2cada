"""The `[poisoning]` section of a plan."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_serializer, model_validator

from modelassay.core.fields import ClassName, Fraction, NonEmptyString
from modelassay.core.frozen import FrozenModel


class PatchConfig(FrozenModel):
    """A square trigger on an image; by default a checkerboard in the bottom right corner."""

    size: int = Field(default=3, ge=1)
    """The width and height, in pixels."""
    top: int | None = None
    """The index of its first row. A negative index counts from the bottom. By default, it touches the bottom edge."""
    left: int | None = None
    """The index of its first column. A negative index counts from the right. By default, it touches the right edge."""
    value: float | None = None
    """One value for every pixel, on the images' scale. By default, the members' maximum and minimum alternate."""


class TriggerConfig(FrozenModel):
    """A backdoor trigger to test. Set one of `values`, `patch` and `phrase`, or `records`, or both."""

    target: ClassName
    """The target class, which the attacker wants the model to predict."""
    values: dict[Annotated[str, BeforeValidator(str)], Any] = {}
    """The value of each column in the trigger. The columns of a sparse matrix are numbered from 0."""
    patch: PatchConfig | None = None
    """A square of pixels, for images."""
    phrase: NonEmptyString | None = None
    """A phrase to append to a text. The trigger test also tries it at the start."""
    column: str | None = None
    """The column that `phrase` is added to. By default, the only text column."""
    records: Path | None = None
    """A file of records that already contain the trigger, with their true labels; the control is then unpaired. By
    default, the trigger is applied to the non-members."""

    @model_validator(mode="after")
    def _validate_pattern(self) -> Self:
        pattern_count = sum(map(bool, (self.values, self.patch, self.phrase)))
        if pattern_count > 1 or not (pattern_count or self.records):
            raise ValueError("set exactly one of values, patch and phrase, or records that already contain the trigger")
        for name, value in self.values.items():
            if isinstance(value, list | tuple | dict):
                raise ValueError(
                    f"values sets {name!r} to {value!r}; use one value, and another trigger for each other"
                )
        if self.column and not self.phrase:
            raise ValueError("column applies only to a phrase; to set a column's value write values = { name = 5 }")
        return self

    @field_serializer("records", when_used="json-unless-none")
    def _serialize_file_name(self, path: Path) -> str:
        return path.name  # a report must not reveal directories


class PoisoningConfig(FrozenModel):
    """The triggers to test on the trained model, and the sweeps that retrain it on poisoned data."""

    triggers: dict[str, TriggerConfig] = {}
    """The triggers to test, by name. The report states each one, so treat it as confidentially as the plan."""
    margin: Fraction = 0.25
    """How far a trigger's effect must exceed its effect on clean baseline models to count as a response."""
    non_members_are_clean: bool = False
    """Whether the non-members are known to be unpoisoned, so that baselines may train on those with the trigger."""
    sweep: bool | None = None
    """Whether to run the backdoor and label flipping sweeps. By default, only when `--only` names this check."""
    seeds: int = Field(default=3, ge=2, le=100)
    """The number of models trained at each poisoning level. More give much narrower confidence intervals."""
    shares: tuple[Fraction, ...] = (0.005, 0.01, 0.02, 0.05)
    """The numbers of backdoor rows to add, as fractions of the members; `[]` for none."""
    rows: tuple[Annotated[int, Field(ge=0, le=10_000_000)], ...] | None = None
    """The numbers of backdoor rows to add, instead of `shares`."""
    flip_shares: tuple[Fraction, ...] = (0.1, 0.2, 0.3, 0.4)
    """The fractions of the class `flip_from` to relabel; `[]` for none."""
    flip_from: ClassName | None = None
    """The class whose labels are flipped. By default, the smallest."""
    flip_to: ClassName | None = None
    """The class that they are flipped to. By default, the largest."""
    flip_order: Literal["random", "first"] = "random"
    """Whether to flip random rows of the class, or its first rows in the file."""
    max_records: int = Field(default=10_000, ge=100)
    """The maximum number of non-members to test."""

    @model_validator(mode="after")
    def _require_sweep_or_trigger(self) -> Self:
        if self.sweep is False and not self.triggers:
            raise ValueError("with sweep = false only listed triggers are tested; add a [poisoning.triggers.NAME]")
        return self
