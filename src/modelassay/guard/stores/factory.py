"""Creating the store that an address names."""

import re

from modelassay.core.errors import InputError
from modelassay.core.extras import require_extra
from modelassay.core.files import expand_user_path
from modelassay.core.secrets import Secrets
from modelassay.guard.config import MEMORY_STORE
from modelassay.guard.stores.base import Store
from modelassay.guard.stores.circuit_breaker import CircuitBreaker
from modelassay.guard.stores.memory import MemoryStore
from modelassay.guard.stores.sqlite import SqliteStore

_MALFORMED_URL = re.compile(r"(^|[/\\])(rediss?|unix):|:\d+(/\d+)?$")
# The message omits the value, which may contain a password.
_INVALID_ADDRESS_MESSAGE = "Setting 'store' must be a file path or a URL that starts with redis:// or rediss://."


def open_store(address: str) -> Store:
    """Return the store at `address`, without connecting to it yet.

    Args:
        address: A Redis URL, ":memory:" or the path of an SQLite file. `${NAME}` expands an environment variable.
    """
    address = Secrets().expand_variables(address)
    if address == MEMORY_STORE:
        return MemoryStore()
    if "://" not in address:
        if not address or _MALFORMED_URL.search(address):
            raise InputError(_INVALID_ADDRESS_MESSAGE)  # as a file path, it would give each machine separate budgets
        return CircuitBreaker(SqliteStore(expand_user_path(address)))
    require_extra("serve", "A Redis store", "redis")
    from modelassay.guard.stores.redis import RedisStore

    try:
        return CircuitBreaker(RedisStore(address))
    except ValueError as error:
        raise InputError(_INVALID_ADDRESS_MESSAGE) from error
