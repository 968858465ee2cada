"""The guard's configuration."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, IPvAnyNetwork, model_validator

from modelassay.core.config_loading import read_toml, validate_config
from modelassay.core.fields import Fraction, Names
from modelassay.core.files import expand_user_path
from modelassay.core.frozen import FrozenModel
from modelassay.hardening import HardeningConfig

SECONDS_PER_DAY = 86_400
MEMORY_STORE = ":memory:"


class Budget(FrozenModel):
    """A limit on the rows served within a sliding window."""

    rows: int = Field(ge=1)
    """The maximum number of rows within any window."""
    seconds: int = Field(default=SECONDS_PER_DAY, ge=1)
    """The length of the window. Rows leave it at most a 24th of this length late."""


def _wrap_single_budget(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


def _validate_header_name(name: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        raise ValueError(f"{name!r} is not a valid HTTP header name. Give the name alone, with no space or colon")
    return name


BudgetList = Annotated[tuple[Budget, ...], BeforeValidator(_wrap_single_budget)]
HeaderName = Annotated[str, AfterValidator(_validate_header_name)]


class BudgetsConfig(FrozenModel):
    """Row budgets. Each is `{ rows = N, seconds = 86400 }` or a list of these; `[]` means no budget."""

    account: BudgetList = (Budget(rows=1000),)
    """The budget of each account."""
    group: BudgetList = (Budget(rows=2000),)
    """The budget of each group of linked accounts: those with one identity, or suspicious ones on one network."""
    everyone: BudgetList = ()
    """The global budget, for all callers together."""
    newcomer_share: Fraction = 0.5
    """The maximum fraction of the global budget that all new (not yet established) accounts use together."""
    account_share: Fraction = 0.25
    """The maximum fraction of the global budget that one account uses."""


class HttpConfig(FrozenModel):
    """How the middleware and `guard serve` read HTTP requests and responses."""

    account_header: HeaderName = "x-api-key"
    """The header whose last word is the account, so `"authorization"` works too. If a request lacks it, the account is
    the client's address (for IPv6, its /64)."""
    identity_header: HeaderName | None = None
    """The header that links accounts into a group. It is accepted only from a trusted proxy, which must overwrite the
    client's value."""
    trusted_proxies: tuple[IPvAnyNetwork, ...] = ()
    """Addresses or networks whose `X-Forwarded-For` header is accepted. A peer on a Unix socket is trusted if
    `127.0.0.1` or `::1` is."""
    open_paths: Names = ("/health",)
    """Paths that are not guarded. List every path that returns no predictions, such as `/docs`. The server's
    `root_path` may be omitted."""
    metrics_path: str | None = None
    """The path that serves Prometheus metrics, without authentication."""
    scores: str = "probabilities"
    """The dotted path of the scores in a JSON response, such as `"result.scores"`. An exact copy of a score with more
    than 2 decimals, such as a `confidence` field, is replaced too. Nothing else is hardened."""
    label: str | None = None
    """The dotted path of the predicted label in a JSON response, so that the watermark can update it."""
    classes: tuple[bool | int | float | str, ...] = ()
    """The class labels in the order of the scores: for the watermark, and for a served model that stores none."""
    largest_body: int = Field(default=8 * 2**20, ge=1)
    """The maximum size of a request body, in bytes."""

    @model_validator(mode="after")
    def _validate_label_classes(self) -> Self:
        if self.label and len(self.classes) < 2:
            raise ValueError(f"label={self.label!r} needs classes: list at least 2, in the order of the scores")
        return self


class WatermarkConfig(FrozenModel):
    """A watermark that swaps the top two classes of a few responses, so that a surrogate model can be traced."""

    share: float = Field(default=0.01, gt=0, le=0.02)
    """The maximum fraction of distinct queries whose response is changed."""
    widest_margin: Fraction = 0.9
    """A response is never changed if its top two probabilities differ by more than this."""
    most_queries: int = Field(default=1_000_000, ge=1)
    """The capacity of the watermark log, in queries. A full log repeats its watermarked responses and adds none."""
    ledger: str = Field(default="first", pattern=r"^[\w.-]+$")
    """The name of the watermark log in the store. A different name starts a new log."""


class GuardConfig(FrozenModel):
    """The configuration of a guard. In a TOML file, paths are relative to that file."""

    store: str = "modelassay-guard.sqlite"
    """Where the state is stored: an SQLite file, a `redis://`, `rediss://` or `unix://` URL, or `":memory:"` for tests.
    `${NAME}` expands an environment variable."""
    if_store_fails: Literal["refuse", "allow"] = "refuse"
    """`"refuse"` rejects requests while the store is unavailable. `"allow"` serves them without budgets, monitoring or
    watermark; hardening still applies."""
    profile: Path | None = None
    """The profile from `modelassay guard calibrate`. Without it, queries are not monitored."""
    block_seconds: int = Field(default=SECONDS_PER_DAY, ge=1)
    """How long the monitor blocks an account, or links it to its network."""
    established_after_days: int = Field(default=7, ge=1)
    """An account is established once it is this many days old and was active on three different days."""
    alarm_log: Path | None = None
    """A file to which alerts are appended as JSON lines."""
    budgets: BudgetsConfig = BudgetsConfig()
    """Row budgets for each account, each group and all callers."""
    hardening: HardeningConfig = HardeningConfig()
    """Transforms of the model's outputs."""
    watermark: WatermarkConfig | None = None
    """Enables the watermark, for classifiers with probabilities. It needs a secret in `MODELASSAY_WATERMARK_KEY`."""
    web: HttpConfig = HttpConfig()
    """HTTP options of the middleware and of `guard serve`."""


def load_guard_config(source: str | Path | Mapping[str, Any] | None) -> GuardConfig:
    """Load the configuration from a TOML file or a mapping; None gives the defaults."""
    if source is None or isinstance(source, Mapping):
        return validate_config(GuardConfig, source or {})
    config, directory = validate_config(GuardConfig, read_toml(source)), expand_user_path(source).parent
    resolved_paths: dict[str, Any] = {
        name: directory / path for name in ("profile", "alarm_log") if (path := getattr(config, name))
    }
    if "://" not in config.store and not config.store.startswith("${") and config.store != MEMORY_STORE:
        resolved_paths["store"] = str(directory / config.store)
    return config.model_copy(update=resolved_paths)
