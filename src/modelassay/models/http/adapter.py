"""The adapter for an endpoint, where the model itself is not available."""

from dataclasses import dataclass
from itertools import batched
from typing import Any, override

import pandas as pd

from modelassay.core.errors import InputError
from modelassay.data.records import Records
from modelassay.data.schema import Column, Schema
from modelassay.models.base import LoadOptions, ModelAdapter, ModelSource, Target
from modelassay.models.black_box import BlackBox
from modelassay.models.http.connection import EndpointConnection
from modelassay.models.http.text_endpoint import load_text_endpoint
from modelassay.models.huggingface.config import LanguageConfig


@dataclass(frozen=True)
class TextEndpoint:
    """The model source for `config.http` or `config.chat`."""

    config: LanguageConfig


class HttpAdapter(ModelAdapter):
    """Loads a prediction endpoint's open connection, or a `TextEndpoint`."""

    name = "http"

    @override
    def can_load(self, source: ModelSource) -> bool:
        return isinstance(source.model, EndpointConnection | TextEndpoint)

    @override
    def load_target(self, source: ModelSource, options: LoadOptions) -> Target | BlackBox:
        if isinstance(source.model, TextEndpoint):
            return load_text_endpoint(source.model.config).to_target()
        return BlackBox(
            query=_EndpointQuery(source.model),
            description="An HTTP endpoint",
            schema=Schema(default_column=Column(parse_mode="conservative")),
            may_change=True,
        )


class _EndpointQuery:
    """Queries with the assessor's account, and caches the prediction for each distinct row."""

    def __init__(self, connection: EndpointConnection) -> None:
        self._connection = connection
        self._predictions: dict[str, Any] = {}

    def clear_cache(self) -> None:
        self._predictions.clear()

    def __call__(self, records: Records) -> pd.DataFrame:
        rows = records.to_json_rows()
        uncached_rows = {repr(row): row for row in rows if repr(row) not in self._predictions}
        for batch in batched(uncached_rows.values(), self._connection.endpoint.batch, strict=False):
            self._predictions.update(zip(map(repr, batch), self._fetch_predictions(list(batch)), strict=True))
        return pd.DataFrame([self._predictions[repr(row)] for row in rows])

    def _fetch_predictions(self, rows: list[Any]) -> list[Any]:
        table = self._connection.fetch_predictions(rows, self._connection.endpoint.assessor_account, None)
        if table is None:
            raise InputError(
                "The endpoint refused the audit's own queries. Set endpoint.assessor_account to an account that its "
                "limits do not apply to, or pass the model's file too."
            )
        return list(table.to_numpy().tolist() if isinstance(table.columns, pd.RangeIndex) else table.to_dict("records"))
