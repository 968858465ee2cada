"""Splitting the raw outputs of a multi-label or multi-output model into one table for each output."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from modelassay.core.arrays import Floats
from modelassay.data.readers.torch_datasets import to_numpy
from modelassay.data.records import Records
from modelassay.data.schema import Output
from modelassay.models.outputs import build_output_table, convert_to_labels


class JointPredictor(ABC):
    """A `Predictor` and `MultiOutputPredictor` that computes all its outputs in one call."""

    @abstractmethod
    def predict_outputs(self, records: Records) -> list[Floats]:
        """Return the scores of each of `records.spec.outputs`, or of the only output if there are none."""

    def predict_scores(self, records: Records) -> Floats:
        """Return probabilities, one column for each of `records.spec.classes`, or a regressor's values."""
        return self.predict_outputs(records)[records.spec.output_index]

    def predict_labels(self, records: Records) -> np.ndarray:
        """Return the index of the most probable class, or a regressor's values."""
        return convert_to_labels(self.predict_scores(records))

    def predict_secondary_outputs(self, records: Records) -> list[tuple[Floats, Records]]:
        """Return each other output's scores with its view of `records`; none unless the audit is joint."""
        if not records.spec.is_joint:
            return []
        return [
            (scores, records.select_output(index))
            for index, scores in enumerate(self.predict_outputs(records))
            if index != records.spec.output_index
        ]


def query_output_table(query: Callable[[Records], Any], records: Records) -> pd.DataFrame:
    """Return the raw outputs of `query` with one row per record, and the columns of several outputs side by side."""
    record_count, outputs = len(records), records.spec.outputs
    if not outputs:
        return build_output_table(query(records), record_count)
    if record_count == len(outputs):  # a list with one item per output would look like one with an item per record
        return query_output_table(query, records.select_rows(np.arange(record_count + 1) % record_count))[:-1]
    result = query(records)
    result = to_numpy(getattr(result, "logits", result))
    names = [output.name for output in outputs]
    if isinstance(result, Mapping | pd.DataFrame):
        result = [result[name] for name in (names if set(result) == set(names) else result)]
    elif sparse.issparse(result):
        result = result.toarray()
    if len(result) == len(outputs) or (isinstance(result, list) and len(result) != record_count):
        tables = [build_output_table(np.asarray(to_numpy(array)), record_count) for array in result]
        return pd.concat(tables, axis=1, ignore_index=True)
    return build_output_table(np.asarray(result), record_count)


def split_output_table(table: pd.DataFrame, outputs: Sequence[Output]) -> list[pd.DataFrame]:
    """Return the columns of `table` that belong to each of `outputs`; `[table]` if there are none.

    Raises:
        ValueError: The number of columns is neither one per output nor one per class.
    """
    if not outputs:
        return [table]
    class_counts = [len(output.classes or ()) or 1 for output in outputs]
    for widths in ([1] * len(outputs), class_counts, [1 if count == 2 else count for count in class_counts]):
        if sum(widths) == table.shape[1]:
            bounds = pairwise(accumulate(widths, initial=0))
            return [table.iloc[:, start:stop].set_axis(pd.RangeIndex(stop - start), axis=1) for start, stop in bounds]
    raise ValueError(f"{table.shape[1]} values a row for {len(outputs)} labels")
