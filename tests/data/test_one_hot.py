"""One-hot columns are grouped into one sensitive attribute, however they are scaled or named."""

import numpy as np
import pandas as pd
import pytest
from data_support import load_members
from support import generate_people

from modelassay.data.schema import Schema
from modelassay.data.synthetic import crossover_records

PEOPLE = generate_people(200)
ONE_HOT = pd.get_dummies(PEOPLE[["age", "sex", "branch", "region"]], dtype=float)
SCALERS = {
    "boolean": lambda table: table.astype(dict.fromkeys(table.columns.drop("age"), bool)),
    "standard": lambda table: (table - table.mean()) / table.std(),
    "float32": lambda table: ((table - table.mean()) / table.std()).astype(np.float32),
    "signed": lambda table: 2 * table.astype(int) - 1,
}


def read_records(features, sensitive):
    schema = Schema(names=tuple(features), classes=("no", "yes"))
    _, records = load_members((features, PEOPLE["outcome"]), schema, sensitive=[sensitive])
    return records


@pytest.mark.parametrize("scaler", SCALERS)
@pytest.mark.parametrize("sensitive", ["branch", "branch_012"])
@pytest.mark.parametrize("dropped_columns", [[], ["branch_007"]])
def test_scaled_group_is_decoded_and_encoded(scaler, sensitive, dropped_columns):
    features = SCALERS[scaler](ONE_HOT.drop(columns=dropped_columns))
    records = read_records(features, sensitive)
    values = records.get_column(sensitive)
    assert values.tolist() == PEOPLE["branch"].replace({"007": "(other)"} if dropped_columns else {}).tolist()
    reversed_features = records.with_column(sensitive, values[::-1]).features.filter(like="branch")
    pd.testing.assert_frame_equal(reversed_features, features.filter(like="branch")[::-1].reset_index(drop=True))


def test_numeric_column_with_the_same_prefix_is_not_in_the_group():
    features = ONE_HOT.rename(columns={"age": "branch_age"})
    assert read_records(features, "branch").get_column("branch").tolist() == PEOPLE["branch"].tolist()
    assert not read_records(features, "branch_age").spec.one_hot_groups


@pytest.mark.parametrize("sensitive", ["007", "012", "30"])
def test_group_without_a_prefix_is_found_by_its_sum(sensitive):
    features = SCALERS["standard"](ONE_HOT).rename(columns=lambda name: name.rpartition("_")[2])
    assert read_records(features, sensitive).get_column(sensitive).tolist() == PEOPLE["branch"].tolist()


def test_crossover_mixes_the_indicators_of_a_sensitive_column():
    records = read_records(ONE_HOT, "sex_F")
    child = crossover_records(records, records, np.random.default_rng(0))
    pd.testing.assert_frame_equal(child.features, records.features)


def test_independent_binary_columns_are_not_grouped():
    features = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (200, 6))).add_prefix("has_")
    assert not read_records(features, "has_2").spec.one_hot_groups
