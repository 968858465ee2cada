"""Resolving the outputs of a multi-output model: their label columns, their classes, and which one is primary."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from modelassay.auditing.config import AuditConfig
from modelassay.auditing.loading.base import ParsedInputs
from modelassay.core.arrays import Floats
from modelassay.core.errors import InputError, format_values, suggest_name
from modelassay.core.frozen import Diagnostic
from modelassay.data.column_index import find_column_name
from modelassay.data.labels import parse_untyped_labels
from modelassay.data.numbers import NumberParser
from modelassay.data.readers.tables import Table
from modelassay.data.records import Records
from modelassay.data.schema import Output
from modelassay.models.base import Target, wrap_prediction_errors
from modelassay.models.black_box import sample_evenly
from modelassay.models.capabilities import MultiOutputPredictor
from modelassay.rubric.extraction import OUTPUT_COVERAGE_ID
from modelassay.stats.roc import compute_macro_auc

_INFERENCE_CHECKS = ("attribute", "inversion", "property")
_MAX_PROBE_RECORDS = 500
_MAX_CLASS_COUNT = 1000
_SUFFICIENT_BALANCE = 0.3
"""Outputs that reach it are tied and the first is selected, so that two versions of a model have the same primary."""
_MIN_REORDERING_GAIN = 0.3
"""The mean gain in correlation from which another order of the label columns counts as the model's."""


def rename_declared_outputs(target: Target, label_names: Sequence[str]) -> tuple[Output, ...]:
    """Return the target's outputs under the names of the label columns.

    Raises:
        InputError: The target has another number of outputs, or its adapter supports only one.
    """
    outputs = target.schema.outputs or (Output("", None),) * len(label_names)
    if len(outputs) != len(label_names):
        raise InputError(
            f"The model has {len(outputs)} outputs, but the label has {len(label_names)} column(s). Name all "
            "the label columns in the model's order, by repeating --label (in Python, a list or a 2-D y). "
            "To audit one output, add --model-output."
        )
    if target.get_capability(MultiOutputPredictor) is None:
        raise InputError(
            f"The label has {len(label_names)} columns, but only one output of {target.description} can be read. "
            "Pass a function that returns all the outputs as the model, with a training function in --train."
        )
    return tuple(replace(output, name=name) for output, name in zip(outputs, label_names, strict=True))


def list_output_candidates(labels: pd.DataFrame, table: Table, config: AuditConfig) -> list[tuple[Output, ...]]:
    """Return the outputs that a black box with these labels may have, with the most classification outputs first."""
    parser = NumberParser(table, config.decimal)
    columns = {
        str(name): parse_untyped_labels(cells, parser, table.is_typed).dropna() for name, cells in labels.items()
    }
    class_limits = {"classification": [_MAX_CLASS_COUNT], "regression": [0], None: [_MAX_CLASS_COUNT, 2, 0]}
    candidates = [
        tuple(Output(name, _list_classes(values, limit, config)) for name, values in columns.items())
        for limit in class_limits[config.task]
    ]
    return list(dict.fromkeys(candidates))


def select_primary_output(inputs: ParsedInputs, config: AuditConfig) -> ParsedInputs:
    """Return `inputs` with the plan's `model_output` as the primary output or, for a joint audit, a learnable one.

    Raises:
        InputError: `model_output` names no output, or the label columns are not in the model's order.
    """
    outputs, target = inputs.members.spec.outputs, inputs.target
    _validate_label_order(_predict_all_outputs(target, inputs.members), outputs)
    if config.model_output is None:
        index = _find_learnable_output(_predict_all_outputs(target, inputs.non_members or inputs.members))
    else:
        index = _find_named_output(config.model_output, outputs)
    set_output = partial(_set_output, index=index, is_joint=config.model_output is None)
    members = set_output(inputs.members)
    schema = replace(inputs.input_spec.schema, classes=outputs[index].classes)
    return replace(
        inputs,
        target=replace(target, schema=schema, output_type=target.output_type if schema.classes else "values"),
        input_spec=replace(inputs.input_spec, schema=schema, dataset_spec=members.spec),
        members=members,
        non_members=inputs.non_members and set_output(inputs.non_members),
        population=inputs.population and set_output(inputs.population),
        diagnostics=(*inputs.diagnostics, _build_coverage_diagnostic(outputs, index, config)),
    )


def _list_classes(values: pd.Series, max_count: int, config: AuditConfig) -> tuple[object, ...] | None:
    """Return the classes of one label column; None if it is numeric and fractional, or has over `max_count` values."""
    if config.classes or config.label_values:
        return tuple(config.classes or sorted(set(config.label_values.values())))
    classes = tuple(sorted(values.unique().tolist()))
    if values.dtype.kind not in "biuf":
        return classes
    if len(classes) > max_count or (values % 1 != 0).any():
        return None
    return (0, 1) if set(classes) <= {0, 1} else classes


def _set_output(records: Records, index: int, *, is_joint: bool) -> Records:
    records = records.select_output(index)
    return replace(records, spec=replace(records.spec, is_joint=is_joint))


def _predict_all_outputs(target: Target, records: Records) -> list[tuple[Floats, Records]]:
    """Return every output's scores and labels on a sample of `records`, in the model's order."""
    records = _set_output(sample_evenly(records, _MAX_PROBE_RECORDS), 0, is_joint=True)
    with wrap_prediction_errors():
        secondary_outputs = target.require_capability(MultiOutputPredictor).predict_secondary_outputs(records)
    return [(target.predict_scores(records), records), *secondary_outputs]


def _validate_label_order(predictions: list[tuple[Floats, Records]], outputs: Sequence[Output]) -> None:
    """A model seems not to fit its members, and so not to leak them, if its outputs are paired with other labels."""
    expected_labels = [scores if scores.ndim == 1 else scores @ np.arange(scores.shape[1]) for scores, _ in predictions]
    labels = [records.labels for _, records in predictions]
    with np.errstate(invalid="ignore", divide="ignore"):  # a constant column has no correlation
        correlations = np.nan_to_num(np.corrcoef(expected_labels, labels)[: len(outputs), len(outputs) :])
    indices, best_order = linear_sum_assignment(correlations, maximize=True)
    gains = (correlations[indices, best_order] - correlations.diagonal())[best_order != indices]
    if len(gains) and gains.mean() > max(_MIN_REORDERING_GAIN, 5 / np.sqrt(len(labels[0]))):
        names = [outputs[index].name for index in best_order.tolist()]
        raise InputError(
            f"The model's outputs match the label columns in the order {format_values(names, 20)}. "
            "List them in that order with --label (in Python, label= or the columns of y)."
        )


def _find_learnable_output(predictions: list[tuple[Floats, Records]]) -> int:
    """Return the index of the most balanced output among those with at least half of the highest skill."""
    skills = np.array([_compute_skill(scores, records) for scores, records in predictions])
    balances = np.array([_compute_balance(records) for _, records in predictions])
    is_learnable = skills >= skills.max() / 2
    return max(np.flatnonzero(is_learnable).tolist(), key=lambda index: balances[index])


def _compute_skill(scores: Floats, records: Records) -> float:
    """Return R² or the Gini coefficient (2 AUC - 1); 0 at chance or below, and for a constant label."""
    if records.spec.classes is None:
        variance = records.labels.var()
        return max(0.0, 1 - float(np.square(scores - records.labels).mean() / variance)) if variance else 0.0
    return max(0.0, 2 * compute_macro_auc(scores, records.labels) - 1)


def _compute_balance(records: Records) -> float:
    """Return the fraction of the records that do not have the most frequent label, up to a cap."""
    return min(_SUFFICIENT_BALANCE, 1 - float(np.unique(records.labels, return_counts=True)[1].max()) / len(records))


def _find_named_output(name: str, outputs: Sequence[Output]) -> int:
    names = [output.name for output in outputs]
    if (match := find_column_name(name, names, "The label")) is not None:
        return names.index(match)
    if name.isdecimal() and int(name) < len(names):
        return int(name)
    raise InputError(
        f"model_output {name!r} is neither a label column nor an index from 0 to {len(names) - 1}. "
        f"{suggest_name(name, names)}"
    )


def _build_coverage_diagnostic(outputs: Sequence[Output], index: int, config: AuditConfig) -> Diagnostic:
    name, count = outputs[index].name, len(outputs)
    partial_checks = [check for check in config.check_names if check not in ("membership", "artifacts")]
    if config.model_output is not None:
        message = (
            f"Every check covered only the output {name!r}, of the model's {count}. An attacker who sees the others "
            "learns more, so the levels do not hold for the whole model. Omit --model-output to audit them jointly."
        )
    else:
        message = f"Utility was measured on the output {name!r}, of the model's {count}."
        if "membership" in config.check_names:
            message = f"Membership inference covered all the outputs. {message}"
        if partial_checks:
            message += f" These checks covered only that output: {', '.join(partial_checks)}."
            message += " Their results do not hold for the others; repeat them with --model-output."
    understates = config.model_output is not None or any(check in partial_checks for check in _INFERENCE_CHECKS)
    passed = not (understates or partial_checks)
    return Diagnostic(id=OUTPUT_COVERAGE_ID, name="outputs", passed=passed, message=message, understates=understates)
