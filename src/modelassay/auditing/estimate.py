"""Estimating how long an audit's fits will take, before they start."""

from math import ceil
from time import perf_counter

import numpy as np

from modelassay.auditing.check_runner import CheckRunner, Serving
from modelassay.core.arrays import create_rng
from modelassay.data.records import Records
from modelassay.models.capabilities import TokenScorer
from modelassay.training.base import BatchTrainer, Trainer

_MIN_SECONDS = 30
_PROBE_FRACTIONS = (0.03, 0.12)
_MIN_PROBE_SIZE = 16


def describe_training_cost(runner: CheckRunner, serving: Serving) -> str | None:
    """Return a sentence with the number of fits and their estimated time; None if they will take under 30 seconds.

    The time is extrapolated from two fits on small samples, and no result depends on it.
    """
    target, members, executor = runner.inputs.target, runner.inputs.members, runner.executor
    if not (trainer := target.trainer) or not (fit_count := runner.count_fits(serving)):
        return None
    declared_seconds = fit_count * trainer.resources.estimate_fit_seconds(len(members), members.features.shape[1])
    if declared_seconds < _MIN_SECONDS and target.is_predictor and not target.is_costly_to_train:
        return None
    with executor.progress("Timing a fit on a sample of the members", 1):
        fit_seconds = _measure_fit_seconds(trainer, members)
    message = f"This audit needs the equivalent of {ceil(fit_count):,} fit{'s' if fit_count > 1 else ''} of the model"
    if np.isnan(fit_seconds):
        return f"{message}."
    group_size = trainer.group_size if isinstance(trainer, BatchTrainer) else 1
    concurrency = min(executor.jobs, executor.max_concurrent_fits or executor.jobs, ceil(fit_count / group_size))
    if (seconds := fit_count * fit_seconds / concurrency) < _MIN_SECONDS:
        return None
    return (
        f"{message}, which will take about {format_duration(seconds)}, or less where fits are cached. For fewer, "
        "use --references, --reference-model, --budget or --only."
    )


def format_duration(seconds: float) -> str:
    """Return a rounded duration, such as "40 seconds", "12 minutes" or "3.5 hours"."""
    if seconds < 100:
        return f"{round(seconds, -1):.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 6000 else f"{seconds / 3600:.1f} hours"


def _measure_fit_seconds(trainer: Trainer, members: Records) -> float:
    """Return the time to fit a model on all `members` and query it; NaN if it cannot be trained on so few."""
    order = create_rng(0, "timing").permutation(len(members))
    sizes = [
        max(int(fraction * len(members)), _MIN_PROBE_SIZE * 2**index) for index, fraction in enumerate(_PROBE_FRACTIONS)
    ]
    try:
        small, large = (_time_fit(trainer, members.select_rows(order[:size])) for size in sizes)
    except Exception:  # the user's trainer may raise anything
        return np.nan
    # The first fit also pays for imports, so the slope is at least half of what a proportional cost gives.
    slope = max((large - small) / (sizes[1] - sizes[0]), large / sizes[1] / 2)
    return large + slope * max(len(members) - sizes[1], 0)


def _time_fit(trainer: Trainer, records: Records) -> float:
    """A reference model is also queried on about twice as many records as it is trained on."""
    start_time = perf_counter()
    model = trainer.fit(records, 0)
    for _ in range(2):
        model.compute_text_statistics(records) if isinstance(model, TokenScorer) else model.predict_scores(records)
    return perf_counter() - start_time
