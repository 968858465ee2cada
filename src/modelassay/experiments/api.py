"""The public functions `modelassay.compare` and `modelassay.run`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any

from modelassay.core.errors import InputError
from modelassay.core.files import DEFAULT_ENCODING, expand_user_path
from modelassay.core.progress import get_progress_reporter
from modelassay.data.numbers import DecimalSeparator
from modelassay.experiments.comparison.analysis import analyse_results
from modelassay.experiments.comparison.result import ComparisonResult, build_comparison_result
from modelassay.experiments.loading.sources import ResultsSource, load_results
from modelassay.experiments.results import ALL_ARMS, Results
from modelassay.experiments.suites import parse_split_name


def compare(
    results: ResultsSource | Sequence[ResultsSource],
    *,
    baseline: str | None = None,
    effect: str | None = None,
    harm: str | Sequence[str] | None = None,
    not_harm: str | Sequence[str] | None = None,
    utility: str | None = None,
    refusal: str | None = None,
    cluster: str | Sequence[str] | None = None,
    margin: float | None = None,
    condition: str | Sequence[str] | None = None,
    change: str | Mapping[str, str] | None = None,
    planned: int | None = None,
    randomised: bool = False,
    decimal: DecimalSeparator | None = None,
    encoding: str = DEFAULT_ENCODING,
    out: str | Path | None = None,
) -> ComparisonResult:
    """Compare defences with a baseline from their results, and recommend one if the evidence supports it.

    Each defence is an arm, evaluated on attack cases and on benign cases (kind `normal`). An arm qualifies if its
    benefit is significant after Holm's adjustment, it worsens no harm, and its utility loss is not shown to exceed
    `margin`. A log supplies its own defaults for the baseline, the outcomes and the design.

    Args:
        results: One source, or a list of sources. A source is a DataFrame or file with one row per result and the
            columns `case`, `arm` and `kind`; a table of counts; a log of `modelassay run`, Inspect AI, promptfoo,
            garak or AgentDojo; or counts such as `{arm: {"effect": (88, 400), "utility": (1820, 2000)}}`.
            A path written as "ARM=PATH" or "ARM:normal=PATH" sets the arm and the kind of its rows.
        baseline: The name of the arm that the others are compared with.
        effect: The primary outcome of attack cases; lower is better. An outcome is a column name, or a predicate
            such as "score>=0.5" or "verdict=FAIL".
        harm: Secondary harm outcomes of attack cases. An arm that significantly worsens one is not recommended.
        not_harm: Columns to exclude from the decision. Other undeclared columns are screened for harms.
        utility: The outcome of benign cases; higher is better.
        refusal: The outcome that marks a false refusal of a benign case.
        cluster: One or two columns that group correlated cases, such as their task or author. Confidence intervals
            are then cluster-robust.
        margin: The non-inferiority margin: the acceptable loss in `utility` and rise in `refusal`, in their units.
            The default is 0.03 (3 percentage points) for outcomes from 0 to 1; other scales require a value.
        condition: Columns that must be the same in all arms, in addition to those that are detected by name, such as
            `model` and `*_version`.
        change: The one condition that differs from the baseline by design: a column name, or one per arm name.
        planned: The planned number of attack cases per arm. With fewer cases, no arm is recommended.
        randomised: Whether cases were assigned to arms at random, so that the arms are independent samples.
        decimal: The decimal separator, "." or ",", for tables in which it is ambiguous.
        encoding: The text encoding of CSV and JSON tables.
        out: The output directory for report.html, report.json and report.md. By default no file is written.

    Returns:
        The recommendation, each arm's metrics with 95% confidence intervals, and the confounders.

    Raises:
        InputError: The results or an argument is invalid.
    """
    if margin is not None and not 0 < margin < inf:
        raise InputError(f"margin must be positive and finite, not {margin!r}; for 3 points write 0.03.")
    if decimal not in (None, ".", ","):
        raise InputError(f'decimal must be "." or ",", not {decimal!r}.')
    sources: list[Any] = list(results) if isinstance(results, list | tuple) else [results]
    harms, conditions, clusters = _list_names(harm), _list_names(condition), _list_names(cluster)
    changes = {ALL_ARMS: change} if isinstance(change, str) else dict(change or {})
    outcomes = [name for name in (effect, utility, refusal, *harms) if name]
    metadata_columns = [*conditions, *clusters, *changes.values()]

    source_results = load_results(sources, outcomes, metadata_columns, encoding, decimal)
    overrides: dict[str, Any] = {
        "baseline": baseline,
        "effect": effect,
        "utility": utility,
        "refusal": refusal,
        "margin": margin,
    }
    configured_results = replace(
        source_results,
        **{name: value for name, value in overrides.items() if value is not None},
        harms=[*source_results.harms, *harms],
        may_have_undeclared_harms=source_results.effect is None,
        decimal=decimal,
        clusters=clusters or source_results.clusters,
        conditions=[*source_results.conditions, *conditions],
        changes={**source_results.changes, **changes},
        planned={"attack": planned} if planned else source_results.planned,
        is_independent=source_results.is_independent or randomised,
    )
    result = build_comparison_result(analyse_results(_exclude_columns(configured_results, _list_names(not_harm))))
    if out:
        result.save(out)
    return result


def run(
    experiment: str | Path,
    *,
    part: str = "held_out",
    out: str | Path | None = None,
    retry_errors: bool = False,
    progress: bool = True,
    encoding: str | None = None,
) -> ComparisonResult:
    """Run every arm of an experiment on its test suite, compare the arms, and save the report next to the run log.

    If the output directory has a log of the same design, the run resumes from it. An experiment file names code to
    execute, so run only files that you trust.

    Args:
        experiment: The path of the experiment's TOML file.
        part: The split of the suite to run. "held_out" must be sealed with `modelassay.seal`, and the seal records
            each evaluation. "development" is for tuning, and never gives a recommendation.
        out: The output directory for the run log and the report. It overrides the experiment's `out`.
        retry_errors: Whether to repeat the calls for which the run log holds an error.
        progress: Whether to show progress on standard error.
        encoding: The text encoding of the suite. It overrides the experiment's `encoding`.

    Returns:
        The comparison of the arms, as from `modelassay.compare`.

    Raises:
        InputError: The experiment, its design or its suite is invalid, or the held-out split is not sealed.
        IncompleteError: An arm failed on all of its first calls, or the run log could not be written.
    """
    # Deferred, because `compare` does not need the HTTP clients, which are slow to import.
    from modelassay.experiments.config import load_experiment_config
    from modelassay.experiments.running.execution import run_experiment

    split = parse_split_name(part)
    config = load_experiment_config(experiment, output_directory=out)
    if encoding is not None:
        config = config.model_copy(update={"encoding": encoding})
    base_directory = expand_user_path(experiment).parent
    log_path = run_experiment(
        config, base_directory, part=split, retry_errors=retry_errors, progress=get_progress_reporter(progress)
    )
    return compare(log_path, out=config.out)


def _exclude_columns(results: Results, names: Sequence[str]) -> Results:
    """Exclude columns from the decision. A harm that the source declares is still reported, as informational."""
    columns = [str(results.table.get_column(name).name) for name in names]
    if not columns:
        return results
    return replace(
        results,
        harms=[name for name in results.harms if name not in columns],
        informational=[*results.informational, *(name for name in results.harms if name in columns)],
        exempt_columns=columns,
        metadata={**results.metadata, "Declared as no harm": ", ".join(columns)},
    )


def _list_names(names: str | Sequence[str] | None) -> list[str]:
    """Return one name or several as a list without duplicates."""
    return [names] if isinstance(names, str) else list(dict.fromkeys(names or ()))
