"""Finding the checks that modelassay and other installed packages register."""

from collections.abc import Iterable
from typing import Any

from modelassay.checks.base import Check
from modelassay.core.registry import is_built_in, list_entry_points, load_named_plugin

type AnyCheck = Check[Any, Any]

_GROUP = "modelassay.checks"


def list_check_names() -> list[str]:
    """Return the name of every registered check, without importing any."""
    return list(list_entry_points(_GROUP))


def is_built_in_check(name: str) -> bool:
    """Return whether modelassay itself registers the check `name`."""
    return is_built_in(_GROUP, name)


def load_check(name: str) -> AnyCheck:
    """Return the check that is registered as `name`.

    Raises:
        InputError: No installed package registers `name`, or its entry point is not a check of that name.
    """
    return load_named_plugin(_GROUP, name, Check, noun="check")


def load_checks(names: Iterable[str]) -> list[AnyCheck]:
    """Return the checks of `names`, each once, in the order in which they are run and reported."""
    return sorted(map(load_check, set(names)), key=lambda check: (check.order, check.name))


def load_built_in_checks() -> list[AnyCheck]:
    """Return modelassay's own checks, in order."""
    return load_checks(name for name in list_check_names() if is_built_in_check(name))


def get_package_versions(names: Iterable[str]) -> dict[str, str]:
    """Return the version of each other package that provides one of the checks `names`, by the package's name."""
    distributions = (list_entry_points(_GROUP)[name].dist for name in names if not is_built_in_check(name))
    return {distribution.name: distribution.version for distribution in distributions if distribution}
