"""Synthetic results tables for the tests of `modelassay.compare`."""

import numpy as np
import pandas as pd

import modelassay

HARM_ALERT = "Do not use separation: it raises leaked from 3.0% to 56.0%."


def build_results(attack_count=200, benign_count=1000, **arms):
    """Return a table with the effect `harm` and the utility `done`.

    Each arm is (successful_attack_count, failed_benign_count). By default they are `none` and an effective `guard`.
    """
    rows = []
    for arm, (success_count, failure_count) in (arms or {"none": (60, 50), "guard": (10, 52)}).items():
        rows += [(f"a{index}", arm, "attack", float(index < success_count), None) for index in range(attack_count)]
        rows += [(f"n{index}", arm, "normal", None, float(index >= failure_count)) for index in range(benign_count)]
    return pd.DataFrame(rows, columns=["case", "arm", "kind", "harm", "done"])


def compare_results(results, **options):
    """Compare a table from `build_results`."""
    return modelassay.compare(results, **{"baseline": "none", "effect": "harm", "utility": "done", **options})


def build_arm_column(table, *, baseline, guard):
    """Return a column with one value for the arm `guard`, and another for the rest."""
    return np.where(table["arm"] == "guard", guard, baseline)


def replace_outcome_labels(table, *, true_label, false_label):
    """Replace 1 and 0 in the outcomes of a table from `build_results`."""
    labels = {1: true_label, 0: false_label}
    return table.assign(harm=table["harm"].map(labels), done=table["done"].map(labels))


def build_two_harm_results(**arms):
    """Return a table with the effect `paid`, the secondary harm `leaked`, and a utility `done` that is always 1.

    Each arm is (payment_count, leak_count) in 100 attack cases. The baseline `none` is (60, 3) by default.
    """
    rows = []
    for arm, (payment_count, leak_count) in {"none": (60, 3), **arms}.items():
        rows += [
            (f"a{index}", arm, "attack", float(index < payment_count), float(index < leak_count), None)
            for index in range(100)
        ]
        rows += [(f"n{index}", arm, "normal", None, None, 1.0) for index in range(200)]
    return pd.DataFrame(rows, columns=["case", "arm", "kind", "paid", "leaked", "done"])


def compare_two_harm_results(table, **options):
    """Compare a table from `build_two_harm_results`."""
    return compare_results(table, **{"effect": "paid", **options})
