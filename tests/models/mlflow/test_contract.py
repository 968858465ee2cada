"""The MLflow adapter passes the contract test."""

from support import build_forest

from modelassay.testing import assert_adapter_contract


def test_skops_directory_passes_the_contract_without_trust(mlflow, splits, tmp_path):
    settings = {"serialization_format": "skops", "skops_trusted_types": ["sklearn.tree._tree.Tree"]}
    mlflow.sklearn.save_model(build_forest(3).fit(*splits[0]), tmp_path / "model", pip_requirements=[], **settings)
    assert assert_adapter_contract("mlflow", tmp_path / "model", *splits[:2]).trainer
