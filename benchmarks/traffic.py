"""Simulated benign clients and extraction campaigns."""

import itertools
from typing import NamedTuple

import numpy as np

from modelassay.guard import Caller

CLIENT_TYPE_FRACTIONS = {
    "typical": 0.6,
    "high volume": 0.02,
    "repeating": 0.13,
    "one subpopulation": 0.13,
    "what-if": 0.12,
}


class Request(NamedTuple):
    """One row and its sender."""

    caller: Caller
    row: dict


def generate_benign_requests(table, client_count, rng):
    """Return the requests of new accounts in random order. A tenth of the accounts have the same address."""
    rows = table.to_dict("records")
    categorical_columns = [name for name in table if 1 < table[name].nunique() < 50]
    client_types = rng.choice(list(CLIENT_TYPE_FRACTIONS), client_count, p=list(CLIENT_TYPE_FRACTIONS.values()))
    client_requests = []
    for index, client_type in enumerate(client_types):
        address = "198.51.100.7" if index % 10 == 0 else f"10.{index // 250}.{index % 250}.1"
        query_count = 600 if client_type == "high volume" else int(rng.integers(3, 40))
        row_indices = np.arange(len(rows))
        if client_type == "one subpopulation":
            cells = table[rng.choice(categorical_columns)]
            common_values = cells.value_counts().loc[lambda counts: counts >= 50].index
            row_indices = np.flatnonzero(cells == rng.choice(common_values))
        elif client_type == "repeating":
            row_indices = rng.choice(row_indices, 4)
        queries = [rows[row_index] for row_index in rng.choice(row_indices, query_count)]
        if client_type == "what-if":
            base_rows = queries[: 1 + query_count // 6]
            queries = [row for base_row in base_rows for row in _generate_what_if_rows(base_row, rows, rng)]
        client_requests.append([Request(Caller(f"{client_type} {index}", address), row) for row in queries])
    request_counts = [len(requests) for requests in client_requests]
    client_order = rng.permutation(np.repeat(np.arange(client_count), request_counts))
    iterators = [iter(requests) for requests in client_requests]
    return [next(iterators[index]) for index in client_order]


def _generate_what_if_rows(base_row, rows, rng):
    """Yield a real row, then four other values for each of three fields, one field at a time."""
    yield base_row
    for field in np.repeat(rng.choice(list(base_row), 3), 4):
        yield base_row | {str(field): rows[rng.integers(len(rows))][field]}


def generate_synthetic_rows(table, rng):
    """Yield rows whose columns are sampled independently."""
    columns = {name: cells.tolist() for name, cells in table.items()}
    while True:
        yield {name: cells[rng.integers(len(cells))] for name, cells in columns.items()}


def generate_perturbed_rows(table, rng, *, noise=0.05, seed_row_count=100):
    """Yield a few real rows with `noise` standard deviations on each number, keeping its range and its type."""
    seed_rows = table.sample(seed_row_count, random_state=rng).to_dict("records")
    numeric_table = table.select_dtypes("number")
    statistics = numeric_table.agg(["std", "min", "max"]).to_dict()
    integer_columns = {name for name, dtype in numeric_table.dtypes.items() if dtype.kind == "i"}
    while True:
        row = dict(seed_rows[rng.integers(seed_row_count)])
        for name, column in statistics.items():
            value = float(np.clip(row[name] + noise * column["std"] * rng.normal(), column["min"], column["max"]))
            row[name] = round(value) if name in integer_columns and np.isfinite(value) else value
        yield row


def generate_in_distribution_rows(table, rng):
    """Return an endless iterator over the real rows."""
    return itertools.cycle(table.sample(frac=1, random_state=rng).to_dict("records"))


def generate_attack_requests(rows, account_count):
    """Yield `rows` round-robin from accounts that each have a separate address."""
    for index, row in zip(itertools.cycle(range(account_count)), rows):
        yield Request(Caller(f"attacker {index}", f"172.{16 + index // 250}.{index % 250}.1"), row)
