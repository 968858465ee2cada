"""Selecting the columns that a text classifier reads, since a tokenizer does not name them."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd

from modelassay.auditing.config import AuditConfig
from modelassay.auditing.loading.base import RecordSources
from modelassay.auditing.loading.predictors import parse_predictor_inputs
from modelassay.core.errors import InputError, format_values
from modelassay.core.frozen import Diagnostic
from modelassay.data.readers.sources import RawDataset, open_source
from modelassay.data.readers.tables import Table
from modelassay.data.schema import Column
from modelassay.models.base import Target
from modelassay.models.black_box import BlackBox, sample_evenly
from modelassay.models.huggingface.classifiers.capabilities import TokenizedInput

_DEFAULT_LABEL_NAMES = ("label", "labels")
_MAX_CANDIDATE_COUNT = 4
_MAX_PAIR_ERROR_RATIO = 0.9
"""A pair replaces the best single column only below this fraction of its error, which chance rarely gives."""
_MAX_PROBE_RECORDS = 100
_PROSE_PATTERN = r"\S\s+\S|[^ -~]"
"""Several words, or a script that may have no spaces."""


def resolve_text_columns[ModelT: Target | BlackBox](
    model: ModelT, sources: RecordSources, config: AuditConfig
) -> tuple[ModelT, AuditConfig]:
    """Return a text classifier with the layout of its members, and `config` with its label and its text columns.

    Where several columns hold texts, the one or the pair on which the model best predicts the members is selected.
    Any other model is returned unchanged.

    Raises:
        InputError: The members have no text column, or the plan's `features` lists more than two.
    """
    text_input = next((item for item in model.capabilities if isinstance(item, TokenizedInput)), None)
    if text_input is None:
        return model, config
    token_model = replace(model, schema=replace(model.schema, layout=None))
    if hasattr(sources.members, "collate_fn"):  # a DataLoader's batches are token IDs
        return token_model, config
    expected_names = [*config.label_names, *config.features]
    single_label = config.label if isinstance(config.label, str) else None
    dataset = open_source(sources.members, "members", expected_names, single_label, config.encoding)
    table = dataset.table
    if dataset.labels is not None and table.cells.select_dtypes(exclude="number").columns.empty:
        return token_model, config
    if dataset.labels is None and set(config.label_names) in (set(), set(text_input.output_names)):
        config = config.model_copy(update={"label": _find_label_columns(table, text_input.output_names)})
    names = tuple(config.features)
    if not names:
        names = _list_text_columns(table, config)
        # Unless the label is known, any other column may be it.
        if len(names) > 1 and (config.label or dataset.labels is not None):
            candidates, names = names, _select_best_columns(model, dataset, config, names[:_MAX_CANDIDATE_COUNT])
            model = replace(model, diagnostics=(*model.diagnostics, _describe_selection(names, candidates)))
        else:
            names = names[:1]
    if len(names) > 2:
        raise InputError(f"features lists {format_values(names)}, but a text classifier takes one text or a pair.")
    if len(names) == 2:
        model = replace(model, schema=replace(model.schema, layout="frame", default_column=Column("text")))
    return model, config.model_copy(update={"features": names})


def _find_label_columns(table: Table, output_names: tuple[str, ...]) -> str | tuple[str, ...] | None:
    """Return the columns that are named after a multi-label model's outputs, or else the one that Trainer reads."""
    if output_names and all(map(table.find_column, output_names)):
        return output_names
    return next(filter(None, map(table.find_column, _DEFAULT_LABEL_NAMES)), None)


def _list_text_columns(table: Table, config: AuditConfig) -> tuple[str, ...]:
    """Return the column of the longest strings, followed by the other columns of prose, and then of single words."""
    excluded_names = {table.find_column(name) for name in (*config.label_names, config.person, config.id) if name}
    strings = {
        str(name): cells.dropna()
        for name, cells in table.cells.items()
        if name not in excluded_names and pd.api.types.infer_dtype(cells) == "string"
    }
    if not strings:
        raise InputError(
            f"{table.source} has no column of texts; it has {format_values(table.cells.columns)}. Pass the texts that "
            "the model was trained on, or a pair (input_ids, labels)."
        )
    longest, *others = sorted(strings, key=lambda name: -strings[name].str.len().mean())
    return longest, *sorted(others, key=lambda name: strings[name].str.contains(_PROSE_PATTERN).mean() <= 0.5)


def _select_best_columns(
    model: Target | BlackBox, dataset: RawDataset, config: AuditConfig, names: tuple[str, ...]
) -> tuple[str, ...]:
    probe_config = config.model_copy(update={"features": names[:1]})
    inputs = parse_predictor_inputs(model, RecordSources(members=dataset), probe_config)
    sample = sample_evenly(inputs.members, _MAX_PROBE_RECORDS)
    rows = dataset.table.cells.iloc[sample.row_numbers - 1].reset_index(drop=True)
    candidates = [*permutations(names, 1), *permutations(names, 2)]
    errors = [
        -inputs.target.compute_negative_mse(replace(sample, features=rows[list(candidate)].fillna("")))
        / (_MAX_PAIR_ERROR_RATIO if len(candidate) == 2 else 1)
        for candidate in candidates
    ]
    return candidates[int(np.argmin(errors))]


def _describe_selection(selected_names: tuple[str, ...], candidates: tuple[str, ...]) -> Diagnostic:
    """Fail if some columns were not tried, since a model that lacks one of its inputs seems to leak less."""
    message = (
        f"Of the text columns {format_values(candidates[:_MAX_CANDIDATE_COUNT])}, the model fits its members best on "
        f"{format_values(selected_names)}, so only that was used."
    )
    if untried_names := candidates[_MAX_CANDIDATE_COUNT:]:
        message += f" {format_values(untried_names)} were not tried."
    message += " To choose the model's input yourself, set features."
    return Diagnostic(name="text columns", passed=not untried_names, message=message, understates=bool(untried_names))
