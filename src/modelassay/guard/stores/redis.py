"""State in Redis or Redis Cluster, shared by several machines. Not thread-safe: use it through a CircuitBreaker."""

import random
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from math import ceil
from typing import Any, NamedTuple

import redis
from redis.backoff import NoBackoff
from redis.exceptions import ClusterCrossSlotError, ClusterDownError, RedisClusterException, TryAgainError
from redis.retry import Retry

from modelassay.guard.stores.base import StoreError, StoreUnreachableError, Transaction

_STANDALONE_PREFIX = "modelassay:"
_CLUSTER_PREFIX = "{modelassay}:"  # a transaction needs all its keys in one hash slot
_SENTINEL_KEYS = [_STANDALONE_PREFIX + "key", _STANDALONE_PREFIX + "everyone:"]  # in different hash slots
_TRANSACTION_TIMEOUT_SECONDS = 5
_OUTAGE_ERRORS = (redis.ConnectionError, redis.TimeoutError, ClusterDownError)
_CLIENT_OPTIONS: dict[str, Any] = {"decode_responses": True, "socket_timeout": 2, "socket_connect_timeout": 2}


class _Connection(NamedTuple):
    client: Any
    prefix: str
    has_imported_keys: bool = False
    """Whether a cluster holds state that was imported from a standalone server, under _STANDALONE_PREFIX."""


class RedisStore:
    """A Store with optimistic transactions (WATCH, MULTI, EXEC). It connects on first use."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._client = redis.Redis.from_url(url, retry=Retry(NoBackoff(), 0), **_CLIENT_OPTIONS)

    def run_transaction[T](self, operation: Callable[[Transaction], T]) -> T:
        """Run `operation`, and retry it after a write conflict until the transaction timeout."""
        deadline = time.monotonic() + _TRANSACTION_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            try:
                with self._connection.client.pipeline(transaction=True) as pipeline:
                    return _OptimisticTransaction(self._connection, pipeline).run_operation(operation)
            except (redis.WatchError, TryAgainError) as error:  # another worker wrote first, or the slot is migrating
                if isinstance(cause := error.__context__, redis.ConnectionError | redis.TimeoutError):
                    raise _convert_error(cause) from error  # EXEC may have run: do not repeat it
                time.sleep(random.random() / 500)
            except (redis.RedisError, RedisClusterException) as error:
                raise _convert_error(error) from error
        raise StoreError(f"Redis: no transaction succeeded within {_TRANSACTION_TIMEOUT_SECONDS} s")

    @cached_property
    def _connection(self) -> _Connection:
        """Detect a cluster by its CROSSSLOT error, because an ACL may deny the INFO and CLUSTER commands."""
        try:
            self._client.mget(_SENTINEL_KEYS)
        except ClusterCrossSlotError:
            self._client.close()
            cluster = redis.RedisCluster.from_url(
                self._url,
                retry=Retry(NoBackoff(), 1),  # follows a MOVED redirect
                reinitialize_steps=1,
                require_full_coverage=False,
                **_CLIENT_OPTIONS,
            )
            return _Connection(cluster, _CLUSTER_PREFIX, any(cluster.mget_nonatomic(_SENTINEL_KEYS)))
        return _Connection(self._client, _STANDALONE_PREFIX)


def _convert_error(error: Exception) -> StoreError:
    """Keep only the type's name, because the message may contain the URL's password or a stored value."""
    is_unreachable = isinstance(error, _OUTAGE_ERRORS) and not isinstance(error, redis.AuthenticationError)
    return (StoreUnreachableError if is_unreachable else StoreError)(f"Redis: {type(error).__name__}")


class _OptimisticTransaction:
    def __init__(self, connection: _Connection, pipeline: Any) -> None:
        self._connection, self._pipeline = connection, pipeline
        self._pending_writes: list[tuple[str, str, float | None]] = []

    def run_operation[T](self, operation: Callable[[Transaction], T]) -> T:
        """Run `operation` and commit its writes. Raises WatchError if a key that it read has changed."""
        result = operation(self)
        self._pipeline.multi()
        for key, value, ttl_seconds in self._pending_writes:
            expiry_seconds = None if ttl_seconds is None else ceil(ttl_seconds)
            self._pipeline.set(self._connection.prefix + key, value, ex=expiry_seconds)
        self._pipeline.execute()
        return result

    def get_values(self, keys: Sequence[str]) -> list[str | None]:
        """Watch `keys` and return their values."""
        if not keys:
            return []
        prefixed_keys = [self._connection.prefix + key for key in keys]
        self._pipeline.watch(*prefixed_keys)
        values = dict(zip(keys, self._pipeline.execute_command("MGET", *prefixed_keys), strict=True))
        if self._connection.has_imported_keys and (missing_keys := [key for key in values if values[key] is None]):
            # Imported keys are never written, so they need no WATCH.
            imported_values = self._connection.client.mget_nonatomic([_STANDALONE_PREFIX + key for key in missing_keys])
            values.update(zip(missing_keys, imported_values, strict=True))
        return [values[key] for key in keys]

    def put_value(self, key: str, value: str, ttl_seconds: float | None) -> None:
        """Buffer a write until the transaction commits."""
        self._pending_writes.append((key, value, ttl_seconds))
