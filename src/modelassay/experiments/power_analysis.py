"""Power analysis: the sample size that an experiment needs, and what a given sample size can detect."""

from dataclasses import replace
from math import ceil
from typing import Literal, Self

from pydantic import Field, model_validator

from modelassay.core.config_loading import validate_config
from modelassay.core.fields import Fraction, SmallFraction
from modelassay.core.frozen import FrozenModel, JsonReport
from modelassay.stats.power import PowerDesign, compute_cases_below_limit, compute_max_correlation, compute_upper_limit

DEFAULT_MARGIN = 0.03
"""The default non-inferiority margin: 3 percentage points."""

_DEFAULT_POWER = 0.8
_DEFAULT_ALPHA = 0.05
_TYPICAL_CORRELATIONS = (0.3, 0.5, 0.7)
_OPTIONS_BY_MODE = {
    "rates": {"correlation"},
    "below": {"failures"},
    "non_inferior": {"margin", "correlation"},
    "cases": {"rate", "failures", "correlation"},
}


class SampleSizeQuery(FrozenModel):
    """The arguments of `modelassay size`. Exactly one of `rates`, `below`, `non_inferior` and `cases` is set."""

    rates: tuple[Fraction, Fraction] | None = None
    """The two rates to distinguish."""
    below: SmallFraction | None = Field(default=None, ge=1e-9)
    """The upper limit to establish for a rate."""
    failures: int | None = Field(default=None, ge=0, le=10**6)
    """With `below` or `cases`: the number of failures; null means 0."""
    non_inferior: Fraction | None = None
    """The baseline rate for a non-inferiority test."""
    margin: SmallFraction | None = Field(default=None, ge=1e-6)
    """With `non_inferior`: the non-inferiority margin; null means 0.03."""
    cases: int | None = Field(default=None, ge=2, le=10**12)
    """The number of cases per arm to evaluate."""
    rate: Fraction | None = None
    """With `cases`: the baseline rate."""
    correlation: Fraction | None = None
    """The correlation between the arms' outcomes in a paired design; null for an unpaired design."""
    defences: int = Field(default=1, ge=1, le=1000)
    """The number of arms that are compared with the baseline."""
    power: Fraction = Field(default=_DEFAULT_POWER, ge=0.5, lt=1)
    """The statistical power."""
    alpha: SmallFraction = Field(default=_DEFAULT_ALPHA, ge=1e-9)
    """The significance level."""

    @model_validator(mode="after")
    def _validate_mode(self) -> Self:
        modes = [name for name in _OPTIONS_BY_MODE if getattr(self, name) is not None]
        if len(modes) != 1:
            raise ValueError("give exactly one of --rates A B, --below LIMIT, --non-inferior RATE and --cases N")
        (mode,) = modes
        for option in sorted(set().union(*_OPTIONS_BY_MODE.values()) - _OPTIONS_BY_MODE[mode]):
            if getattr(self, option) is not None:
                raise ValueError(f"--{option} cannot be combined with --{mode.replace('_', '-')}")
        if self.defences > 1 and mode in ("below", "non_inferior"):
            raise ValueError(f"--defences {self.defences} applies only to --rates and --cases")
        return self

    @model_validator(mode="after")
    def _validate_values(self) -> Self:
        if self.cases and (self.failures or 0) >= self.cases:
            raise ValueError(f"--failures {self.failures} must be less than --cases {self.cases}")
        if self.rates and abs(self.rates[0] - self.rates[1]) < 1e-9:
            raise ValueError("equal --rates cannot be distinguished; to show that they are close, use --non-inferior")
        if self.rates and (self.correlation or 0) > (max_correlation := compute_max_correlation(*self.rates)):
            raise ValueError(
                f"--correlation {self.correlation:g} is too high: these rates allow at most "
                f"{int(max_correlation * 100) / 100}"
            )
        return self


class SampleSizeResult(JsonReport):
    """The result of `modelassay size`."""

    schema_version: Literal[1] = 1
    """The version of this schema."""
    kind: Literal["size"] = "size"
    """The type of document."""
    question: SampleSizeQuery
    """The arguments."""
    cases_per_arm: int
    """The required number of cases per arm; with `cases`, that number."""
    if_paired: dict[str, int] = {}
    """Without `correlation`: the cases per arm that a paired design needs, by typical correlation."""
    detectable_rate: float | None = None
    """With `cases` and `rate`: the highest rate that is detected as lower than `rate` at the requested power."""
    smallest_margin: float | None = None
    """With `cases` and `rate`: the smallest margin at which an unchanged rate is shown to be non-inferior."""
    provable_limit: float | None = None
    """With `cases`: the exact one-sided upper confidence limit of the failure rate."""
    answer: str
    """The result as text."""

    def __str__(self) -> str:
        return self.answer


def size(
    *,
    rates: tuple[float, float] | None = None,
    below: float | None = None,
    non_inferior: float | None = None,
    cases: int | None = None,
    rate: float | None = None,
    failures: int | None = None,
    margin: float | None = None,
    correlation: float | None = None,
    defences: int = 1,
    power: float = _DEFAULT_POWER,
    alpha: float = _DEFAULT_ALPHA,
) -> SampleSizeResult:
    """Compute the number of cases per arm that an experiment needs, or what a given number can detect.

    Give exactly one of `rates`, `below`, `non_inferior` and `cases`. All rates are fractions from 0 to 1. The formulas
    are the pooled normal approximation, Connor's for paired cases, and the exact binomial for an upper limit.

    Args:
        rates: Two rates, such as `(0.15, 0.10)`. Computes the cases needed to distinguish them.
        below: An upper limit, such as 0.01. Computes the cases needed to show that a rate is below it.
        non_inferior: A baseline rate. Computes the cases needed to show that an arm with the same rate is worse by
            less than `margin`.
        cases: A number of cases per arm. Computes the upper limit that they establish and, with `rate`, the reduction
            that they detect.
        rate: With `cases`, the baseline rate.
        failures: With `below` or `cases`, the number of failures. The default is 0.
        margin: With `non_inferior`, the non-inferiority margin. The default is 0.03.
        correlation: The correlation between the arms' outcomes, if they run the same cases. By default the design is
            unpaired. It does not apply to `below`.
        defences: With `rates` or `cases`, the number of arms that are compared with the baseline. `alpha` is divided
            by it (Bonferroni's adjustment).
        power: The probability of detecting a true difference.
        alpha: The significance level: two-sided for a difference, and one-sided for an upper limit.

    Returns:
        The sample size in `cases_per_arm`, and the result as text in `answer`.

    Raises:
        InputError: An argument is out of range, or does not apply to the others.
    """
    arguments = {
        "rates": rates,
        "below": below,
        "non_inferior": non_inferior,
        "cases": cases,
        "rate": rate,
        "failures": failures,
        "margin": margin,
        "correlation": correlation,
        "defences": defences,
        "power": power,
        "alpha": alpha,
    }
    query = validate_config(SampleSizeQuery, {name: value for name, value in arguments.items() if value is not None})
    return _compute_sample_size(query)


def _compute_sample_size(query: SampleSizeQuery) -> SampleSizeResult:
    design = PowerDesign(query.alpha / query.defences, query.power, query.correlation)
    if query.below is not None:
        return _compute_upper_limit_size(query, query.below)
    if query.rates is not None:
        goal = f"distinguish {_format_percent(query.rates[0])} from {_format_percent(query.rates[1])}"
        return _compute_two_sample_size(query, design, rates=query.rates, margin=0, goal=goal)
    if (rate := query.non_inferior) is not None:
        margin = query.margin or DEFAULT_MARGIN
        goal = f"show that an unchanged {_format_percent(rate)} is non-inferior at a margin of {100 * margin:g} points"
        return _compute_two_sample_size(query, design, rates=(rate, rate), margin=margin, goal=goal)
    return _compute_sensitivity(query, design, query.cases or 0)


def _compute_upper_limit_size(query: SampleSizeQuery, limit: float) -> SampleSizeResult:
    failure_count = query.failures or 0
    case_count = compute_cases_below_limit(limit, failure_count, query.alpha)
    text = (
        f"{case_count:,} cases with at most {failure_count:,} {'failure' if failure_count == 1 else 'failures'} show a "
        f"rate below {_format_percent(limit)} (exact, one-sided {_format_percent(1 - query.alpha)})."
    )
    return SampleSizeResult(question=query, cases_per_arm=case_count, answer=text)


def _compute_two_sample_size(
    query: SampleSizeQuery, design: PowerDesign, *, rates: tuple[float, float], margin: float, goal: str
) -> SampleSizeResult:
    case_count = ceil(design.compute_case_count(*rates, margin))
    text = f"{case_count:,} cases per arm {goal} ({_describe_design(design)})."
    paired_counts = {
        str(correlation): ceil(replace(design, correlation=correlation).compute_case_count(*rates, margin))
        for correlation in _TYPICAL_CORRELATIONS
        if design.correlation is None and correlation <= compute_max_correlation(*rates)
    }
    if paired_counts:
        options = ", ".join(f"{count:,} at correlation {correlation}" for correlation, count in paired_counts.items())
        text += f"\nIf the arms run the same cases: {options}."
    return SampleSizeResult(question=query, cases_per_arm=case_count, if_paired=paired_counts, answer=text)


def _compute_sensitivity(query: SampleSizeQuery, design: PowerDesign, case_count: int) -> SampleSizeResult:
    """Compute what `case_count` cases per arm can establish."""
    failure_count = query.failures or 0
    upper_limit = compute_upper_limit(failure_count, case_count, query.alpha)
    lines = [f"{failure_count:,} failures in {case_count:,} cases show a rate below {upper_limit:.2%}."]
    detectable_rate = min_margin = None
    if query.rate is None:
        lines.append("Give the baseline rate with --rate to compute the minimum detectable reduction.")
    else:
        detectable_rate = design.compute_min_detectable_rate(query.rate, case_count)
        min_margin = replace(design, alpha=query.alpha).compute_min_margin(query.rate, case_count)
        reduction = "no reduction" if detectable_rate is None else f"a reduction to {detectable_rate:.1%} or less"
        lines.append(
            f"From {_format_percent(query.rate)}, {case_count:,} cases per arm detect {reduction} "
            f"({_describe_design(design)})."
        )
        if min_margin is not None:
            lines.append(
                f"They show that an unchanged rate is non-inferior at a margin of {100 * min_margin:.1f} points."
            )
    return SampleSizeResult(
        question=query,
        cases_per_arm=case_count,
        detectable_rate=detectable_rate,
        smallest_margin=min_margin,
        provable_limit=upper_limit,
        answer="\n".join(lines),
    )


def _describe_design(design: PowerDesign) -> str:
    pairing = "unpaired" if design.correlation is None else f"paired at correlation {design.correlation:g}"
    return f"{pairing}, {_format_percent(design.power)} power, two-sided {_format_percent(design.alpha)}"


def _format_percent(fraction: float) -> str:
    return f"{100 * fraction:.4g}%"
