"""Finding checks, adapters and importers through entry points."""

from collections.abc import Callable
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, cast

from modelassay.core.errors import InputError, format_exception, suggest_name

_DISTRIBUTION_NAME = "modelassay"


@cache
def list_entry_points(group: str) -> dict[str, EntryPoint]:
    """Return the entry points of `group` by name, without importing them.

    Raises:
        InputError: Two installed packages register the same name.
    """
    by_name: dict[str, EntryPoint] = {}
    for entry_point in entry_points(group=group):
        if (first := by_name.setdefault(entry_point.name, entry_point)).value != entry_point.value:
            raise InputError(
                f"The entry point {entry_point.name!r} of {group} is registered twice, as {first.value} and as "
                f"{entry_point.value}. Uninstall one of the two packages."
            )
    return by_name


@cache
def is_built_in(group: str, name: str) -> bool:
    """Return whether modelassay itself registers `name` in `group`."""
    distribution = list_entry_points(group)[name].dist
    return distribution is not None and distribution.name == _DISTRIBUTION_NAME


@cache
def load_plugin(group: str, name: str) -> Any:
    """Import the class that is registered as `name` in `group`, and return its one instance.

    Raises:
        InputError: The class cannot be imported or constructed.
    """
    entry_point = list_entry_points(group)[name]
    try:
        return entry_point.load()()
    except Exception as error:  # another package's code may raise anything
        raise InputError(
            f"Cannot load the entry point {name!r} of {group} from {entry_point.value} ({format_exception(error)}). "
            "Repair or uninstall its package."
        ) from error


def load_named_plugin[T](group: str, name: str, base_type: Callable[..., T], *, noun: str) -> T:
    """Return `load_plugin(group, name)`, which must be a `base_type` whose `name` attribute is `name`.

    Args:
        group: The entry point group.
        name: The entry point's name, which may come from the user.
        base_type: The group's abstract base class.
        noun: What an error message calls a plugin of `group`, such as "check".

    Raises:
        InputError: No installed package registers `name`, or its entry point is not such an object.
    """
    if name not in (names := list(list_entry_points(group))):
        raise InputError(
            f"There is no {noun} {name!r} in the entry point group {group}. {suggest_name(name, names)} "
            "If another package provides it, install that one."
        )
    plugin = load_plugin(group, name)
    if not isinstance(plugin, cast("Any", base_type)) or getattr(plugin, "name", None) != name:
        raise InputError(
            f"The entry point {name!r} of {group} must be a subclass of {base_type.__name__} whose name is {name!r}."
        )
    return cast("T", plugin)
