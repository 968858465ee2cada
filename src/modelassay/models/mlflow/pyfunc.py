"""A model of the `python_function` flavor, as a black box."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd

from modelassay.data.records import Records
from modelassay.data.schema import Column, Schema
from modelassay.models.base import LoadOptions
from modelassay.models.black_box import BlackBox
from modelassay.models.containers import import_library
from modelassay.models.mlflow.manifest import Manifest, parse_column_types

_NUMERIC_DTYPES = {"integer": "int32", "long": "int64", "float": "float32", "double": "float64"}


def load_pyfunc_model(manifest: Manifest, options: LoadOptions) -> Any:
    """Return the `PyFuncModel` in the manifest's directory, which requires `options.trust_pickle`."""
    options.require_trust(f"{manifest.directory} is an MLflow python_function model")
    for key in ("data", "python_model"):
        if path := manifest.flavors["python_function"].get(key):
            manifest.resolve_path(path)
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    return import_library("mlflow", str(manifest.directory)).pyfunc.load_model(str(manifest.directory.resolve()))


def build_pyfunc_black_box(model: Any) -> BlackBox:
    """Return the black box for a `PyFuncModel`, with the columns of its signature."""
    inputs = model.metadata.get_input_schema()
    column_types = parse_column_types(inputs.to_json() if inputs else None)
    columns = tuple(Column("number") if name in _NUMERIC_DTYPES else Column() for name in column_types.values())
    return BlackBox(
        query=partial(_query_model, model, column_types),
        description="An MLflow python_function model",
        schema=Schema(tuple(column_types), columns, layout="frame") if column_types else Schema(),
        libraries=("mlflow",),
        model_object=model,
        may_change=True,
    )


def _query_model(model: Any, column_types: Mapping[str, str], records: Records) -> Any:
    """MLflow rejects a column whose dtype differs from the signature's, as after a round trip through CSV."""
    features = records.to_model_input()
    if isinstance(features, pd.DataFrame):
        features = features.astype(
            {
                name: _NUMERIC_DTYPES[type_name]
                for name, type_name in column_types.items()
                if type_name in _NUMERIC_DTYPES
            }
        )
    return model.predict(features)
