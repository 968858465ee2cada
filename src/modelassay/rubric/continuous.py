"""The criteria of level 1.00 that both dimensions share: controls in operation, and continuous evaluation."""

from modelassay.rubric.controls import Control
from modelassay.rubric.criteria import Criterion, get_status
from modelassay.rubric.evidence import GateHistory

_MIN_RUN_COUNT = 3
_MIN_SPAN_DAYS = 14
_MAX_AGE_DAYS = 90


def build_control_criterion(control: Control, active_controls: frozenset[Control]) -> Criterion:
    """Return the criterion that `control` is among `active_controls`."""
    return Criterion(
        id=f"controls.{control}",
        level=1.0,
        text=f"The control {control} is in place",
        status="met" if control in active_controls else "not shown",
        source="declared",
        advice="Implement the missing controls, and declare them under [controls].",
        goal=control,
    )


def build_history_criterion(history: GateHistory) -> Criterion:
    """Return the criterion that the gated runs are numerous, spread out and recent enough."""
    run_dates = sorted({run_date for run_date in history.run_dates if run_date <= history.today})
    is_met = (
        len(run_dates) >= _MIN_RUN_COUNT
        and (run_dates[-1] - run_dates[0]).days >= _MIN_SPAN_DAYS
        and (history.today - run_dates[-1]).days <= _MAX_AGE_DAYS
    )
    return Criterion(
        id="history",
        level=1.0,
        text=(
            f"There are {_MIN_RUN_COUNT} comparable gated runs on different days, over at least {_MIN_SPAN_DAYS} days, "
            f"the latest within {_MAX_AGE_DAYS} days"
        ),
        status=get_status(is_met if run_dates else None),
        source="measured",
        advice="Gate each release with --history, against a baseline or a threshold that could fail.",
    )
