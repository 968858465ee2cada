"""Requests and responses of plain JSON and MLflow endpoints.

No message quotes a value from a response, because a response may echo a record.
"""

import re
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from modelassay.core.errors import InputError, format_values
from modelassay.models.http.config import PredictionEndpointConfig
from modelassay.models.http.failures import describe_keys
from modelassay.models.outputs import build_output_table

_SCORE_KEYS = ("probabilities", "scores")
_PROBABILITY_KEY = re.compile(r"[a-z_]*prob(as?|s|abilit(y|ies))?", re.IGNORECASE)
_OTHER_SCORE_KEY = re.compile(rf"{_PROBABILITY_KEY.pattern}|[a-z_]*(score|logit|confidence|softmax)s?", re.IGNORECASE)


class SendRequest(Protocol):
    """Sends one request to the endpoint, and counts its rows toward `max_rows`."""

    def __call__(self, body: Any, row_count: int, path: str | None = None) -> Any:
        """POST `body`, which holds `row_count` rows, or GET `path`, and return the response's content."""


@dataclass(frozen=True)
class JsonProtocol:
    """The "json" and "mlflow" protocols."""

    endpoint: PredictionEndpointConfig

    def predict_rows(self, rows: list[Any], send_request: SendRequest) -> Any:
        """Send `rows` in one request, and return the part of the response that holds the predictions."""
        if self.endpoint.protocol == "mlflow":
            body = {"dataframe_records" if isinstance(rows[0], dict) else "inputs": rows}
        else:
            body = _insert_rows(self.endpoint.body, rows)
        response = send_request(body, len(rows))
        try:
            return _get_predictions(response, self.endpoint.answers)
        except InputError:
            raise
        except LookupError, TypeError, ValueError:
            raise build_response_error("it has no predictions", describe_keys(response, rows)) from None


def build_prediction_table(predictions: Any, row_count: int) -> pd.DataFrame:
    """Convert `predictions` to a table of `row_count` rows. Raise InputError if a row is missing or infinite."""
    try:
        table = build_output_table(predictions, row_count)
    except TypeError, ValueError:
        raise build_response_error(f"the predictions are not a list of {row_count} items") from None
    if table.isna().all(axis=1).any() or table.isin([np.inf, -np.inf]).any(axis=None):
        raise build_response_error("some are empty or infinite")
    return table


def build_response_error(cause: str, details: str = "") -> InputError:
    """Build the error for a response without usable predictions. `details` is a sentence with a leading space."""
    return InputError(
        f"Cannot find a prediction for each row in the endpoint's response ({cause}).{details} "
        "Check endpoint.protocol and endpoint.answers."
    )


def _get_predictions(response: Any, path: str | None) -> Any:
    if path is None:
        if isinstance(response, list):
            return response
        path = _select_key(response)
    for step in path.split("."):
        response = response[int(step) if isinstance(response, list) else step]
    return response


def _select_key(response: dict[str, Any]) -> str:
    """Prefer scores: `predictions` may hold labels, which underestimate leakage if callers also receive scores."""
    if key := next((key for key in _SCORE_KEYS if key in response), None):
        return key
    keys = [key for key in response if _OTHER_SCORE_KEY.fullmatch(key) and isinstance(response[key], list)]
    if (
        len(keys) == 1
        and _PROBABILITY_KEY.fullmatch(keys[0])
        and all(isinstance(row, list) for row in response[keys[0]])
    ):
        return keys[0]
    if keys and "predictions" in response:
        raise InputError(
            f"The endpoint's response has {format_values(keys)} beside 'predictions'. "
            "Set endpoint.answers to the key that reveals the most: probabilities, then other scores, then labels."
        )
    return "predictions"


def _insert_rows(template: Any, rows: list[Any]) -> Any:
    if isinstance(template, dict):
        return {name: _insert_rows(value, rows) for name, value in template.items()}
    if isinstance(template, list):
        return [_insert_rows(value, rows) for value in template]
    return rows if template == "{rows}" else template
