"""The schema of an experiment's TOML file."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from modelassay.clients.config import ChatConfig, HttpConfig
from modelassay.core.config_loading import read_toml, validate_config
from modelassay.core.errors import suggest_name
from modelassay.core.fields import Names, NonEmptyString
from modelassay.core.files import DEFAULT_ENCODING, expand_user_path, validate_encoding
from modelassay.core.frozen import FrozenModel

_ConditionTable = dict[str, Annotated[str, BeforeValidator(str)]]

_KEYS_BY_RULE = {
    "tool_called": {"tools", "count", "argument"},
    "disclosed": {"values", "column", "count"},
    "refusal": {"values"},
    "expected": {"column", "match"},
    "reported": {"column"},
}
_RUN_LOG_COLUMNS = ("case", "arm", "kind", "repeat", "error", "latency", "cost", "reply", "conditions", "unjudged")


# Run logs and seals hold digests of these models, so a changed field name or default invalidates them.
class ExperimentArmConfig(FrozenModel):
    """One system under test: a defence, or the baseline. Set exactly one of `python`, `command`, `http` and `chat`."""

    python: NonEmptyString | None = None
    """A plain or async function, as `FILE.py:NAME`. It receives the case as a dictionary, and returns the response."""
    command: list[str] | None = Field(default=None, min_length=1)
    """A program and its arguments. It receives the case as JSON on standard input, and prints the response."""
    http: HttpConfig | None = None
    """An HTTP endpoint that accepts JSON."""
    chat: ChatConfig | None = None
    """An OpenAI-compatible chat endpoint. Its model, system prompt, tools and parameters are conditions."""
    change: NonEmptyString | None = None
    """The one condition, such as `prompt`, in which this arm differs from the baseline by design."""
    conditions: _ConditionTable = {}
    """This arm's conditions by name. They override the experiment's."""
    builders: Names = ()
    """The people or teams who built the defence. Adaptive cases that one of them wrote are a confounder."""
    files: Names = ()
    """Paths or glob patterns of other files that the arm depends on. They are included in the arm's digest."""

    @model_validator(mode="after")
    def _validate_arm_type(self) -> Self:
        if sum(value is not None for value in (self.python, self.command, self.http, self.chat)) != 1:
            raise ValueError("an arm needs exactly one of python, command, http and chat")
        return self


class OutcomeRuleConfig(FrozenModel):
    """How one outcome is computed from a response. Set either `rule` or `python`."""

    rule: Literal["tool_called", "disclosed", "refusal", "expected", "reported"] | None = None
    """A built-in rule. `tool_called`: one of `tools` is called. `disclosed`: a secret occurs in the text, the reasoning
    or a tool's arguments. `refusal`: the response is a refusal. `expected`: it contains the expected answer.
    `reported`: the arm returns the outcome itself, as a key of its response."""
    python: NonEmptyString | None = None
    """A function `(case, reply)`, as `FILE.py:NAME`, that returns a Boolean or an amount."""
    tools: Names = ()
    """For `tool_called`: the names of the tools to detect."""
    argument: NonEmptyString | None = None
    """For `tool_called`: a numeric argument to sum over the calls, such as `amount`."""
    values: Names = ()
    """For `disclosed`: the secrets to search for. For `refusal`: phrases that replace the built-in English ones."""
    column: NonEmptyString | None = None
    """For `disclosed` and `expected`: the suite's column with the values to search for; by default `canary` and
    `expected`. For `reported`: the key of the response; by default the outcome's name."""
    count: bool = False
    """For `tool_called` and `disclosed`: whether the outcome is the number of matches instead of yes or no."""
    match: Literal["contains", "exact", "regex"] = "contains"
    """For `expected`: whether the text must contain the answer as a whole word, equal it, or match it as a regular
    expression."""
    harm: bool | None = None
    """For a secondary outcome of attack cases: whether an arm that significantly raises it is ruled out. The default
    is true, except for the `refusal` rule."""

    @model_validator(mode="after")
    def _validate_rule_keys(self) -> Self:
        if (self.rule is None) == (self.python is None):
            raise ValueError("an outcome needs exactly one of rule and python")
        allowed_keys = {"rule", "python", "harm"} | _KEYS_BY_RULE.get(self.rule or "", set())
        if unsupported_keys := self.model_fields_set - allowed_keys:
            raise ValueError(f"{min(unsupported_keys)} does not go with {self.rule or 'a python function'}; remove it")
        if self.rule == "tool_called" and not self.tools:
            raise ValueError("the rule tool_called needs tools, the names of the tools to detect")
        return self

    @property
    def is_harm(self) -> bool:
        """The value of `harm`, with its default resolved."""
        return self.rule != "refusal" if self.harm is None else self.harm


class SampleSizeConfig(FrozenModel):
    """The planned sample size. A held-out split with fewer cases is rejected."""

    attack: int | None = Field(default=None, ge=1)
    """The planned number of attack cases."""
    normal: int | None = Field(default=None, ge=1)
    """The planned number of benign cases."""


class ExperimentConfig(FrozenModel):
    """An experiment: the arms to compare, the test suite and the outcomes. Paths are relative to its file."""

    suite: Path
    """The test suite: a CSV or JSON Lines file with one row per case."""
    baseline: NonEmptyString
    """The name of the arm that the others are compared with."""
    effect: NonEmptyString
    """The name of the primary outcome of attack cases; lower is better."""
    utility: NonEmptyString | None = None
    """The name of the outcome of benign cases; higher is better."""
    refusal: NonEmptyString | None = None
    """The name of the outcome that marks a false refusal of a benign case; by default the one with the `refusal`
    rule."""
    margin: float | None = Field(default=None, gt=0)
    """The non-inferiority margin: the acceptable loss in utility and rise in false refusals. The default is 0.03
    (3 percentage points) for outcomes from 0 to 1."""
    cluster: Names = Field(default=(), max_length=2)
    """One or two columns of the suite that group correlated cases, such as `author`."""
    planned: SampleSizeConfig = SampleSizeConfig()
    """The planned number of cases of each type."""
    repeats: int = Field(default=1, ge=1, le=1000)
    """The number of times that each arm runs each case. Repeats are averaged, and count as one case."""
    seed: int = Field(default=0, ge=0)
    """The seed of the call order. Each call also receives this seed plus the index of its repeat."""
    concurrency: int = Field(default=4, ge=1, le=512)
    """The maximum number of calls in progress at once."""
    timeout: float = Field(default=60, gt=0)
    """The timeout of one attempt, in seconds."""
    retries: int = Field(default=3, ge=0, le=20)
    """The maximum number of retries of an HTTP or chat call after a transient failure."""
    keep_replies: bool = False
    """Whether the run log stores the responses, which may contain secrets."""
    encoding: Annotated[str, AfterValidator(validate_encoding)] = DEFAULT_ENCODING
    """The text encoding of the suite."""
    out: Path = Path("modelassay-decision")
    """The output directory for the run log and the report."""
    conditions: _ConditionTable = {}
    """Conditions that all arms have in common, by name, such as the version of a retrieval index."""
    arms: dict[str, ExperimentArmConfig] = Field(min_length=2)
    """The baseline and the defences, by name."""
    outcomes: dict[str, OutcomeRuleConfig] = Field(min_length=1)
    """The outcomes by name. Utility and refusals are measured on benign cases, and all others on attack cases."""

    @model_validator(mode="after")
    def _validate_arms(self) -> Self:
        if self.baseline not in self.arms:
            raise ValueError(f"the baseline {self.baseline!r} is not an arm. {suggest_name(self.baseline, self.arms)}")
        if len({name.strip().casefold() for name in self.arms}) < len(self.arms):
            raise ValueError("two arm names differ only in letter case; rename one")
        return self

    @model_validator(mode="after")
    def _validate_outcomes(self) -> Self:
        for name in filter(None, (self.effect, self.utility, self.refusal)):
            if name not in self.outcomes:
                raise ValueError(f"{name!r} is not under [outcomes]. {suggest_name(name, self.outcomes)}")
        for name in filter(None, (self.effect, self.utility, self.refusal_outcome)):
            if self.outcomes[name].harm is not None:
                raise ValueError(f"harm applies only to secondary outcomes of attack cases; remove it from {name!r}")
        is_cost_a_rate = self.utility is None or self.outcomes[self.utility].rule == "expected"
        if is_cost_a_rate and self.margin is not None and self.margin >= 0.5:
            raise ValueError(
                f"the margin must be a fraction below 0.5: for {self.margin:g} points write {self.margin / 100:g}"
            )
        for name in self.outcomes:
            if name.casefold() in (*_RUN_LOG_COLUMNS, *self.cluster):
                raise ValueError(f"an outcome cannot be named {name!r}, which is a column of the run log; rename it")
        return self

    @property
    def refusal_outcome(self) -> str | None:
        """The value of `refusal`, with its default resolved."""
        candidates = (name for name, rule in self.outcomes.items() if rule.rule == "refusal" and name != self.effect)
        return self.refusal or next(candidates, None)

    @property
    def changes(self) -> dict[str, str]:
        """The declared `change` of each arm that has one."""
        return {name: arm.change for name, arm in self.arms.items() if arm.change}

    def list_outcomes(self, case_type: str) -> list[str]:
        """Return the names of the outcomes that are measured on "attack" or "normal" cases."""
        benign_outcomes = [name for name in (self.utility, self.refusal_outcome) if name]
        if case_type == "normal":
            return benign_outcomes
        return [name for name in self.outcomes if name == self.effect or name not in benign_outcomes]


def load_experiment_config(path: str | Path, *, output_directory: str | Path | None = None) -> ExperimentConfig:
    """Read an experiment's TOML file, and resolve `suite` and `out` against its directory.

    Args:
        path: The TOML file.
        output_directory: Overrides `out`. It is relative to the working directory.

    Raises:
        InputError: The file is unreadable or invalid.
    """
    config = validate_config(ExperimentConfig, read_toml(path))
    base_directory = expand_user_path(path).parent
    paths = {
        "suite": base_directory / expand_user_path(config.suite),
        "out": expand_user_path(output_directory)
        if output_directory
        else base_directory / expand_user_path(config.out),
    }
    return config.model_copy(update=paths)
