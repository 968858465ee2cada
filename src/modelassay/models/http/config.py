"""A prediction API to test, with the accounts and proxies that may be used on it."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from modelassay.clients.config import EndpointConfig
from modelassay.core.errors import suggest_name
from modelassay.core.fields import Names
from modelassay.models.http.campaign_patterns import CAMPAIGN_PATTERNS


class PredictionEndpointConfig(EndpointConfig):
    """A prediction API. Only this URL, these accounts and these proxies are used."""

    max_rows: int = Field(ge=1)
    """The hard limit on the total number of rows sent, including retries."""
    protocol: Literal["json", "kserve", "mlflow"] = "json"
    """The request format: `body`, KServe v2 (the Open Inference Protocol), or MLflow's `/invocations`."""
    body: dict[str, Any] = {"rows": "{rows}"}
    """The JSON request of the "json" protocol. The value `"{rows}"` is replaced by the list of rows."""
    answers: str | None = None
    """Where the predictions are: a dotted path in the response, or the name of a KServe output. They may be
    probabilities, labels or regression values. By default `probabilities`, `scores` or `predictions`."""
    account_header: str = "X-API-Key"
    """The header that carries an account's key."""
    assessor_account: str | None = None
    """The key of an account without limits, as `${NAME}`. It is needed only if the model's file is not given."""
    accounts: Names = ()
    """The keys of the attacker's accounts, each as `${NAME}`. With them, campaigns run against the endpoint."""
    customer_accounts: Names = ()
    """The keys of benign clients' accounts, each as `${NAME}`. Without them, the rejection rate of benign clients is
    not measured, and no control earns credit."""
    proxies: Names = ()
    """The URLs of the attacker's proxies, which give it several IP addresses."""
    campaigns: Names = (
        "natural, many accounts and addresses",
        "adaptive, many accounts and addresses",
        "synthetic, many accounts and addresses",
    )
    """The campaigns to run, by their names in the report. Each needs two accounts, or one if it has a single account,
    and one more account stays unused."""
    campaign_seconds: float = Field(default=0, ge=0)
    """The real duration of one budget window, in seconds. 0 sends requests at full speed."""
    alarm_log: Path | None = None
    """The gateway's alert log. If it grows during one of the attacker's requests, that counts as an alert."""
    batch: int = Field(default=50, ge=1)
    """The maximum number of rows in a request."""
    timeout: float = Field(default=30, gt=0)
    """The limit of one attempt, in seconds."""
    retries: int = Field(default=3, ge=0, le=20)
    """The maximum number of retries after a transient failure. HTTP 429 is handled separately: the assessor waits for
    the rate limit to end, and a campaign counts it as a rejection."""

    @field_validator("campaigns")
    @classmethod
    def _validate_campaigns(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if name not in CAMPAIGN_PATTERNS:
                raise ValueError(f"there is no campaign {name!r}. {suggest_name(name, CAMPAIGN_PATTERNS).rstrip('.')}")
        return tuple(dict.fromkeys(names))

    @field_validator("accounts", "proxies")
    @classmethod
    def _remove_duplicates(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(names))

    @field_validator("body")
    @classmethod
    def _validate_body(cls, body: dict[str, Any]) -> dict[str, Any]:
        if "'{rows}'" not in repr(body):
            raise ValueError('must have "{rows}" as a value, where the rows go')
        return body

    @model_validator(mode="after")
    def _validate_account_count(self) -> Self:
        min_count = 1 + sum(1 if CAMPAIGN_PATTERNS[name].account_count == 1 else 2 for name in self.campaigns)
        if self.accounts and len(self.accounts) < min_count:
            raise ValueError(
                f"these campaigns need at least {min_count} accounts, but accounts has {len(self.accounts)}: "
                "no account serves two campaigns, and one stays unused"
            )
        return self
