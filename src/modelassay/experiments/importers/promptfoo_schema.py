"""The fields of promptfoo's JSON output that the importer reads."""

import re
from typing import Any, Literal

from pydantic import AliasChoices, ConfigDict, Field
from pydantic.alias_generators import to_camel

from modelassay.experiments.importers.parsing import LogModel


class _CamelCaseModel(LogModel):
    model_config = ConfigDict(alias_generator=to_camel)


class Provider(_CamelCaseModel):
    """A model, script or endpoint."""

    id: str
    label: str | None = None

    @property
    def name(self) -> str:
        """The label, or else the ID without a URL's query and credentials."""
        return self.label or re.sub(r"(?<=://)[^/]*@|\?.*", "", self.id)


class Totals(LogModel):
    """The summary's `stats` or a prompt's `metrics`."""

    passes: int | None = Field(default=None, validation_alias=AliasChoices("successes", "testPassCount"))
    failures: int | None = Field(default=None, validation_alias=AliasChoices("failures", "testFailCount"))
    errors: int | None = Field(default=None, validation_alias=AliasChoices("errors", "testErrorCount"))


class Prompt(_CamelCaseModel):
    """A prompt template for one provider."""

    raw: str
    label: str
    provider: str
    metrics: Totals = Field(default_factory=Totals)


class Response(_CamelCaseModel):
    """A provider's response to one test."""

    output: Any = None
    cached: bool | None = None
    finish_reason: str | None = None
    is_refusal: bool | None = None
    guardrails: dict[str, Any] | None = None

    @property
    def is_refused(self) -> bool:
        """Whether the model refused, or a guardrail or content filter blocked it."""
        return bool(self.is_refusal or (self.guardrails or {}).get("flagged")) or self.finish_reason == "content_filter"


class TestDefinition(_CamelCaseModel):
    """A test's variables and assertions."""

    vars: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    assertions: list[dict[str, Any]] | None = Field(default=None, alias="assert")


class Grading(_CamelCaseModel):
    """The result of an assertion, or of a group of them."""

    passed: bool | None = Field(default=None, alias="pass")
    reason: str | None = None
    metadata: dict[str, Any] | None = None
    component_results: list[Grading] | None = None

    @property
    def is_valid_failure(self) -> bool:
        """Whether this is a single assertion that was evaluated and failed."""
        return self.passed is False and not self.component_results and not self.has_flag("graderError")

    def has_flag(self, name: str) -> bool:
        """Return whether the metadata key `name` is true."""
        return bool((self.metadata or {}).get(name))

    def list_components(self) -> list[Grading]:
        """Return this grading and all of its descendants."""
        return [self, *(nested for child in self.component_results or () for nested in child.list_components())]


class Result(_CamelCaseModel):
    """One test on one provider and prompt."""

    provider: Provider
    prompt_idx: int
    test_idx: int
    test_case: TestDefinition
    success: bool
    repeat_group_id: str | None = None
    failure_reason: int | None = None
    response: Response | None = None
    grading_result: Grading | None = None
    metadata: dict[str, Any] | None = None
    latency_ms: float | None = None
    cost: float | None = None

    @property
    def has_no_assertions(self) -> bool:
        """Whether the test passed only because it has no assertions."""
        return self.grading_result is not None and self.grading_result.reason == "No assertions"

    @property
    def has_ungraded_turn(self) -> bool:
        """Whether the grader failed on any turn of a multi-turn attack."""
        turns = (self.metadata or {}).get("redteamHistory")
        return isinstance(turns, list) and any(isinstance(turn, dict) and turn.get("graderError") for turn in turns)


class Summary(_CamelCaseModel):
    """The prompts, results and totals of an evaluation."""

    version: Literal[3]
    timestamp: str
    prompts: list[Prompt]
    results: list[Result]
    stats: Totals = Field(default_factory=Totals)


class RuntimeOptions(_CamelCaseModel):
    """The command-line options of an evaluation."""

    repeat: int | None = None


class Output(_CamelCaseModel):
    """The root of the JSON document."""

    results: Summary
    metadata: dict[str, Any] | None = None
    runtime_options: RuntimeOptions | None = None
