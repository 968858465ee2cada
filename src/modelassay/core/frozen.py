"""The immutable base classes of every configuration and result."""

from datetime import UTC, datetime
from typing import Any, NoReturn, Self, cast

from pydantic import BaseModel, ConfigDict, Field


class FrozenModel(BaseModel):
    """An immutable pydantic model that rejects unknown fields, and NaN so that its JSON is strict."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True, use_attribute_docstrings=True
    )


def _reject_mutation(self: object, *arguments: object, **keywords: object) -> NoReturn:
    raise TypeError("Results are immutable. Modify a copy, such as list(value) or result.to_dict().")


class _FrozenList(list[Any]):
    """Unlike a tuple, it equals a list with the same items."""

    append = clear = extend = insert = pop = remove = reverse = sort = _reject_mutation
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _reject_mutation

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (list(self),)


class _FrozenDict(dict[Any, Any]):
    """Unlike a mapping proxy, it can be pickled and serialized as JSON."""

    clear = pop = popitem = setdefault = update = _reject_mutation
    __setitem__ = __delitem__ = __ior__ = _reject_mutation

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)


def freeze_containers[T](value: T) -> T:
    """Return `value` with every list and dict in it made read-only. Pydantic models are updated in place."""
    frozen: Any = value
    items: Any = value
    if isinstance(value, BaseModel):
        vars(value).update({name: freeze_containers(field) for name, field in vars(value).items()})
    elif type(value) is list:
        frozen = _FrozenList(map(freeze_containers, items))
    elif type(value) is tuple:
        frozen = tuple(map(freeze_containers, items))
    elif type(value) is dict:
        frozen = _FrozenDict({key: freeze_containers(item) for key, item in items.items()})
    return cast("T", frozen)


class JsonReport(FrozenModel):
    """A command's result. It is immutable at every depth, and equal to any result that has the same JSON."""

    def model_post_init(self, context: Any) -> None:
        """Make the nested lists and dicts read-only."""
        freeze_containers(self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, JsonReport) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash(self.to_json())

    def to_dict(self) -> dict[str, Any]:
        """Return the content of the result's JSON, as a new dict."""
        return self.model_dump(mode="json")

    def to_json(self) -> str:
        """Return the result as indented JSON."""
        return self.model_dump_json(indent=2)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Return the result that `to_json` serialized as `text`."""
        return cls.model_validate_json(text)


def get_utc_now() -> datetime:
    """Return the current time as reports record it: in UTC, to the second."""
    return datetime.now(UTC).replace(microsecond=0)


class Diagnostic(FrozenModel):
    """One test that the audit made of its own inputs or methods."""

    name: str
    """What was tested."""
    id: str = Field(default_factory=lambda fields: fields.get("name", "").replace(" ", "_"))
    """An identifier that is stable across releases."""
    passed: bool
    """Whether the test passed. A failure is shown as a warning."""
    message: str
    """The evidence and, after a failure, the fix."""
    understates: bool = False
    """Whether the test failed in a way that can make the model look safer than it is."""
