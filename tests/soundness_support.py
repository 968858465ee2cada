"""Small generated data sets and audit defaults for the tests of the privacy checks."""

import lightgbm
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from support import run_audit

FEATURE_COLUMNS = list("abcde")


def generate_table(row_count, seed, offset=0.0):
    """Return five numeric features and a noisy label `y`. A negative `offset` makes class 1 rarer."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, len(FEATURE_COLUMNS))), columns=FEATURE_COLUMNS)
    return table.assign(y=(table["a"] + 0.5 * table["b"] + offset + rng.normal(size=row_count) > 0).astype(int))


def get_features(table):
    """Return the feature columns of a table from `generate_table`."""
    return table[FEATURE_COLUMNS]


def fit_model(estimator, table, **fit_options):
    """Fit `estimator` on a table from `generate_table`, and return it."""
    return estimator.fit(get_features(table), table["y"], **fit_options)


def build_booster(**hyperparameters):
    """Return a small, single-threaded LightGBM classifier that memorizes its members."""
    return lightgbm.LGBMClassifier(**{"n_estimators": 30, "verbose": -1, "n_jobs": 1, **hyperparameters})


def build_irreproducible_function(members):
    """Return a prediction function that leaks nothing, and whose high-frequency term no proxy trainer reproduces."""
    model = fit_model(LogisticRegression(), members)
    return lambda rows: 1 / (1 + np.exp(-model.decision_function(rows) - np.sin(1e4 * rows["c"].to_numpy())))


def audit_membership(*arguments, **config):
    """Run only the membership check, by default with 8 reference models and no sensitive column."""
    defaults = {"only": "membership", "label": "y", "membership": {"references": 8}}
    if "sensitive" not in config:
        defaults["attribute"] = {"none_because": "Generated data"}
    return run_audit(*arguments, **defaults | config)


def find_diagnostic(result, diagnostic_id):
    """Return the first diagnostic with that `id`, or None."""
    return next((diagnostic for diagnostic in result.self_checks if diagnostic.id == diagnostic_id), None)


def get_inference_level(result):
    """Return the level and the status of the rubric's inference dimension."""
    return result.rubric.inference.level, result.rubric.inference.status
