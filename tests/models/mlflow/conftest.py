import pytest


@pytest.fixture
def mlflow(monkeypatch, tmp_path):
    """The mlflow module, without telemetry and with its local store in `tmp_path`."""
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(tmp_path)
    import mlflow

    return mlflow
