"""Reading the input schema that a fitted CatBoost model stores."""

from typing import Any

from modelassay.data.schema import Column


def get_catboost_feature_names(model: Any) -> tuple[str, ...] | None:
    """Return the column names; None if the model was trained on an array, whose columns it names by index."""
    names = tuple(model.feature_names_)
    return None if all(name in ("", str(index)) for index, name in enumerate(names)) else names


def list_catboost_columns(model: Any) -> list[Column]:
    """Return the input columns. A categorical one has an unknown type, since only hashes of its values are stored."""
    columns = dict.fromkeys([*model.get_cat_feature_indices(), *model.get_embedding_feature_indices()], Column())
    columns |= dict.fromkeys(model.get_text_feature_indices(), Column("text"))
    return [columns.get(index, Column("number")) for index in range(len(model.feature_names_))]
