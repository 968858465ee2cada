"""The scikit-learn models and data splits that the benchmarks share."""

import argparse
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


class FittedWorkload(NamedTuple):
    """A model with its training set, a test set of the same size, and the remaining records."""

    model: BaseEstimator
    members: pd.DataFrame
    non_members: pd.DataFrame
    population: pd.DataFrame


@dataclass(frozen=True)
class Workload:
    """A dataset, its label column, the default number of records per split, and the estimator to fit."""

    dataset: str
    label: str
    split_size: int
    estimator: BaseEstimator

    def load_table(self, data_directory, seed=0):
        """Return the whole dataset, shuffled with `seed`."""
        return pd.read_csv(data_directory / f"{self.dataset}.csv.gz").sample(frac=1, random_state=seed)

    def fit_model(self, data_directory, seed=0, split_size=None):
        """Split the shuffled dataset, fit the estimator on the members, and return a FittedWorkload."""
        size = split_size or self.split_size
        table = self.load_table(data_directory, seed)
        members, non_members, population = table[:size], table[size : 2 * size], table[2 * size :]
        model = self.estimator if isinstance(self.estimator, MLPClassifier) else build_one_hot_pipeline(self.estimator)
        with warnings.catch_warnings(action="ignore"):
            model.fit(members.drop(columns=self.label), members[self.label])
        return FittedWorkload(model, members, non_members, population)


WORKLOADS = {
    "Adult, forest": Workload("adult", "income", 10_000, RandomForestClassifier(random_state=0)),
    "Adult, histogram booster": Workload("adult", "income", 10_000, HistGradientBoostingClassifier(random_state=0)),
    "Adult, logistic regression": Workload("adult", "income", 10_000, LogisticRegression(max_iter=1000)),
    "Bank marketing, forest": Workload("bank_marketing", "y", 10_000, RandomForestClassifier(random_state=0)),
    "Location-30, MLP": Workload("location30", "label", 2500, MLPClassifier((128,), max_iter=60, random_state=0)),
    "California housing, forest": Workload(
        "california_housing", "median_house_value", 5000, RandomForestRegressor(random_state=0)
    ),
}


def build_one_hot_pipeline(estimator):
    """Return `estimator` behind one-hot encoding of text columns, and imputation and scaling of numeric ones."""
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    scaler = make_pipeline(SimpleImputer(), StandardScaler())
    preprocessor = make_column_transformer((encoder, make_column_selector(dtype_exclude="number")), remainder=scaler)
    return make_pipeline(preprocessor, estimator)


def create_argument_parser(description):
    """Return an argument parser whose first positional argument, `data`, is the data directory."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the directory that contains adult.csv.gz and the other datasets")
    return parser
