"""CatBoost files, MLflow directories, third-party encoders and statsmodels pickles."""

import os

import joblib
import numpy as np  # noqa: F401 - the formula uses it
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline

from adapter_setups import AdapterCase

RECORD_COUNT = 1000
TRUSTED = {"trust_pickle": True}


def load_adult_pairs(data_directory):
    """Return the members and the non-members as (X, y), with text columns and 0/1 labels."""
    table = pd.read_csv(data_directory / "adult.csv.gz").drop_duplicates().fillna("missing")
    X = table.sample(2 * RECORD_COUNT, random_state=0).reset_index(drop=True)
    y = X.pop("income").str.contains(">").astype(int)
    return (X[::2], y[::2]), (X[1::2], y[1::2])


def build_catboost_case(data_directory, directory):
    from catboost import CatBoostClassifier

    def train_model(X, y):
        settings = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
        model = CatBoostClassifier(60, learning_rate=0.4, auto_class_weights="Balanced", **settings)
        return model.fit(X, y, cat_features=list(X.select_dtypes(exclude="number")))

    members, non_members = load_adult_pairs(data_directory)
    train_model(*members).save_model(str(directory / "model.cbm"))
    return AdapterCase(directory / "model.cbm", members, non_members, train_model)


def build_mlflow_case(data_directory, directory):
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    import mlflow.xgboost
    from xgboost import XGBClassifier

    def train_model(X, y):
        return XGBClassifier(n_estimators=60, max_depth=8, learning_rate=0.2, n_jobs=1).fit(X, y)

    members, non_members = ((X.select_dtypes("number"), y) for X, y in load_adult_pairs(data_directory))
    mlflow.xgboost.save_model(train_model(*members), directory / "model", pip_requirements=[])
    return AdapterCase(directory / "model", members, non_members, train_model)


def build_target_encoder_case(data_directory, directory):
    from category_encoders import TargetEncoder

    def train_model(X, y):
        encoder = TargetEncoder(cols=[*X.select_dtypes(exclude="number"), "age"], min_samples_leaf=1, smoothing=1)
        return make_pipeline(encoder, RandomForestClassifier(30, min_samples_leaf=2, random_state=0)).fit(X, y)

    members, non_members = load_adult_pairs(data_directory)
    joblib.dump(train_model(*members), directory / "model.joblib")
    return AdapterCase(directory / "model.joblib", members, non_members, train_model, TRUSTED)


def build_statsmodels_case(data_directory, directory):
    import statsmodels.formula.api as smf
    from statsmodels.genmod.families import Binomial

    def train_model(X, y):
        formula = f"y ~ hours_per_week + C(occupation, levels={occupations}) * (sex + education_num + np.log(age))"
        return smf.glm(formula, X.assign(y=y), family=Binomial()).fit()

    members, non_members = ((X[:400], y[:400]) for X, y in load_adult_pairs(data_directory))
    occupations = sorted({*members[0]["occupation"], *non_members[0]["occupation"]})
    train_model(*members).save(directory / "model.pickle")
    return AdapterCase(directory / "model.pickle", members, non_members, train_model, TRUSTED)


SETUPS = {
    "catboost file": build_catboost_case,
    "mlflow xgboost directory": build_mlflow_case,
    "category_encoders pipeline": build_target_encoder_case,
    "statsmodels formula pickle": build_statsmodels_case,
}
