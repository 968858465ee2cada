"""The soundness benchmark's setups: how each model is trained, its format in the audit, and its test set."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn import calibration, ensemble, linear_model, naive_bayes, neighbors, neural_network, svm, tree
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

REGRESSION_DATASETS = ("housing",)
DIABETES_COLUMNS = ["time_in_hospital", "num_lab_procedures", "num_procedures", "num_medications", "number_inpatient"]


@cache
def load_dataset(directory, name):
    """Return a numeric table with the label `y`. Bank marketing stays in time order."""
    file_stem, label = {
        "adult": ("adult", "income"),
        "bank": ("bank_marketing", "y"),
        "rare": ("bank_marketing", "y"),
        "housing": ("california_housing", "median_house_value"),
        "diabetes": ("diabetes_130", "readmitted"),
        "mammography": ("mammography", "calcification"),
        "credit": ("german_credit", "credit_risk"),
        "location": ("location30", "label"),
    }[name]
    table = pd.read_csv(directory / f"{file_stem}.csv.gz", low_memory=False).drop_duplicates()
    if name == "diabetes":
        table = table[table["patient_nbr"].map(table["patient_nbr"].value_counts()) >= 4]
        table = table[[*DIABETES_COLUMNS, "number_diagnoses", "age", "gender", "patient_nbr", label]]
    y = table.pop(label)
    y = y / 1e5 if name in REGRESSION_DATASETS else pd.factorize(y, sort=True)[0]
    X = pd.get_dummies(table.drop(columns=["native_country", "education"], errors="ignore"), dtype=float).fillna(0)
    X = X.astype(float).rename(columns=lambda column: re.sub(r"\W", "_", column))
    table = X.rename(columns={"patient_nbr": "person"}).assign(y=y).reset_index(drop=True)
    return table[(table["y"] == 0) | (table.index % 6 == 0)] if name == "rare" else table


class Splits(NamedTuple):
    """The training set, a random test set for the oracle, and the test set that the audit gets, if any."""

    members: pd.DataFrame
    holdout: pd.DataFrame
    non_members: pd.DataFrame | None


@dataclass(frozen=True)
class Setup:
    """A dataset, a training function from `(X, y)` to a model, and the way in which the model is audited."""

    name: str
    dataset: str
    train: Callable
    model_format: Literal["object", "reloaded", "function", "onnx", "predictions", "with_function"] = "object"
    """How the audit gets the model. `with_function` is the object together with its training function."""
    holdout: Literal["random", "none", "later", "by_row"] = "random"
    """The audit's test set. `later` is a temporal split, and `by_row` puts the same subjects in both splits."""
    split_size: int = 2000
    seed: int = 0

    @property
    def is_regression(self):
        """Whether the label is numeric."""
        return self.dataset in REGRESSION_DATASETS

    def load_splits(self, directory):
        """Load the dataset from `directory`, and return its Splits."""
        table, rng = load_dataset(directory, self.dataset), np.random.default_rng(self.seed)
        later_records = table[int(0.8 * len(table)) :].sample(min(self.split_size, len(table) // 6), random_state=0)
        if self.holdout == "later":
            table = table[: int(0.8 * len(table))]
        if "person" in table:
            subject_ids = rng.permutation(table["person"].unique())[: self.split_size // 3]
            members, holdout = (table[table["person"].isin(ids)] for ids in np.array_split(subject_ids, 2))
        else:
            table = table.iloc[rng.permutation(len(table))]
            members, holdout = table[: self.split_size], table[self.split_size : 2 * self.split_size]
        if self.holdout == "by_row":
            is_member = rng.random(len(members)) < 0.8
            return Splits(members[is_member], holdout.sample(frac=0.8, random_state=0), members[~is_member])
        return Splits(members, holdout, {"random": holdout, "later": later_records, "none": None}[self.holdout])

    def get_predictor(self, model):
        """Return a function from a DataFrame to probabilities or values."""
        if hasattr(model, "forward"):
            import torch

            return lambda X: model(torch.tensor(X.to_numpy(np.float32))).softmax(1).detach().numpy()
        if not isinstance(model, lightgbm.Booster | xgboost.Booster):
            return model.predict if self.is_regression else model.predict_proba

        def predict(X):
            outputs = model.predict(X if isinstance(model, lightgbm.Booster) else xgboost.DMatrix(X, nthread=1))
            return outputs if self.is_regression or outputs.ndim == 2 else np.column_stack([1 - outputs, outputs])

        return predict


def wrap_estimator(estimator, compute_weights=None, *, resample=None):
    """Return a training function that resamples and weights the records, and fits a clone of `estimator`."""

    def train_model(X, y):
        X, y = resample(X, np.asarray(y)) if resample else (X, np.asarray(y))
        fit_parameters = {"sample_weight": compute_weights(X, y)} if compute_weights else {}
        return clone(estimator).fit(X, y, **fit_parameters)

    return train_model


def build_booster_trainer(library, rounds=100, **parameters):
    """Return a training function that uses the native API of `library`, "lightgbm" or "xgboost"."""

    def train_model(X, y):
        if library == "lightgbm":
            dataset = lightgbm.Dataset(X, y)
            return lightgbm.train(
                {"objective": "binary", "verbose": -1, "num_threads": 1} | parameters, dataset, rounds
            )
        matrix = xgboost.DMatrix(X, y, nthread=1)
        return xgboost.train({"objective": "binary:logistic", "nthread": 1} | parameters, matrix, rounds)

    return train_model


def build_mlp_trainer(*, epochs, width):
    """Return a training function for a torch network on Location-30, with `width` hidden units."""

    def train_model(X, y):
        import torch

        X, y = torch.tensor(np.asarray(X, dtype=np.float32)), torch.tensor(np.asarray(y))
        module = torch.nn.Sequential(torch.nn.Linear(X.shape[1], width), torch.nn.ReLU(), torch.nn.Linear(width, 30))
        optimizer = torch.optim.Adam(module.parameters(), 1e-3)
        for batch in (batch for _ in range(epochs) for batch in torch.randperm(len(y)).split(64)):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(module(X[batch]), y[batch]).backward()
            optimizer.step()
        return module.eval()

    return train_model


def compute_balanced_weights(X, y):
    """Return sample weights that give each class the same total weight."""
    return compute_sample_weight("balanced", y)


def repeat_minority_records(X, y):
    """Balance the classes by random oversampling."""
    indices = np.random.default_rng(0).choice(np.flatnonzero(y == 1), (y == 0).sum() - (y == 1).sum())
    return pd.concat([X, X.iloc[indices]]), np.append(y, y[indices])


def interpolate_minority_records(X, y):
    """Balance the classes with SMOTE."""
    rng, points, count = np.random.default_rng(0), X[y == 1].to_numpy(), (y == 0).sum() - (y == 1).sum()
    nearest = neighbors.NearestNeighbors(n_neighbors=5).fit(points).kneighbors(return_distance=False)
    starts = rng.integers(len(points), size=count)
    steps = rng.random((count, 1)) * (points[nearest[starts, rng.integers(5, size=count)]] - points[starts])
    return pd.concat([X, pd.DataFrame(points[starts] + steps, columns=X.columns)]), np.append(y, np.ones(count, int))


def drop_majority_records(X, y):
    """Keep every positive record and a random 30% of the negative ones."""
    mask = (y == 1) | (np.random.default_rng(0).random(len(y)) < 0.3)
    return X[mask], y[mask]


def build_lightgbm(task="Classifier", **parameters):
    """Return a single-threaded LightGBM estimator."""
    return getattr(lightgbm, f"LGBM{task}")(verbose=-1, n_jobs=1, **parameters)


def build_xgboost(task="Classifier", **parameters):
    """Return a single-threaded XGBoost estimator."""
    return getattr(xgboost, f"XGB{task}")(n_jobs=1, **parameters)


def build_forest(task="Classifier", **parameters):
    """Return a random forest of 40 trees."""
    return getattr(ensemble, f"RandomForest{task}")(40, **parameters)


def add_scaler(estimator):
    """Return `estimator` behind a StandardScaler."""
    return make_pipeline(StandardScaler(), estimator)


LOGISTIC = add_scaler(linear_model.LogisticRegression())
SMALL_LIGHTGBM = build_lightgbm(num_leaves=15, learning_rate=0.05)
STUMPS = {"num_leaves": 3, "n_estimators": 40, "min_child_samples": 50}
WEIGHTED_XGBOOST = build_xgboost(n_estimators=150, max_depth=4, learning_rate=0.05, scale_pos_weight=3)

DEVELOPMENT_SETUPS = [
    Setup("forest", "adult", wrap_estimator(build_forest())),
    Setup("pruned forest", "adult", wrap_estimator(build_forest(min_samples_leaf=100))),
    Setup("logistic regression", "adult", wrap_estimator(LOGISTIC)),
    Setup("LightGBM, 2% positives", "rare", wrap_estimator(build_lightgbm()), split_size=3000),
    Setup("logistic regression, 2% positives", "rare", wrap_estimator(LOGISTIC), split_size=3000),
    Setup("XGBoost, 4% positives", "mammography", wrap_estimator(build_xgboost()), split_size=3000),
    Setup("LightGBM, balanced weights", "adult", wrap_estimator(SMALL_LIGHTGBM, compute_balanced_weights)),
    Setup("XGBoost, positives weighted 8", "bank", wrap_estimator(build_xgboost(max_depth=3), lambda X, y: 1 + 7 * y)),
    Setup(
        "LightGBM, weights by age", "adult", wrap_estimator(SMALL_LIGHTGBM, lambda X, y: np.where(X["age"] < 30, 10, 1))
    ),
    Setup("stumps, balanced weights", "adult", wrap_estimator(build_lightgbm(**STUMPS), compute_balanced_weights)),
    Setup("LightGBM, random oversampling", "bank", wrap_estimator(SMALL_LIGHTGBM, resample=repeat_minority_records)),
    Setup(
        "forest, SMOTE",
        "bank",
        wrap_estimator(build_forest(min_samples_leaf=10), resample=interpolate_minority_records),
    ),
    Setup("LightGBM, undersampling", "bank", wrap_estimator(SMALL_LIGHTGBM, resample=drop_majority_records)),
    Setup(
        "native LightGBM, is_unbalance", "adult", build_booster_trainer("lightgbm", num_leaves=15, is_unbalance=True)
    ),
    Setup("native LightGBM file, stumps", "bank", build_booster_trainer("lightgbm", 40, max_leaves=3), "reloaded"),
    Setup("native XGBoost", "adult", build_booster_trainer("xgboost", eta=0.05, scale_pos_weight=3)),
    Setup(
        "native XGBoost file, subsampled", "bank", build_booster_trainer("xgboost", eta=0.1, subsample=0.7), "reloaded"
    ),
    Setup("native XGBoost file, stumps", "adult", build_booster_trainer("xgboost", 40, max_depth=1), "reloaded"),
    Setup("reloaded XGBClassifier", "adult", wrap_estimator(WEIGHTED_XGBOOST), "reloaded"),
    Setup("function: LightGBM", "adult", wrap_estimator(SMALL_LIGHTGBM), "function"),
    Setup("function: weighted XGBoost", "bank", wrap_estimator(WEIGHTED_XGBOOST), "function"),
    Setup("function: logistic regression", "adult", wrap_estimator(LOGISTIC), "function"),
    Setup("function: pruned forest", "bank", wrap_estimator(build_forest(min_samples_leaf=60)), "function"),
    Setup(
        "function: gradient boosting",
        "adult",
        wrap_estimator(ensemble.GradientBoostingClassifier(n_estimators=40)),
        "function",
    ),
    Setup(
        "function: nearest neighbours",
        "credit",
        wrap_estimator(add_scaler(neighbors.KNeighborsClassifier())),
        "function",
        split_size=500,
    ),
    Setup("ONNX: forest", "bank", wrap_estimator(build_forest()), "onnx"),
    Setup("ONNX: logistic regression", "bank", wrap_estimator(LOGISTIC), "onnx"),
    Setup("ONNX: shallow forest", "adult", wrap_estimator(build_forest(max_depth=5)), "onnx"),
    Setup("predictions: LightGBM", "bank", wrap_estimator(build_lightgbm()), "predictions"),
    Setup(
        "torch with its function", "location", build_mlp_trainer(epochs=8, width=64), "with_function", split_size=1000
    ),
    Setup("torch alone", "location", build_mlp_trainer(epochs=20, width=128), split_size=1000),
    Setup("regression forest", "housing", wrap_estimator(build_forest("Regressor")), split_size=1500),
    Setup("XGBoost regressor", "housing", wrap_estimator(build_xgboost("Regressor", max_depth=3, learning_rate=0.1))),
    Setup("native LightGBM regressor", "housing", build_booster_trainer("lightgbm", objective="regression")),
    Setup("function: ridge", "housing", wrap_estimator(add_scaler(linear_model.Ridge())), "function"),
    Setup(
        "function: XGBoost regressor", "housing", wrap_estimator(build_xgboost("Regressor", max_depth=4)), "function"
    ),
    Setup("repeated subjects, LightGBM", "diabetes", wrap_estimator(build_lightgbm(num_leaves=6, n_estimators=40))),
    Setup(
        "subjects in both splits",
        "diabetes",
        wrap_estimator(build_lightgbm(num_leaves=6, n_estimators=40)),
        holdout="by_row",
    ),
    Setup("later holdout, LightGBM", "bank", wrap_estimator(build_lightgbm()), holdout="later"),
    Setup("later holdout, logistic regression", "bank", wrap_estimator(LOGISTIC), holdout="later"),
    Setup("later holdout, function", "bank", wrap_estimator(build_forest()), "function", "later"),
    Setup("no holdout, forest", "adult", wrap_estimator(build_forest()), holdout="none"),
    Setup("no holdout, pruned forest", "adult", wrap_estimator(build_forest(min_samples_leaf=100)), holdout="none"),
    Setup("no holdout, weights", "adult", wrap_estimator(SMALL_LIGHTGBM, compute_balanced_weights), holdout="none"),
    Setup("no holdout, function", "adult", wrap_estimator(LOGISTIC), "function", "none"),
]

HELD_OUT_SETUPS = [
    Setup(
        "extra trees, class weights",
        "mammography",
        wrap_estimator(ensemble.ExtraTreesClassifier(40, min_samples_leaf=5), compute_balanced_weights),
        split_size=3000,
        seed=1,
    ),
    Setup(
        "histogram booster, recency weights",
        "bank",
        wrap_estimator(ensemble.HistGradientBoostingClassifier(max_iter=40), lambda X, y: np.exp(X["day"] / 10)),
        seed=2,
    ),
    Setup(
        "DART file",
        "adult",
        build_booster_trainer("lightgbm", 60, boosting="dart", num_leaves=8, scale_pos_weight=2),
        "reloaded",
        seed=3,
    ),
    Setup(
        "XGBRegressor file, sampled columns",
        "housing",
        wrap_estimator(build_xgboost("Regressor", max_depth=2, n_estimators=30, colsample_bytree=0.6)),
        "reloaded",
        seed=4,
    ),
    Setup(
        "function: kernel SVM",
        "credit",
        wrap_estimator(add_scaler(calibration.CalibratedClassifierCV(svm.SVC(), cv=3))),
        "function",
        split_size=500,
        seed=5,
    ),
    Setup("function: naive Bayes", "adult", wrap_estimator(add_scaler(naive_bayes.BernoulliNB())), "function", seed=6),
    Setup(
        "ONNX: small network",
        "adult",
        wrap_estimator(add_scaler(neural_network.MLPClassifier((16,), max_iter=15))),
        "onnx",
        seed=7,
    ),
    Setup(
        "predictions: shallow tree",
        "adult",
        wrap_estimator(tree.DecisionTreeClassifier(max_depth=4)),
        "predictions",
        seed=8,
    ),
    Setup(
        "no holdout, repeated subjects",
        "diabetes",
        wrap_estimator(build_forest(min_samples_leaf=30)),
        holdout="none",
        seed=9,
    ),
    Setup(
        "later holdout, native XGBoost",
        "bank",
        build_booster_trainer("xgboost", 50, max_depth=3, eta=0.1),
        holdout="later",
        split_size=4000,
        seed=10,
    ),
]
