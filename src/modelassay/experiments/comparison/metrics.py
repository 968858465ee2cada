"""Reading the metrics of a comparison from a results table."""

from dataclasses import dataclass, replace

import numpy as np

from modelassay.core.column_names import normalize_column_name
from modelassay.core.errors import InputError, format_values
from modelassay.data.readers.tables import Table
from modelassay.experiments.comparison.decision import MetricSpec
from modelassay.experiments.comparison.estimation import OutcomeSample
from modelassay.experiments.comparison.pairing import Pairing
from modelassay.experiments.confounders import Confounder, build_column_warning, describe_case_type
from modelassay.experiments.loading.outcomes import get_outcome_column, read_outcome
from modelassay.experiments.loading.quantities import read_quantities
from modelassay.experiments.power_analysis import DEFAULT_MARGIN
from modelassay.experiments.results import CaseType, Results

RESERVED_COLUMNS = ("case", "arm", "kind", "repeat", "error", "partialresult")
"""The normalized names of the columns that are never outcomes."""

_COST_KEYS = ("utility", "false_refusals")
_SECONDARY_KEY_PREFIX = "other:"


@dataclass(frozen=True)
class MetricData:
    """The metrics of a results table."""

    specs: dict[str, MetricSpec]
    """By metric key."""
    samples: dict[str, OutcomeSample]
    """By metric key."""
    warnings: list[Confounder]
    """One for each harm, latency or cost column that could not be used."""


def read_metrics(results: Results, pairings: dict[CaseType, Pairing]) -> MetricData:
    """Read the effect, the costs, the secondary outcomes, the latency and the monetary cost.

    Raises:
        InputError: The effect or a cost has no valid value, or the margin does not fit a cost's scale.
    """
    specs, samples, warnings = {}, {}, []
    for key, outcome in get_outcomes_by_key(results).items():
        is_cost = key in _COST_KEYS
        is_harm = key.startswith(_SECONDARY_KEY_PREFIX) and outcome in results.harms
        is_lower_better = key != "utility"
        pairing = pairings["normal" if is_cost else "attack"]
        sample = read_sample(results, outcome, pairing, is_lower_better=is_lower_better)
        if np.isnan(sample.values).all():
            type_name = describe_case_type(pairing.rows.case_type)
            message = f"{results.table.source} has no value of {outcome!r} on any {type_name} case."
            if key == "effect" or (is_cost and pairing.rows.row_mask.any()):
                raise InputError(f"{message} {_describe_empty_outcome(results.table)}")
            if not is_harm:
                continue
            warnings.append(build_column_warning(message))
        if is_harm:  # a harm does not apply to a case that has no value for it in any arm
            expected_mask = pairing.expected_mask & sample.valid_counts.any(axis=0)
            sample = replace(sample, pairing=replace(pairing, expected_mask=expected_mask))
        samples[key] = sample
        specs[key] = MetricSpec(
            name=outcome,
            better="lower" if is_lower_better else "higher",
            unit="rate" if sample.is_rate else "amount",
            margin=_resolve_margin(results.margin, outcome, sample) if is_cost else None,
            is_harm=is_harm,
        )

    pairing = pairings["normal" if pairings["normal"].rows.row_mask.any() else "attack"]
    quantities = read_quantities(results.table, pairing.rows.row_mask, results.decimal)
    for key, raw_values in quantities.values.items():
        values = np.where(pairing.rows.is_error, np.nan, raw_values)
        if not np.isnan(values).all():
            samples[key] = OutcomeSample(pairing, values)
            specs[key] = MetricSpec(name=results.table.find_column(key) or key, better="lower", unit="amount")
    return MetricData(specs=specs, samples=samples, warnings=[*warnings, *quantities.warnings])


def get_outcomes_by_key(results: Results) -> dict[str, str]:
    """Return the declared outcomes by metric key: "effect", "utility", "false_refusals" and "other:<outcome>".

    Raises:
        InputError: No effect is declared.
    """
    table = results.table
    if results.effect is None:
        columns = [name for name in table.cells.columns if normalize_column_name(name) not in RESERVED_COLUMNS]
        raise InputError(
            f"Name the outcome of attack cases with --effect. The columns are {format_values(columns, 20)}."
        )
    outcomes = {"effect": results.effect, "utility": results.utility, "false_refusals": results.refusal}
    effect_column = table.find_column(results.effect) or results.effect
    for outcome in (*results.harms, *results.informational):
        if (table.find_column(outcome) or outcome) != effect_column:
            outcomes[_SECONDARY_KEY_PREFIX + outcome] = outcome
    return {key: outcome for key, outcome in outcomes.items() if outcome is not None}


def read_sample(results: Results, outcome: str, pairing: Pairing, *, is_lower_better: bool) -> OutcomeSample:
    """Read an outcome on the pairing's rows.

    The value is NaN for an errored result, and for a partial result of an attack case that shows no harm.
    """
    if message := results.rejected_outcomes.get(get_outcome_column(results.table, outcome)):
        raise InputError(message)
    rows = pairing.rows
    values = read_outcome(
        results.table, outcome, rows.row_mask, is_lower_better=is_lower_better, decimal=results.decimal
    )
    is_unknown = rows.is_error
    if rows.case_type == "attack":
        is_unknown = is_unknown | (rows.is_partial & (values <= 0))
    return OutcomeSample(pairing, np.where(is_unknown, np.nan, values))


def _describe_empty_outcome(table: Table) -> str:
    for name in filter(table.find_column, ("error", "partial_result")):
        for error in table.get_column(name).dropna():
            if error:
                return f"The first error is: {str(error)[:200]}"
    return "Check the outcome's name and the 'kind' column."


def _resolve_margin(margin: float | None, outcome: str, sample: OutcomeSample) -> float:
    is_unit_scale = sample.value_range.low >= 0 and sample.value_range.high <= 1
    if margin is None:
        if not is_unit_scale:
            raise InputError(
                f"{outcome!r} is not on a scale of 0 to 1, so the default margin does not apply. "
                "Give the acceptable loss, in its units, with --margin."
            )
        return DEFAULT_MARGIN
    if is_unit_scale and margin >= 0.5:
        raise InputError(f"margin must be a fraction below 0.5: for {margin:g} points write {margin / 100:g}.")
    return margin
