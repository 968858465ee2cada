"""The adapter for saved predictions."""

from dataclasses import dataclass
from typing import Any, override

from modelassay.data.records import Records
from modelassay.models.base import LoadOptions, ModelAdapter, ModelSource
from modelassay.models.black_box import BlackBox


@dataclass(frozen=True)
class SavedPredictions:
    """The model source for the columns that the plan lists in `predictions`."""


class PredictionsAdapter(ModelAdapter):
    """Reads each record's saved prediction. It cannot predict on new records."""

    name = "predictions"

    @override
    def can_load(self, source: ModelSource) -> bool:
        return isinstance(source.model, SavedPredictions)

    @override
    def load_target(self, source: ModelSource, options: LoadOptions) -> BlackBox:
        return BlackBox(query=_get_saved_predictions, description="Saved predictions", is_queryable=False)


def _get_saved_predictions(records: Records) -> Any:
    table = records.metadata[list(records.spec.predictions)]
    return table if table.shape[1] > 1 else table.to_numpy()
