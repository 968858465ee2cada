"""Latency and cost are read with their units, or named in a warning."""

from datetime import time

import pandas as pd
import pytest

import modelassay


def compare_with_column(name, baseline_cell, arm_cell):
    rows = [
        {"case": index, "arm": arm, "kind": "attack", "hit": index % 2, name: cell}
        for arm, cell in (("none", baseline_cell), ("guard", arm_cell))
        for index in range(4)
    ]
    return modelassay.compare(pd.DataFrame(rows), baseline="none", effect="hit")


@pytest.mark.parametrize(
    ("name", "baseline_cell", "arm_cell"),
    [
        ("latency", "0.1 s", "2.5 s"),
        ("latency", "100ms", "2,5 Sec."),
        ("latency", "100 000 \u00b5s", "2.5\u00a0seconds"),
        ("latency", "0.1", "2.5s"),
        ("latency", "00:00:00.1", "0 days 00:00:02.500000"),
        ("latency", pd.Timedelta(milliseconds=100), pd.Timedelta(seconds=2.5)),
        ("latency", time(microsecond=100_000), time(second=2, microsecond=500_000)),
        ("latency_ms", 100, 2500),
        ("Latency (ms)", "100", "2.5 s"),
        ("Latency in seconds", 0.1, 2.5),
        ("cost", "$0.10", "$2.50"),
        ("cost", "0,10 €", "2,50 €"),
        ("Cost (USD)", 0.1, 2.5),
    ],
)
def test_unit_is_read_from_the_cell_or_the_header(name, baseline_cell, arm_cell):
    result = compare_with_column(name, baseline_cell, arm_cell)
    key = "cost" if "cost" in name.lower() else "latency"
    assert [arm.measures[key].level.value for arm in result.arms.values()] == pytest.approx([0.1, 2.5])


@pytest.mark.parametrize(
    ("name", "baseline_cell", "arm_cell", "message"),
    [
        ("latency", "1 s", "slow", "Row 5 of the results has 'slow'"),
        ("latency", "1 s", "3 ticks", "has the unit 'ticks'"),
        ("latency", "100 ms", "250", "Row 5 of the results has no unit"),
        ("latency", 1, -1, "Row 5 of the results has -1"),
        ("cost", "$1", "2 €", "mixes the units '$', '€'"),
    ],
)
def test_unreadable_column_is_named_in_a_warning(name, baseline_cell, arm_cell, message):
    result = compare_with_column(name, baseline_cell, arm_cell)
    assert name not in result.measures
    assert f"The {name} is not reported." in str(result)
    assert message in str(result)
