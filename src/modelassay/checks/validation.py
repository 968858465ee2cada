"""Running a check, and rejecting an output that the report or the gate could not rely on."""

import sys
from typing import Any, get_origin

from modelassay.checks.base import CheckOutput
from modelassay.checks.context import AuditContext
from modelassay.checks.registry import AnyCheck
from modelassay.core.errors import IncompleteError, ModelAssayError, format_exception
from modelassay.core.frozen import FrozenModel

_BOUND_TOLERANCE = 1e-9


def run_validated_check(check: AnyCheck, context: AuditContext, config: FrozenModel) -> CheckOutput[Any]:
    """Return the output of `check.run_check`.

    Raises:
        IncompleteError: The check raised an unexpected exception, or its output is invalid.
    """
    try:
        output = check.run_check(context, config)
    except Exception as error:  # another package's check may raise anything
        # The command line has its own messages for file system errors.
        if isinstance(error, ModelAssayError | OSError) or sys.flags.dev_mode:
            raise
        raise IncompleteError(
            f"The {check.name} check failed in run_check ({format_exception(error)}). "
            "For the traceback, run again with PYTHONDEVMODE=1."
        ) from error
    if problem := _find_output_problem(check, output):
        raise IncompleteError(f"The {check.name} check's run_check {problem}.")
    return output


def _find_output_problem(check: AnyCheck, output: object) -> str | None:
    if not isinstance(output, CheckOutput):
        return f"returned a {type(output).__name__}. It must return CheckOutput(result)"
    if not isinstance(output.result, get_origin(check.result_type) or check.result_type):
        return f"returned a result of type {type(output.result).__name__}, not its result_type"
    for name, content in output.private_files.items():
        if name not in check.private_file_names:
            return f"returned the private file {name!r}. Add it to private_file_names"
        if not isinstance(content, bytes):
            return f"returned the private file {name!r} as {type(content).__name__}. It must be bytes"
    for metric in check.get_metrics(output.result):
        low, value, high = metric.estimate.low, metric.estimate.value, metric.estimate.high
        if value is None and low is None and high is None:
            continue
        if (
            value is None
            or low is None
            or high is None
            or not low - _BOUND_TOLERANCE <= value <= high + _BOUND_TOLERANCE
        ):
            return f"returned {metric.name} = {value} outside its confidence interval ({low} to {high})"
    return None
