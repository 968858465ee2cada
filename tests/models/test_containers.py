"""skops files that hold only the installed libraries' classes load without trust_pickle."""

import inspect

import numpy as np
import pandas as pd
import pytest
import skops.io
from scipy import sparse, stats
from sklearn.base import is_regressor
from sklearn.callback import ProgressBar
from sklearn.compose import make_column_selector
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC
from sklearn.utils import all_estimators, get_tags

from modelassay import InputError
from modelassay.models.base import LoadOptions
from modelassay.models.containers import load_skops

pytestmark = pytest.mark.filterwarnings("ignore")

X, Y = pd.DataFrame(np.random.default_rng(0).random((40, 4))).add_prefix("f"), np.arange(40) % 2
SMALL_PARAMETERS = {"n_estimators": 2, "max_iter": 3, "n_components": 1, "n_best": 1}
# skops cannot save Birch. The others need other inputs or parameters.
EXCLUDED = ("Birch", "MultiTask", "CCA", "PLSCanonical", "PLSSVD", "KernelCenterer", "TSNE", "SelfTraining")


def build_default_estimators():
    for name, estimator_class in all_estimators():
        parameters = inspect.signature(estimator_class).parameters
        if all(parameter.default is not parameter.empty for parameter in parameters.values()) and not name.startswith(
            EXCLUDED
        ):
            estimator = estimator_class(**{key: value for key, value in SMALL_PARAMETERS.items() if key in parameters})
            if get_tags(estimator).input_tags.two_d_array:
                yield estimator


@pytest.fixture
def round_trip(tmp_path):
    def save_and_load(model):
        skops.io.dump(model, tmp_path / "model.skops")
        return load_skops(tmp_path / "model.skops", LoadOptions())

    return save_and_load


@pytest.mark.slow
def test_every_default_estimator_loads(round_trip):
    estimators = [model.fit(X, Y + 1.0 if is_regressor(model) else Y) for model in build_default_estimators()]
    assert len(estimators) > 150
    assert list(map(type, round_trip(estimators))) == list(map(type, estimators))


def test_optional_model_components_load(round_trip):
    components = [
        *map(get_scorer, get_scorer_names()),
        SVC().fit(sparse.csr_array(X), Y),
        OneVsRestClassifier(LogisticRegression()).fit(X, np.c_[Y, np.zeros(40, int), 1 - Y]),
        make_column_selector(dtype_include=np.number, dtype_exclude=object),
        stats.loguniform(0.1, 1),
    ]
    assert list(map(type, round_trip(components))) == list(map(type, components))


def test_callback_requires_trust(round_trip):
    with pytest.raises(InputError, match=r"sklearn\.callback.*--trust-pickle"):
        round_trip(LogisticRegression().set_callbacks(ProgressBar()))
