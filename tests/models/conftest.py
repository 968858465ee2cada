import numpy as np
import pytest
from support import build_forest


@pytest.fixture(scope="session")
def splits():
    """Members, non-members and unrelated records as (X, y), with 20 features and three noisy classes."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 20)).astype(np.float32)
    y = (X[:, :3] + rng.normal(size=(900, 3))).argmax(axis=1)
    return [(X[start : start + 300], y[start : start + 300]) for start in (0, 300, 600)]


@pytest.fixture(scope="session")
def leaky_forest(splits):
    return build_forest(30).fit(*splits[0])
