"""The interface between a check and the audit pipeline."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar

from modelassay.core.frozen import Diagnostic, FrozenModel, freeze_containers
from modelassay.reporting.sections import ReportSection
from modelassay.stats.interval import IntervalEstimate

if TYPE_CHECKING:  # the gate loads every check, and must not wait for the training code
    import pandas as pd

    from modelassay.checks.arm_metrics import ArmMetric
    from modelassay.checks.context import AuditContext


@dataclass(frozen=True, kw_only=True)
class Metric:
    """A number that the gate, the history and the defence comparison read.

    Attributes:
        name: Its dotted path within the check's result, such as `"auc"`.
        estimate: Its value and confidence interval, or the reason why it has none.
        higher_is_worse: Whether the gate limits it with `--max` rather than `--min`.
        retraining_deviation: Its standard deviation between two trainings that differ only in their seed.
        is_compared: Whether it is compared with a baseline report and between defence arms. If not, only thresholds
            apply to it.
    """

    name: str
    estimate: IntervalEstimate
    higher_is_worse: bool = True
    retraining_deviation: float = 0.0
    is_compared: bool = True


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """A pass or fail that the gate applies without a threshold, such as a model among the distributed files.

    Attributes:
        name: Its dotted path within the check's result; empty for the result as a whole.
        passed: Whether the model may be released.
        detail: The evidence, in a sentence or two.
    """

    name: str = ""
    passed: bool
    detail: str


@dataclass(frozen=True)
class CheckOutput[ResultT]:
    """Everything that one run of a check produces. It is immutable.

    Attributes:
        result: What goes into report.json. It must hold no training record.
        diagnostics: The check's tests of its own method, which the report lists under `self_checks`.
        record_scores: Per-record tables by name. They never enter a report.
        private_files: Contents by file name, saved beside the report and readable by their owner only.
    """

    result: ResultT
    diagnostics: Sequence[Diagnostic] = field(default=(), kw_only=True)
    record_scores: Mapping[str, pd.DataFrame] = field(default_factory=dict, kw_only=True)
    private_files: Mapping[str, bytes] = field(default_factory=dict, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "result", freeze_containers(self.result))
        object.__setattr__(self, "diagnostics", tuple(self.diagnostics))
        object.__setattr__(self, "record_scores", MappingProxyType(dict(self.record_scores)))
        object.__setattr__(self, "private_files", MappingProxyType(dict(self.private_files)))


@dataclass(frozen=True, kw_only=True)
class SectionContext:
    """What a report records about the audit, beyond the check's result.

    Attributes:
        config: The check's settings, as JSON values.
        member_count: The number of members that were given.
        non_member_count: The number of non-members that were given.
        may_underestimate_risk: Whether a diagnostic failed in a way that can hide a leak.
    """

    config: Mapping[str, Any]
    member_count: int
    non_member_count: int
    may_underestimate_risk: bool


class Check[ConfigT: FrozenModel, ResultT](ABC):
    """One attack or test. Register a subclass in the entry point group `modelassay.checks`, under its `name`.

    Attributes:
        name: The stable identifier in plans, `--only`, report.json and the gate.
        title: The heading of its report section.
        config_type: Validates the plan's section. Reports record it, so hold a secret in a `pydantic.SecretStr`.
        result_type: Validates the result when a report is read back.
        order: Checks run and are reported in ascending order.
        private_file_names: Every name that `CheckOutput.private_files` can have. A new report removes stale ones.
        runs_on_arms: Whether it also runs on each defence arm.
        requires_holdout: Whether it needs a model that has not seen `splits.non_members`.
        reads_audited_records: Whether its result depends on which members and non-members are audited.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    config_type: type[ConfigT]
    result_type: type[ResultT]
    order: ClassVar[int] = 100
    private_file_names: ClassVar[tuple[str, ...]] = ()
    runs_on_arms: ClassVar[bool] = True
    requires_holdout: ClassVar[bool] = True
    reads_audited_records: ClassVar[bool] = True

    def get_skip_reason(self, context: AuditContext, config: ConfigT) -> str | None:
        """Return why the check cannot run on this target, or None. By default it needs a classifier or regressor."""
        if context.target.is_predictor:
            return None
        return f"The {self.name} check requires a classifier or a regressor, and this is a language model."

    def validate_inputs(self, context: AuditContext, config: ConfigT) -> None:  # noqa: B027 - optional
        """Raise InputError if `config` does not suit the inputs. This is called before any check runs."""

    def get_cache_key(self, context: AuditContext, config: ConfigT) -> str | None:
        """Return None, the default, if the output may not be cached; otherwise any further input that it depends on.

        The model, the records, the seed, `config`, the sensitive columns, the hardening, and the version and Python
        files of this class's package are always part of the key, so "" is enough for most checks.
        """
        return None

    def count_fits(self, context: AuditContext, config: ConfigT) -> float:
        """Return how many times the check will retrain the model, for the estimate that precedes a long audit."""
        return 0

    @abstractmethod
    def run_check(self, context: AuditContext, config: ConfigT) -> CheckOutput[ResultT]:
        """Attack `context.target`. The same `context.seed` must give the same output."""

    @abstractmethod
    def get_metrics(self, result: ResultT) -> list[Metric]:
        """Return the metrics of `result`, including those that could not be measured."""

    @abstractmethod
    def build_section(self, result: ResultT, context: SectionContext) -> ReportSection:
        """Return what the report shows of `result`."""

    def get_verdicts(self, result: ResultT, baseline: ResultT | None) -> list[Verdict]:
        """Return what passes or fails the gate by itself. `baseline` is the result in the baseline report, if any."""
        return []

    def compare_outputs(self, output: CheckOutput[ResultT], baseline: CheckOutput[ResultT]) -> list[ArmMetric]:
        """Return a defence arm's metrics, with their differences from the baseline's as independent samples."""
        from modelassay.checks.arm_metrics import compare_metrics

        return compare_metrics(self.name, self.get_metrics(output.result), self.get_metrics(baseline.result))
