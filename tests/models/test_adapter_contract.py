"""Every built-in adapter passes the contract test, and that test rejects adapters that break the contract."""

import itertools
import re
from dataclasses import replace
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
from mock_server import Response, serve_requests
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression
from support import build_forest

from modelassay.core.registry import is_built_in
from modelassay.models.registry import list_adapter_names
from modelassay.testing import assert_adapter_contract


class CustomClassifier(LogisticRegression):
    """An estimator from outside the libraries that the sklearn adapter accepts."""


@pytest.fixture(scope="module")
def model(splits):
    return LogisticRegression().fit(*splits[0])


@pytest.fixture
def sklearn_case(splits):
    return build_forest(5).fit(*splits[0]), *splits[:2], {}


@pytest.fixture
def estimator_case(splits):
    return CustomClassifier().fit(*splits[0]), *splits[:2], {}


@pytest.fixture
def boosters_case(splits, tmp_path):
    booster = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1).fit(*splits[0]).booster_
    booster.save_model(tmp_path / "model.txt")
    return tmp_path / "model.txt", *splits[:2], {}


@pytest.fixture
def torch_case(splits):
    from tiny_networks import SHORT_RECIPE, build_mlp, train_network

    return train_network(build_mlp(), *splits[0], recipe=SHORT_RECIPE), *splits[:2], {"recipe": SHORT_RECIPE}


@pytest.fixture
def huggingface_case(memorizing_model):
    return memorizing_model.model, memorizing_model.members, memorizing_model.non_members, {}


@pytest.fixture
def onnx_case(model, splits):
    return to_onnx(model, splits[0][0][:1]), *splits[:2], {}


@pytest.fixture
def function_case(model, splits):
    return model.predict_proba, *splits[:2], {"recipe": lambda X, y: LogisticRegression().fit(X, y)}


@pytest.fixture
def predictions_case(model, splits):
    names = ["score_0", "score_1", "score_2"]
    tables = [
        pd.DataFrame(X).assign(y=y, **dict(zip(names, model.predict_proba(X).T, strict=True))) for X, y in splits[:2]
    ]
    return None, *tables, {"label": "y", "predictions": names}


@pytest.fixture
def http_case(model, splits):
    def handle_request(path, body):
        return Response({"probabilities": model.predict_proba(np.array(body["rows"])).tolist()})

    with serve_requests(handle_request) as url:
        yield None, *splits[:2], {"endpoint": {"url": url, "max_rows": 10_000, "batch": 500}}


def list_adapters_without_own_test():
    tests = "".join(file.read_text() for file in Path(__file__).parent.glob("*/**/test_contract.py"))
    tested_names = set(re.findall(r'assert_adapter_contract\(\s*"(\w+)"', tests)) - {"torch"}
    names = [name for name in list_adapter_names() if is_built_in("modelassay.adapters", name)]
    return [name for name in names if name not in tested_names]


@pytest.mark.parametrize("name", list_adapters_without_own_test())
def test_built_in_adapter_passes_the_contract(name, request):
    """A newly registered adapter fails here until it has a fixture NAME_case, or its own test_contract.py."""
    model, members, non_members, settings = request.getfixturevalue(f"{name}_case")
    target = assert_adapter_contract(name, model, members, non_members, **settings)
    assert (target.trainer is not None) == (name in ("sklearn", "estimator", "boosters", "torch", "function"))


def test_contract_fails_if_another_adapter_loads_the_model(model, splits):
    with pytest.raises(AssertionError, match="The sklearn adapter loads this model, not the estimator adapter"):
        assert_adapter_contract("estimator", model, *splits[:2])


@pytest.mark.parametrize(
    ("class_name", "attribute", "break_original", "message"),
    [
        ("CentroidAdapter", "can_load", lambda original: lambda self, source: True, "can_load accepts"),
        (
            "CentroidAdapter",
            "load_target",
            lambda original: lambda *arguments: replace(original(*arguments), libraries=("absent",)),
            "not an imported package",
        ),
        (
            "CentroidPredictor",
            "predict_scores",
            lambda original: lambda self, records: 2 * original(self, records),
            "not probabilities",
        ),
        (
            "CentroidPredictor",
            "predict_labels",
            lambda original: lambda self, records: (original(self, records) + 1) % 3,
            "not the most probable class",
        ),
        (
            "CentroidTrainer",
            "fit",
            lambda original, sizes=itertools.count(100): (  # noqa: B008 - one counter for all the calls
                lambda self, records, seed: original(self, records.select_rows(np.arange(next(sizes))), seed)
            ),
            "one seed give different models",
        ),
    ],
)
def test_contract_fails_for_a_broken_adapter(
    class_name, attribute, break_original, message, example_plugin, splits, monkeypatch
):
    from modelassay_example import adapter

    broken_class = getattr(adapter, class_name)
    monkeypatch.setattr(broken_class, attribute, break_original(getattr(broken_class, attribute)))
    with pytest.raises(AssertionError, match=message):
        assert_adapter_contract("centroid", adapter.CentroidModel.train(*splits[0]), *splits[:2])
