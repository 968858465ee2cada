"""Calling the arms in a seeded, interleaved order, and logging each result."""

import random
from collections import Counter
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from math import isfinite
from time import perf_counter
from typing import Any

from anyio.lowlevel import checkpoint

from modelassay.clients.async_bridge import process_items
from modelassay.clients.errors import CallError
from modelassay.clients.replies import Reply, require_content
from modelassay.core.errors import IncompleteError
from modelassay.core.progress import Advance
from modelassay.core.secrets import Secrets
from modelassay.experiments.config import ExperimentConfig
from modelassay.experiments.running.arms import ArmClient
from modelassay.experiments.running.local_arms import call_user_function
from modelassay.experiments.running.log import LogRow, ResultKey, RunLogWriter
from modelassay.experiments.running.rules import apply_rule, parse_outcome_value
from modelassay.experiments.suites import Case

_MAX_INITIAL_FAILURES = 10
_MAX_ERROR_LENGTH = 300


@dataclass(frozen=True)
class ArmCall:
    """One repeat of one case on one arm."""

    case: Case
    arm: str
    repeat: int

    @property
    def key(self) -> ResultKey:
        """The key of the call's result in the run log."""
        return ResultKey(self.case.id, self.arm, self.repeat)


def build_call_schedule(experiment: ExperimentConfig, cases: list[Case]) -> list[ArmCall]:
    """Shuffle the cases, and the arms within each case, so that drift over time affects all arms equally."""
    rng = random.Random(experiment.seed)
    sorted_cases = sorted(cases, key=lambda case: case.id)
    arms = sorted(experiment.arms)
    return [
        ArmCall(case, arm, repeat)
        for repeat in range(experiment.repeats)
        for case in rng.sample(sorted_cases, len(sorted_cases))
        for arm in rng.sample(arms, len(arms))
    ]


@dataclass(kw_only=True)
class Runner:
    """Makes an experiment's calls, and judges the replies."""

    experiment: ExperimentConfig
    clients: Mapping[str, ArmClient]
    """By arm name."""
    judges: Mapping[str, Callable[..., Any]]
    """The user's outcome functions, by outcome name."""
    secrets: Secrets
    working_arms: set[str] = field(default_factory=set)
    """The arms that have at least one result without an error."""
    _failure_counts: Counter[str] = field(default_factory=Counter)

    def run_calls(self, calls: list[ArmCall], log: RunLogWriter, advance: Advance) -> None:
        """Make `calls` concurrently, append each result to `log`, and close the clients.

        Raises:
            IncompleteError: An arm failed on all of its first calls.
        """

        async def run_call(call: ArmCall) -> None:
            row = await self._fetch_result(call)
            # Delivers a cancellation even if the arm never awaits, and keeps a cancelled call out of the log.
            await checkpoint()
            log.append_row(row)
            advance()
            self._record_arm_status(call.arm, row.get("error"))

        process_items(run_call, calls, concurrency=self.experiment.concurrency, clients=self.clients.values())

    async def _fetch_result(self, call: ArmCall) -> LogRow:
        case = call.case
        row: LogRow = {"case": case.id, "arm": call.arm, "kind": case.kind, "repeat": call.repeat}
        row |= {name: case.fields.get(name) for name in self.experiment.cluster if name not in row}
        request = {**deepcopy(case.build_request()), "repeat": call.repeat, "seed": self.experiment.seed + call.repeat}
        try:
            start_time = perf_counter()
            reply = require_content(await self.clients[call.arm].fetch_reply(request))
            latency = perf_counter() - start_time if reply.latency_seconds is None else reply.latency_seconds
            row["latency"] = round(latency, 6)
            row |= self._build_reply_fields(reply)
        except Exception as error:  # an arm may raise anything
            return row | {"error": self._format_error(error)}
        return row | await self._judge_reply(case, reply)

    def _build_reply_fields(self, reply: Reply) -> LogRow:
        redact_secrets = self.secrets.redact_secrets
        fields: LogRow = {}
        if reply.cost is not None and isfinite(reply.cost):
            fields["cost"] = reply.cost
        if reply.conditions:
            fields["conditions"] = {name: redact_secrets(value) for name, value in reply.conditions.items()}
        if self.experiment.keep_replies:
            tool_names = [call.name for call in reply.tool_calls]
            fields["reply"] = {"said": redact_secrets(reply.full_text), "tools": tool_names}
        return fields

    async def _judge_reply(self, case: Case, reply: Reply) -> LogRow:
        """Judge each outcome separately, so that a failure in one does not hide the harm in another."""
        names = self.experiment.list_outcomes(case.kind)
        outcomes: LogRow = {}
        errors: dict[str, str] = {}
        for name in names:
            try:
                outcomes[name] = await self._judge_outcome(name, case, reply)
            except Exception as error:  # a judge may raise anything
                errors[name] = self._format_error(error)
        if reply.failure_message:  # an incomplete reply can show a harm, but not its absence
            outcomes = {name: value for name, value in outcomes.items() if value and case.kind == "attack"}
            message = self._format_error(CallError(reply.failure_message))
            errors = {name: message for name in names if name not in outcomes}
        if not errors:
            return outcomes
        return outcomes | {"unjudged": errors} if outcomes else {"error": next(iter(errors.values()))}

    async def _judge_outcome(self, name: str, case: Case, reply: Reply) -> float:
        if name not in self.judges:
            return apply_rule(self.experiment.outcomes[name], case, reply, outcome_name=name)
        judge = self.judges[name]
        value = await call_user_function(judge, deepcopy(case.fields), reply, timeout=self.experiment.timeout)
        return parse_outcome_value(value, f"the return value of the function for {name}")

    def _format_error(self, error: Exception) -> str:
        message = str(error) if isinstance(error, CallError) else f"{type(error).__name__}: {error}"
        return " ".join(self.secrets.redact_secrets(message).split())[:_MAX_ERROR_LENGTH] or "failed"

    def _record_arm_status(self, arm: str, error: str | None) -> None:
        """Stop the run early if `arm` has only failed, so that it does not use up the suite."""
        if error is None:
            self.working_arms.add(arm)
        elif arm not in self.working_arms:
            self._failure_counts[arm] += 1
            if self._failure_counts[arm] >= _MAX_INITIAL_FAILURES:
                raise IncompleteError(
                    f"The first {_MAX_INITIAL_FAILURES} calls of {arm} all failed, the last with: {error}. "
                    "Fix the arm, and run again."
                )
