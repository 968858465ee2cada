"""Logistic regression with a given regularization strength, on any supported scikit-learn version."""

from typing import Any

from sklearn.linear_model import LogisticRegression


def build_logistic_regression(penalty: float, **parameters: Any) -> Any:
    """Return an unfitted LogisticRegression with the L2 regularization strength `penalty` and other `parameters`.

    An audit runs on the scikit-learn version that trained the model, and 1.10 replaced `C` by its inverse, `alpha`.
    """
    model = LogisticRegression(**parameters)
    return model.set_params(alpha=penalty) if hasattr(model, "alpha") else model.set_params(C=1 / penalty)
