"""Validated field types that several config classes share."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, StringConstraints


def _validate_fraction(value: float) -> float:
    if not 0 <= value <= 1:
        hint = f"; for {value:g}% write {value / 100:g}" if 1 < value <= 100 else ""
        raise ValueError(f"it must be a fraction from 0 to 1{hint}")
    return value


def _validate_small_fraction(value: float) -> float:
    if not 0 <= value < 0.5:
        hint = f"; for {value:g}% write {value / 100:g}" if 0 < value < 50 else ""
        raise ValueError(f"it must be a fraction of at least 0 and below 0.5{hint}")
    return value


def _convert_to_strings(value: Any) -> Any:
    values = [value] if isinstance(value, str | int) else value
    return [str(item) for item in values] if hasattr(values, "__iter__") else values


Fraction = Annotated[float, AfterValidator(_validate_fraction)]
"""A number in [0, 1]."""
SmallFraction = Annotated[float, AfterValidator(_validate_small_fraction)]
"""A number in [0, 0.5)."""
NonEmptyString = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Names = Annotated[tuple[str, ...], BeforeValidator(_convert_to_strings)]
"""One name or several, as strings."""
ClassName = Annotated[str, BeforeValidator(str)]
"""A class label of any type, as a string."""
