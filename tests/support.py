"""Small data and models for tests."""

import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import modelassay

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("MODELASSAY_DATA", ROOT.parent / "shared" / "data"))


def require_resource(present, what):
    """Skip for a user who lacks something; in CI that is a failure."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def list_files(directory):
    return sorted(file for file in directory.iterdir() if file.name != ".report.lock")


def require_data_file(name):
    require_resource((DATA / name).exists(), f"{name} in the directory that MODELASSAY_DATA names")
    return DATA / name


def read_public_table(name, seed=0, **options):
    table = pd.read_csv(require_data_file(f"{name}.csv.gz"), **options)
    return table if seed is None else table.sample(frac=1, random_state=seed)


def generate_people(count, seed=0):
    """Records with awkward categories, missing values and a noisy label, which a forest must memorise."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.integers(18, 80, count),
            "income": np.where(rng.random(count) < 0.05, np.nan, rng.normal(2500, 700, count).round(2)),
            "score": rng.normal(size=count).round(4),
            "region": rng.choice(["NA", "EU", "None", "?"], count),
            "branch": rng.choice(["007", "012", "30"], count),
            "job": pd.Series(rng.choice(["nurse", "clerk", "cook"], count)).mask(rng.random(count) < 0.1),
            "sex": rng.choice(["F", "M"], count),
        }
    )
    signal = (table["age"] - 50) / 15 + table["score"] + (table["region"] == "NA") - (table["branch"] == "007")
    return table.assign(outcome=np.where(signal + rng.normal(0, 1.2, count) > 0, "yes", "no"))


def build_forest(trees=15, **settings):
    return RandomForestClassifier(trees, random_state=0, **settings)


def build_pipeline(estimator, handle_unknown="ignore"):
    encoder = OneHotEncoder(handle_unknown=handle_unknown, sparse_output=False)
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer((encoder, make_column_selector(dtype_exclude="number")), remainder=numbers)
    return make_pipeline(columns, estimator)


def fit_on_table(model, table, label="outcome"):
    with warnings.catch_warnings(action="ignore"):
        return model.fit(table.drop(columns=label), table[label])


def run_audit(*arguments, **settings):
    """Quietly, and on one core, since tests run side by side."""
    return modelassay.audit(*arguments, **{"progress": False, "jobs": 1, **settings})


def run_membership_audit(*arguments, **settings):
    return run_audit(*arguments, **{"only": "membership", "membership": {"references": 6}, **settings})


def get_results(result):
    """Everything but the conditions, which hold the date and file names."""
    return {key: value for key, value in result.to_dict().items() if key != "conditions"}


def get_diagnostic(result, name):
    return next(check for check in result.self_checks if check.name == name)


class GloballyRandom(DecisionTreeClassifier):
    def fit(self, X, y):
        return super().fit(X, y, sample_weight=np.random.random(len(y)))  # noqa: NPY002
