"""Alerts as JSON lines, and counters in the Prometheus text format."""

import json
import logging
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

LOGGER = logging.getLogger("modelassay.guard")


class _CounterFamily(NamedTuple):
    name: str
    """The first word of its keys in GlobalState.counters; the rest of a key is the label's value."""
    label: str
    description: str


_COUNTER_FAMILIES = (
    _CounterFamily("rows", "outcome", "Rows requested, by outcome: answered, or the reason for the rejection."),
    _CounterFamily("alarms", "kind", "Alerts raised, by type."),
)


def log_alert(alert: Mapping[str, Any], timestamp: float, log_file: Path | None) -> None:
    """Write `alert`, with its Unix `timestamp`, to the logger and to `log_file`."""
    line = json.dumps({"time": datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="milliseconds"), **alert})
    LOGGER.warning(line)
    if log_file:
        try:
            with log_file.open("a", encoding="utf-8") as stream:
                stream.write(line + "\n")
        except OSError as error:  # the request is already decided, so it must not fail
            LOGGER.error(json.dumps({"alarm": "alarm log", "error": error.strerror}))


def log_warning(alert_type: str, message: str, **details: Any) -> None:
    """Log a configuration problem. It is not written to `alarm_log`, where it would count as a detection."""
    LOGGER.warning(json.dumps({"alarm": alert_type, **details, "error": message}))


def format_metrics(counters: Mapping[str, int] | None) -> str:
    """Return `counters` in the Prometheus text format. None means that the store is unavailable."""
    lines = ["# TYPE modelassay_guard_store_up gauge", f"modelassay_guard_store_up {int(counters is not None)}"]
    for family in _COUNTER_FAMILIES:
        metric_name = f"modelassay_guard_{family.name}_total"
        lines += [f"# HELP {metric_name} {family.description}", f"# TYPE {metric_name} counter"]
        for key, count in sorted((counters or {}).items()):
            family_name, _, label_value = key.partition(" ")
            if family_name == family.name:
                lines.append(f'{metric_name}{{{family.label}="{label_value}"}} {count}')
    return "\n".join(lines) + "\n"
