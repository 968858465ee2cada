"""Resolving the input spec of a classifier or a regressor, and parsing its records."""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modelassay.auditing.config import BALANCED, AuditConfig
from modelassay.auditing.loading.base import ParsedInputs, RecordSources
from modelassay.auditing.loading.outputs import list_output_candidates, rename_declared_outputs, select_primary_output
from modelassay.auditing.loading.unread_outputs import check_unread_outputs
from modelassay.core.arrays import create_rng
from modelassay.core.errors import InputError
from modelassay.data.categories import get_canonical_values
from modelassay.data.column_roles import RequestedColumns, list_unassigned_columns, resolve_label_column
from modelassay.data.input_spec import InputSpec, ReadOptions
from modelassay.data.label_columns import decode_one_hot_labels, extract_label_columns, is_one_hot
from modelassay.data.labels import parse_untyped_labels
from modelassay.data.numbers import NumberParser
from modelassay.data.parsing import ParsedRecords, load_records, open_dataset, parse_records
from modelassay.data.readers.sources import RawDataset, Source, open_source
from modelassay.data.readers.torch_datasets import read_collated_loaders
from modelassay.data.records import Records, concatenate_records
from modelassay.data.resolution import FitScorer, resolve_input_spec
from modelassay.data.schema import Column, Output, Schema
from modelassay.data.synthetic import add_synthetic_records
from modelassay.models.base import Target
from modelassay.models.black_box import BlackBox, select_smoke_test_records
from modelassay.models.outputs import Classes, infer_output_type

_MAX_PROBE_RECORDS = 200
_MAX_CLASS_COUNT = 1000


class _ParsedMembers(NamedTuple):
    spec: InputSpec
    parsed: ParsedRecords


class _LabelValues(NamedTuple):
    """The sorted distinct labels, and those that remain after merging variants such as `Yes` into `yes`."""

    distinct: Classes
    canonical: Classes


def parse_predictor_inputs(model: Target | BlackBox, sources: RecordSources, config: AuditConfig) -> ParsedInputs:
    """Resolve the input spec from the members, and parse every split with it.

    A black box is queried until its classes and its output type are known, which makes it a target.

    Raises:
        InputError: The records do not match the model.
    """
    requested = _build_read_options(config).requested_columns
    sources = RecordSources(**read_collated_loaders(vars(sources), requested.single_label))
    expected_names = [*(model.schema.names or ()), *requested.names]
    dataset = open_source(sources.members, "members", expected_names, requested.single_label, config.encoding)
    if len(dataset.table.cells) == 0:
        raise InputError("members holds no records.")
    if dataset.labels is None and not config.label and model.schema.outputs:
        names = tuple(list_unassigned_columns(dataset.table, model.schema, requested))
        config = config.model_copy(update={"label": names if len(names) == len(model.schema.outputs) else None})
    sources = replace(sources, members=extract_label_columns(dataset, config.label_names))
    if isinstance(model, BlackBox):
        inputs = _parse_black_box_inputs(model, sources, config)
    else:
        inputs = _parse_target_inputs(model, sources, config)
    if inputs.members.spec.outputs:
        return select_primary_output(inputs, config)
    if config.model_output is not None:
        raise InputError(
            f"model_output is {config.model_output!r}, but there is one label. Name all the model's label columns "
            "by repeating --label (in Python, a list or a 2-D y), or remove model_output."
        )
    return inputs


def _parse_target_inputs(model: Target, sources: RecordSources, config: AuditConfig) -> ParsedInputs:
    schema, labels = model.schema, sources.members.labels
    has_several_labels = isinstance(labels, pd.DataFrame)
    if schema.outputs or (has_several_labels and schema.classes is None):
        outputs = rename_declared_outputs(model, list(labels.columns) if has_several_labels else ["y"])
        schema = replace(schema, outputs=outputs, classes=outputs[0].classes)
    reader = _MemberReader(
        source=sources.members,
        options=_build_read_options(config),
        query_model=model.predict_labels,
        score_fit=model.compute_negative_mse,
    )
    spec, members = reader.read_members(schema)
    non_members = _load_split(sources.non_members, spec, role="non-members")
    return _build_inputs(model, spec, members, non_members, _load_split(sources.population, spec, role="population"))


@dataclass(frozen=True, kw_only=True)
class _MemberReader:
    """Parses the members in a layout that the model accepts.

    Attributes:
        source: The members.
        options: The user's configuration.
        query_model: Raises InputError if the model rejects the records.
        score_fit: Selects among the parse modes of an ambiguous column; with None, the model is not queried for that.
        may_retry: Whether another layout is tried after the model rejects the first.
        may_take_array: Whether a model that rejects a table may take its values as an array.
    """

    source: RawDataset
    options: ReadOptions
    query_model: Callable[[Records], Any]
    score_fit: FitScorer | None
    may_retry: bool = True
    may_take_array: bool = False

    def read_members(self, schema: Schema) -> _ParsedMembers:
        dataset = open_dataset(self.source, schema, self.options, role="members")
        spec = resolve_input_spec(dataset, schema, self.options, score_fit=self.score_fit)
        parsed = parse_records(dataset, spec, is_training_set=True)
        try:
            self.query_model(select_smoke_test_records(parsed.records))
        except InputError:
            for alternative in self._list_alternatives(schema, spec, parsed.records) if self.may_retry else ():
                with suppress(InputError):
                    return replace(self, may_retry=False).read_members(alternative)
            raise
        return _ParsedMembers(spec, parsed)

    def _list_alternatives(self, schema: Schema, spec: InputSpec, members: Records) -> list[Schema]:
        """Return variants of `schema`: flattened images, the other frame library, texts, an array, or with the ID."""
        if members.spec.layout == "image" and not members.spec.is_flattened:
            return [replace(schema, columns=(Column("number"),) * members.features.shape[1])]
        alternatives, features, table = [], spec.columns.features, self.source.table
        is_frame = members.spec.layout == "frame"
        if is_frame and "polars" in sys.modules:  # a model that needs polars has imported it
            alternatives.append(replace(schema, needs_polars=not schema.needs_polars))
        if schema.layout is None and len(features) == 1:
            alternatives.append(replace(schema, layout="text"))
        elif schema.layout is None and is_frame and self.may_take_array:
            alternatives.append(replace(schema, layout="array"))
        if is_frame and not schema.names and (id_name := self.options.requested_columns.record_id):
            names = tuple(name for name in table.cells.columns if name in (*features, table.find_column(id_name)))
            alternatives.append(replace(schema, names=names))
        return alternatives


def _parse_black_box_inputs(black_box: BlackBox, sources: RecordSources, config: AuditConfig) -> ParsedInputs:
    """Several label columns are tried as one-hot labels, and then as outputs of each plausible type."""
    dataset = sources.members
    if black_box.may_change and not config.endpoint and dataset.source_format.container == "polars":
        black_box = replace(black_box, schema=replace(black_box.schema, needs_polars=True))
    if not isinstance(dataset.labels, pd.DataFrame):
        return _parse_single_output_inputs(black_box, sources, config)
    attempts = [
        partial(_parse_multi_output_inputs, black_box, sources, config, outputs)
        for outputs in list_output_candidates(dataset.labels, dataset.table, config)
    ]
    if config.task != "regression" and config.model_output is None and is_one_hot(dataset.labels):
        classes = config.classes or black_box.declared_classes or range(dataset.labels.shape[1])
        one_hot_sources = replace(sources, members=decode_one_hot_labels(dataset, tuple(classes)))
        one_hot_config = config.model_copy(update={"classes": list(classes)})
        attempts.insert(0, partial(_parse_single_output_inputs, black_box, one_hot_sources, one_hot_config))
    errors = []
    for attempt in attempts:
        try:
            return attempt()
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _parse_multi_output_inputs(
    black_box: BlackBox, sources: RecordSources, config: AuditConfig, outputs: tuple[Output, ...]
) -> ParsedInputs:
    schema = replace(black_box.schema, outputs=outputs, classes=outputs[0].classes)
    parsed = _create_black_box_reader(black_box, sources.members, config).read_members(schema)
    return _build_black_box_inputs(
        black_box.select_output(parsed.parsed.records), parsed, sources, create_rng(0, "probes")
    )


def _parse_single_output_inputs(black_box: BlackBox, sources: RecordSources, config: AuditConfig) -> ParsedInputs:
    """The members' labels suggest the classes, and the model's first outputs confirm or correct them."""
    dataset, schema = sources.members, black_box.schema
    labels = _list_label_values(dataset, schema, config)
    if _has_unsorted_classes(black_box, labels) and not config.classes:
        config = config.model_copy(update={"classes": black_box.declared_classes})
        labels = _list_label_values(dataset, schema, config)
    classes, reader = labels.distinct, _create_black_box_reader(black_box, dataset, config)
    spec, members = reader.read_members(replace(schema, classes=classes))
    selected, rng = black_box.select_output(members.records), create_rng(0, "probes")
    unread_outputs = check_unread_outputs(black_box, selected, members.records)
    black_box = replace(selected, diagnostics=(*selected.diagnostics, *unread_outputs))

    outputs = black_box.query_outputs(select_smoke_test_records(members.records))
    may_be_regressor = len(classes or ()) > 2 and [dtype.kind for dtype in outputs.dtypes] == ["f"]
    if may_be_regressor or labels.canonical != classes:
        probes = add_synthetic_records(members.records, rng) if black_box.is_queryable else members.records
        outputs = black_box.query_outputs(probes)
    if classes and not config.classes and (inferred := _infer_classes(outputs, labels, config)) != classes:
        classes = inferred
        spec, members = replace(reader, query_model=black_box.query_outputs).read_members(
            replace(schema, classes=classes)
        )
    if classes and not 2 <= len(classes) <= max(_MAX_CLASS_COUNT, outputs.shape[1]):
        raise InputError(f'The label has {len(classes):,} values. List the classes, or set task = "regression".')
    return _build_black_box_inputs(black_box, _ParsedMembers(spec, members), sources, rng)


def _create_black_box_reader(black_box: BlackBox, dataset: RawDataset, config: AuditConfig) -> _MemberReader:
    return _MemberReader(
        source=dataset,
        options=_build_read_options(config),
        query_model=black_box.query_outputs,
        # An endpoint's queries are limited, and saved predictions do not depend on the parse mode.
        score_fit=black_box.compute_negative_mse if black_box.is_queryable and not config.endpoint else None,
        may_retry=not config.endpoint,
        may_take_array=True,
    )


def _build_black_box_inputs(
    black_box: BlackBox, parsed_members: _ParsedMembers, sources: RecordSources, rng: np.random.Generator
) -> ParsedInputs:
    """Parse the other splits, and infer the output type from members and non-members."""
    spec, members = parsed_members
    non_members = _load_split(sources.non_members, spec, role="non-members")
    unseen_records = (non_members and non_members.records) or add_synthetic_records(members.records, rng)
    max_count = _MAX_PROBE_RECORDS if black_box.is_queryable else None
    samples = [
        split.select_rows(rng.permutation(len(split))[:max_count]) for split in (members.records, unseen_records)
    ]
    target = replace(black_box, schema=spec.schema).build_target(concatenate_records(samples))
    target.predict_scores(select_smoke_test_records(members.records))  # raises if the outputs do not match the classes
    return _build_inputs(target, spec, members, non_members, _load_split(sources.population, spec, role="population"))


def _has_unsorted_classes(black_box: BlackBox, labels: _LabelValues) -> bool:
    """Return whether the model declares the members' labels, in another order or among further classes."""
    declared, canonical = black_box.declared_classes or (), labels.canonical or ()
    return bool(canonical) and declared != canonical and set(map(str, canonical)) <= set(map(str, declared))


def _list_label_values(dataset: RawDataset, schema: Schema, config: AuditConfig) -> _LabelValues:
    """Return `config.classes`, else the members' labels, sorted as in scikit-learn. Both are None for regression."""
    if config.classes:
        return _LabelValues(tuple(config.classes), tuple(config.classes))
    if config.task == "regression":
        return _LabelValues(None, None)
    table = dataset.table
    if config.label_values:
        labels = parse_untyped_labels(pd.Series(list(config.label_values.values())), NumberParser(table), is_typed=True)
    else:
        cells = dataset.labels
        if not isinstance(cells, pd.Series):
            cells = table.get_column(resolve_label_column(table, schema, _build_read_options(config).requested_columns))
        labels = parse_untyped_labels(cells, NumberParser(table, config.decimal), table.is_typed).dropna()
        if config.task is None and labels.dtype.kind == "f" and (labels % 1 != 0).any():
            return _LabelValues(None, None)
    distinct, canonical_values = tuple(sorted(labels.unique().tolist())), get_canonical_values(labels)
    return _LabelValues(distinct, tuple(label for label in distinct if canonical_values.get(label, label) == label))


def _infer_classes(outputs: pd.DataFrame, labels: _LabelValues, config: AuditConfig) -> Classes:
    """Return the classes that match the model's `outputs`; None if it is a regressor of integer labels."""
    classes, output_count = labels.distinct or (), outputs.shape[1]
    if labels.canonical != classes:
        # `Yes` among `yes` is a typo, unless the model distinguishes variants too, as it may `A` and `a`.
        predicted = get_canonical_values(outputs.iloc[:, 0])
        distinguishes_variants = output_count == len(classes) or len(set(predicted.values())) < len(predicted)
        return classes if distinguishes_variants else labels.canonical
    if not all(isinstance(label, int | float) for label in classes):
        return classes
    if output_count > len(classes) and set(classes) <= set(range(output_count)):
        return tuple(range(output_count))  # the members lack some classes
    may_be_regressor = output_count == 1 and len(classes) > 2 and config.task is None
    return None if may_be_regressor and infer_output_type(outputs, classes) != "labels" else classes


def _build_read_options(config: AuditConfig) -> ReadOptions:
    requested_columns = RequestedColumns(
        label=config.label,
        sensitive=config.sensitive,
        person=config.person,
        features=config.features,
        predictions=config.predictions,
        weight=None if config.sample_weight == BALANCED else config.sample_weight,
        record_id=config.id,
    )
    return ReadOptions(
        requested_columns=requested_columns,
        label_values=config.label_values,
        decimal_separator=config.decimal,
        encoding=config.encoding,
        keeps_source_columns=any(section and section.train for section in (config.recipe, *config.arms.values())),
    )


def _load_split(source: Source | None, spec: InputSpec, *, role: str) -> ParsedRecords | None:
    return None if source is None else load_records(source, spec, role=role)


def _build_inputs(
    target: Target,
    spec: InputSpec,
    members: ParsedRecords,
    non_members: ParsedRecords | None,
    population: ParsedRecords | None,
) -> ParsedInputs:
    diagnostics = [*members.diagnostics, *spec.diagnostics]
    for split in filter(None, (non_members, population)):
        diagnostics += split.diagnostics
    return ParsedInputs(
        target=target,
        input_spec=spec,
        members=members.records,
        non_members=non_members.records if non_members else None,
        population=population.records if population else None,
        diagnostics=tuple(diagnostics),
    )
