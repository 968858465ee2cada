"""A model that does not declare the meaning of its outputs, which is inferred by querying it."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from itertools import starmap
from typing import Any, NamedTuple, Protocol, Self, override, runtime_checkable

import numpy as np
import pandas as pd

from modelassay.core.arrays import Floats
from modelassay.core.errors import InputError
from modelassay.data.records import Records
from modelassay.models.base import LoadedModel, Target, wrap_prediction_errors
from modelassay.models.capabilities import OutputType
from modelassay.models.multi_output import JointPredictor, query_output_table, split_output_table
from modelassay.models.outputs import Classes, convert_to_scores, has_class_indices, infer_output_type
from modelassay.stats.roc import compute_macro_auc

_MAX_SELECTION_RECORDS = 200
_SMOKE_TEST_RECORDS = 5
_MIN_PREDICTIVE_AUC = 0.6
_OUTPUT_TYPE_PRECEDENCE = ("margins", "probabilities", "labels", "values")
"""The outputs of one model share a type. Logits can look like probabilities, and those like labels."""

type QueryFunction = Callable[[Records], Any]
"""Returns a model's raw outputs for the records: an array, a tensor, a table or a list, with one row per record."""


@runtime_checkable
class MultiOutputQuery(Protocol):
    """The query function of a model that may return several arrays, such as `(features, logits)`."""

    def list_output_queries(self, records: Records) -> list[QueryFunction]:
        """Return one query function for each array that the model returns for `records`."""


@dataclass(frozen=True)
class JointQuery:
    """The query function of a model that returns one array for each label."""

    queries: tuple[QueryFunction, ...]

    def __call__(self, records: Records) -> list[Any]:
        return [query(records) for query in self.queries]


@dataclass(frozen=True)
class BlackBoxPredictor(JointPredictor):
    """Converts the raw outputs of `query` into scores. With `returns_class_indices`, its labels count from 0."""

    query: QueryFunction
    output_type: OutputType
    returns_class_indices: bool = False

    @classmethod
    def from_sample(cls, query: QueryFunction, sample: Records) -> BlackBoxPredictor:
        """Return the predictor for the type of output that `query` returns for `sample`."""
        outputs = _query_each_output(query, sample)
        output_type = min(starmap(infer_output_type, outputs), key=_OUTPUT_TYPE_PRECEDENCE.index)
        return cls(query, output_type, any(starmap(has_class_indices, outputs)))

    @override
    def predict_outputs(self, records: Records) -> list[Floats]:
        return [
            convert_to_scores(
                table,
                tuple(range(len(classes))) if classes and self.returns_class_indices else classes,
                self.output_type,
            )
            for table, classes in _query_each_output(self.query, records)
        ]


@dataclass(frozen=True, kw_only=True)
class BlackBox(LoadedModel):
    """A model whose classes and output type the audit infers from the records, which makes it a `Target`.

    Attributes:
        query: Takes `Records`, whose `to_model_input()` gives the features, and returns the model's raw outputs.
        declared_classes: The classes of its score columns, if the model stores them. By default they are
            the labels in sorted order.
    """

    query: QueryFunction
    declared_classes: Classes = None

    def query_outputs(self, records: Records) -> pd.DataFrame:
        """Return the raw outputs, with one row per record. A failure raises InputError."""
        with wrap_prediction_errors():
            return query_output_table(self.query, records)

    def select_output(self, members: Records) -> Self:
        """Return a copy that reads, of the model's several outputs, the one that predicts the labels of `members`."""
        if not isinstance(self.query, MultiOutputQuery):
            return self
        sample = sample_evenly(members, _MAX_SELECTION_RECORDS)
        with wrap_prediction_errors():
            queries = self.query.list_output_queries(select_smoke_test_records(sample))
        if len(queries) < 2:
            return self
        if len(queries) == len(members.spec.outputs):
            queries = [JointQuery(tuple(queries)), *queries]
        return replace(self, query=max(queries, key=lambda query: _rank_output(query, sample)))

    def build_target(self, sample: Records) -> Target:
        """Return the target for the type of output that the model returns for `sample`.

        A subclass overrides this to add a trainer or a more capable predictor.

        Args:
            sample: It should include non-members, since a model's scores on its members can all be 0 or 1, like labels.
        """
        with wrap_prediction_errors():
            predictor = BlackBoxPredictor.from_sample(self.query, sample)
        shared_values = {field.name: getattr(self, field.name) for field in fields(LoadedModel)}
        return Target(predictor=predictor, output_type=predictor.output_type, **shared_values)

    def compute_negative_mse(self, records: Records) -> float:
        """Return `Target.compute_negative_mse`, with the output type inferred from the same `records`."""
        try:
            return self.build_target(records).compute_negative_mse(records)
        except InputError:
            return -np.inf


def sample_evenly(records: Records, max_count: int) -> Records:
    """Return at most `max_count` of `records`, at a constant stride."""
    return records.select_rows(np.arange(0, len(records), len(records) // max_count + 1))


def select_smoke_test_records(records: Records) -> Records:
    """Return the first few of `records`, to test cheaply whether a model accepts their format."""
    return records.select_rows(np.arange(min(len(records), _SMOKE_TEST_RECORDS)))


def _query_each_output(query: QueryFunction, records: Records) -> list[tuple[pd.DataFrame, Classes]]:
    """Return the raw outputs and the classes for each label."""
    outputs = records.spec.outputs
    tables = split_output_table(query_output_table(query, records), outputs)
    return list(zip(tables, [output.classes for output in outputs] or [records.spec.classes], strict=True))


class _OutputRank(NamedTuple):
    """The criteria for choosing among a model's outputs, in order of precedence. Higher is better."""

    is_predictive: bool
    has_scores: bool
    fit: float


def _rank_output(query: QueryFunction, records: Records) -> _OutputRank:
    try:
        predictor = BlackBoxPredictor.from_sample(query, records)
        scores = predictor.predict_scores(records)
    except ValueError, TypeError, RuntimeError:  # its shape or type does not match the label
        return _OutputRank(is_predictive=False, has_scores=False, fit=-np.inf)
    if records.spec.classes is None:
        return _OutputRank(is_predictive=True, has_scores=True, fit=-float(np.square(scores - records.labels).mean()))
    auc = compute_macro_auc(scores, records.labels)
    return _OutputRank(is_predictive=auc > _MIN_PREDICTIVE_AUC, has_scores=predictor.output_type != "labels", fit=auc)
