"""An attacker's query access to the target, limited by a query budget."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelassay.core.arrays import Floats, Ints
from modelassay.data.records import Records, concatenate_records
from modelassay.training.base import Predictor


@dataclass(frozen=True)
class QueryLog:
    """The queries that were served, in order, with the model's scores and labels for each."""

    queries: Records
    scores: Floats
    labels: NDArray[Any]

    def select_rows(self, indices: Ints) -> QueryLog:
        """Return the entries at `indices`."""
        return QueryLog(self.queries.select_rows(indices), self.scores[indices], self.labels[indices])

    def take_first(self, count: int) -> QueryLog:
        """Return the first `count` entries, or all if there are fewer."""
        return self.select_rows(np.arange(min(count, len(self.queries))))


class Oracle:
    """One attacker's access to the target's predictions.

    Attributes:
        remaining_budget: The number of rows left of the `budget`.
    """

    def __init__(self, target: Predictor, budget: int) -> None:
        self.remaining_budget = budget
        self._target = target
        self._logs: list[QueryLog] = []

    def query_model(self, records: Records) -> bool:
        """Query as many of `records` as the budget allows, and return whether that was at least one."""
        queries = records.select_rows(np.arange(min(len(records), self.remaining_budget)))
        if len(queries) == 0:
            return False
        self.remaining_budget -= len(queries)
        self._logs.append(QueryLog(queries, self._target.predict_scores(queries), self._target.predict_labels(queries)))
        return True

    def get_query_log(self) -> QueryLog:
        """Return all the queries so far. There must have been at least one."""
        return QueryLog(
            concatenate_records([log.queries for log in self._logs]),
            np.concatenate([log.scores for log in self._logs]),
            np.concatenate([log.labels for log in self._logs]),
        )
