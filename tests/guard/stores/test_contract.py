"""The behaviour that every store must have."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from modelassay.guard.stores.factory import open_store

pytestmark = pytest.mark.parametrize("store_address", ["memory", "sqlite", "redis", "cluster"], indirect=True)


def test_transactions_are_atomic_and_isolated(store_address):
    store = open_store(store_address)

    def write_and_read(transaction):
        transaction.put_value("a", "first", None)
        transaction.put_value("a", "é 1", None)
        transaction.put_value("b", "2", 60.5)
        return transaction.get_values(["a"])

    def write_and_raise(transaction):
        transaction.put_value("a", "rolled back", None)
        raise KeyError

    def increment_counter(transaction):
        (count,) = transaction.get_values(["count"])
        transaction.put_value("count", str(int(count or 0) + 1), None)

    assert store.run_transaction(write_and_read) == [None]
    with pytest.raises(KeyError):
        store.run_transaction(write_and_raise)
    assert store.run_transaction(lambda transaction: transaction.get_values([])) == []
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(store.run_transaction, [increment_counter] * 100))
    keys = ["b", "missing", "a", "b", "count"]
    assert store.run_transaction(lambda transaction: transaction.get_values(keys)) == ["2", None, "é 1", "2", "100"]
