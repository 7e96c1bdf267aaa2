"""What every channel has in common. A channel subclasses `AlertFeed`, `AlertMirror` or `IncidentChannel`."""

import asyncio
import hashlib
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, Any, ClassVar
from urllib.parse import urlsplit

import httpx
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr

from driftline.channels.http import Failure, send_request
from driftline.channels.notification import Notification
from driftline.domain.alerts import Alert, Severity


def _is_http(url: SecretStr) -> SecretStr:
    parts = urlsplit(url.get_secret_value())
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must be an http:// or https:// URL")
    return url


SecretUrl = Annotated[SecretStr, AfterValidator(_is_http)]
"""A URL is often a credential."""
_Names = Annotated[list[str], Field(min_length=1)]


@dataclass(frozen=True)
class Message:
    id: str
    """The same on every attempt."""
    body: dict[str, Any]
    """`type`, `timestamp` and `data`."""

    @property
    def type(self) -> str:
        return str(self.body["type"])

    @property
    def notification(self) -> Notification:
        return Notification(**self.body["data"])


class Channel(BaseModel):
    """One entry under `notify`."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    final_statuses: ClassVar[tuple[int, ...]] = ()
    """After these, the service asks that the message is not tried again."""
    disabling_statuses: ClassVar[tuple[int, ...]] = ()
    """After these, it asks not to be called at all."""
    pause: ClassVar[int] = 0
    """Between messages, to stay within its rate limit."""
    pause_after_429: ClassVar[int] = 0
    """Where the answer does not say how long to wait."""

    type: str
    name: str | None = Field(None, pattern=r"^[\w.-]{1,64}$", description="How logs and metrics call it.")
    url: SecretUrl
    severity: Severity = Field("warning", description="The lowest severity that is sent to it.")
    models: _Names | None = None
    kpis: _Names | None = None
    owners: _Names | None = None

    @classmethod
    def entries(cls, entry: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        """The destinations that one entry of the config file stands for."""
        return [entry]

    @abstractmethod
    def request(self, message: Message, now: datetime) -> httpx.Request | Callable[[], Failure | None]:
        """The request that carries the message or, where a library sends it, the blocking call that does."""

    @property
    def address(self) -> str:
        """The secret that says who receives the messages."""
        return self.url.get_secret_value()

    @property
    def address_digest(self) -> str:
        return hashlib.sha256(self.address.encode()).hexdigest()[:8]

    @property
    def destination(self) -> str:
        """The key of its messages in the outbox. With a `name`, they survive a change of URL."""
        return self.name or f"{self.type}-{self.address_digest}"

    def matches(self, alert: Alert, owner: str | None) -> bool:
        """Whether the alert is routed here."""
        named = alert.model in (self.models or ()) or alert.kpi in (self.kpis or ())
        return (
            (named or not (self.models or self.kpis))
            and (self.owners is None or owner in self.owners)
            and (self.severity == "warning" or alert.severity == "critical")
        )

    async def send(self, message: Message, now: datetime, timeout: float) -> Failure | None:
        """Makes one attempt."""
        try:
            request = self.request(message, now)
        except Exception as error:  # As when a name was given to a destination of another type while messages waited.
            return Failure(f"the message does not suit a {self.type} destination ({type(error).__name__})", final=True)
        if not isinstance(request, httpx.Request):
            return await asyncio.to_thread(request)
        failure = await send_request(request, now, timeout)
        if failure and failure.status == 429 and not failure.retry_after:
            return replace(failure, retry_after=self.pause_after_429)
        return failure and replace(failure, final=failure.status in (*self.final_statuses, *self.disabling_statuses))


class AlertFeed(Channel):
    """Gets `alert.firing` and `alert.resolved`, each with the alert as the API gives it."""


class AlertMirror(Channel):
    """Keeps its own list of the alerts that fire, each known by its labels. Its messages carry a `Notification`."""

    refresh_every: ClassVar[int]
    """How often the whole list is sent, since the receiver may have lost it."""
    repeat_resolved_for: ClassVar[int]
    """How long a resolved alert stays in that list."""

    labels: dict[str, str] = Field({}, description="Added to every alert, for routing.")

    @abstractmethod
    def refresh(self, firing: list[Notification], ended: list[Notification], now: datetime) -> httpx.Request:
        """The request that carries the whole list."""


class IncidentChannel(Channel):
    """Reaches people. Gets `incident.opened`, `.worsened`, `.unsilenced` and `.resolved`, with a `Notification`."""

    on_call: ClassVar[bool] = False
    """An on-call service both deduplicates and acknowledges."""

    @property
    def deduplicates(self) -> bool:
        """Whether it keeps an alert open under `Notification.dedup_key`, and pages nobody for a repeat of that key."""
        return self.on_call

    @property
    def acknowledges(self) -> bool:
        """Whether it takes `incident.acknowledged`."""
        return self.on_call
