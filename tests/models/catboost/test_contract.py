"""The CatBoost adapter passes the contract test."""

import pytest
from catboost import CatBoostClassifier

from modelassay.testing import assert_adapter_contract


@pytest.mark.parametrize("is_saved", [False, True])
def test_classifier_with_class_weights_passes_the_contract(is_saved, splits, tmp_path):
    settings = {"verbose": 0, "thread_count": 1, "allow_writing_files": False, "border_count": 16}
    model = CatBoostClassifier(5, depth=3, class_weights={2: 1, 0: 2, 1: 1}, **settings).fit(*splits[0])
    model.save_model(str(tmp_path / "model.cbm"))
    target = assert_adapter_contract("catboost", tmp_path / "model.cbm" if is_saved else model, *splits[:2])
    assert target.trainer.list_regularization_candidates()
