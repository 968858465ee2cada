"""Multi-label and multi-output models, with their labels in several columns of a CSV file."""

from functools import partial

import pandas as pd
import skops.io
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.multioutput import MultiOutputClassifier
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from adapter_setups import AdapterCase

RECORD_COUNT = 1000
LOCATION_LABEL_COUNT = 5


def build_case(table, label_names, estimator, directory):
    """Fit `estimator` on a random sample of `table`, and save it with that sample and another."""

    def train_model(members):
        return clone(estimator).fit(members.drop(columns=label_names), members[label_names])

    table = table.dropna().sample(2 * RECORD_COUNT, random_state=0)
    table[:RECORD_COUNT].to_csv(directory / "members.csv", index=False)
    table[RECORD_COUNT:].to_csv(directory / "non_members.csv", index=False)
    model = train_model(table[:RECORD_COUNT])
    if isinstance(model, XGBClassifier):
        model.save_model(model_file := directory / "model.json")
    else:
        skops.io.dump(model, model_file := directory / "model.skops")
    settings = {"label": label_names, "membership": {"references": 8}}
    return AdapterCase(model_file, directory / "members.csv", directory / "non_members.csv", train_model, settings)


def build_location_case(estimator, data_directory, directory):
    """The labels are the most frequent of the first 80 binary attributes, and the features are the others."""
    table = pd.read_csv(data_directory / "location30.csv.gz").drop(columns="label").iloc[:, :80]
    return build_case(table, list(table.mean().nlargest(LOCATION_LABEL_COUNT).index), estimator, directory)


def build_housing_case(data_directory, directory):
    table = pd.read_csv(data_directory / "california_housing.csv.gz").drop(columns="ocean_proximity")
    label_names = ["median_income", "housing_median_age", "median_house_value"]
    table[label_names] /= table[label_names].std()
    return build_case(table, label_names, RandomForestRegressor(20, min_samples_leaf=5), directory)


SETUPS = {
    "multi-label trees, skops": partial(
        build_location_case, MultiOutputClassifier(DecisionTreeClassifier(max_depth=6))
    ),
    "multi-label XGBoost, JSON": partial(build_location_case, XGBClassifier(n_estimators=15, max_depth=4, n_jobs=1)),
    "multi-output forest, skops": build_housing_case,
}
