"""Where alerts are sent, and which go where."""

import base64
import binascii
import hashlib
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, field_validator

from driftline.alerts import Alert, Severity
from driftline.config.block import Block, http_url, refuse_unknown


def _is_http(url: SecretStr) -> SecretStr:
    http_url(url.get_secret_value())
    return url


SecretUrl = Annotated[SecretStr, AfterValidator(_is_http)]
"""A URL is often a credential."""
_Names = Annotated[list[str], Field(min_length=1)]


class _Destination(Block):
    type: str
    name: str | None = Field(None, pattern=r"^[\w.-]{1,64}$", description="How logs and metrics call it.")
    url: SecretUrl
    severity: Severity = Field("warning", description="The least that it is told of.")
    models: _Names | None = None
    kpis: _Names | None = None
    owners: _Names | None = None

    @property
    def destination(self) -> str:
        """What the outbox files its messages under. Give a name, and they survive a change of URL."""
        return self.name or f"{self.type}-{hashlib.sha256(self._address().encode()).hexdigest()[:8]}"

    def wants(self, alert: Alert, owner: str | None) -> bool:
        named = alert.model in (self.models or ()) or alert.kpi in (self.kpis or ())
        return (
            (named or not (self.models or self.kpis))
            and (self.owners is None or owner in self.owners)
            and (self.severity == "warning" or alert.severity == "critical")
        )

    def _address(self) -> str:
        return self.url.get_secret_value()


class Webhook(_Destination):
    type: Literal["webhook"]
    secret: SecretStr | None = None

    @field_validator("secret")
    @classmethod
    def _is_key(cls, secret: SecretStr) -> SecretStr:
        try:
            size = len(base64.b64decode(secret.get_secret_value().removeprefix("whsec_"), validate=True))
        except (binascii.Error, ValueError):
            size = 0
        if size < 24:
            raise ValueError("must be whsec_ and 24 or more random bytes in base64; `driftline secret` makes one")
        return secret


class Alertmanager(_Destination):
    type: Literal["alertmanager"]


class PagerDuty(_Destination):
    type: Literal["pagerduty"]
    url: SecretUrl = SecretStr("https://events.pagerduty.com/v2/enqueue")
    routing_key: SecretStr
    severity: Severity = "critical"

    @field_validator("routing_key")
    @classmethod
    def _is_key(cls, key: SecretStr) -> SecretStr:
        if len(key.get_secret_value()) != 32:
            raise ValueError("must be the 32 characters of an Events API v2 integration key")
        return key

    def _address(self) -> str:
        return self.routing_key.get_secret_value()


class Slack(_Destination):
    type: Literal["slack"]


class Apprise(_Destination):
    type: Literal["apprise"]
    url: SecretStr
    severity: Severity = "critical"

    @field_validator("url")
    @classmethod
    def _is_known(cls, url: SecretStr) -> SecretStr:
        if find_spec("apprise") is None:
            raise ValueError("needs Apprise: pip install -e '.[apprise]' in Driftline's folder")
        import apprise

        if not apprise.Apprise().add(url.get_secret_value()):
            raise ValueError("is not a URL that Apprise knows")
        return url


_TYPES: dict[str, type[_Destination]] = {
    kind.__name__.lower(): kind for kind in (Webhook, Alertmanager, PagerDuty, Slack, Apprise)
}


def _of_its_type(entry: Any) -> Any:
    if not (isinstance(entry, Mapping) and entry.get("type")):
        raise ValueError(f"needs a type: {', '.join(_TYPES)}")
    refuse_unknown([entry["type"]], list(_TYPES), "type")
    return _TYPES[entry["type"]].model_validate(entry)


Channel = Annotated[Webhook | Alertmanager | PagerDuty | Slack | Apprise, BeforeValidator(_of_its_type)]


def each_replica(entry: Any) -> list[Any]:
    """An Alertmanager's replicas become a destination each, so that a dead one holds up no other.

    >>> each_replica({"type": "alertmanager", "name": "am", "url": ["http://a", "http://b"]})[1]
    {'type': 'alertmanager', 'name': 'am-2', 'url': 'http://b'}
    """
    urls = entry.get("url") if isinstance(entry, Mapping) and entry.get("type") == "alertmanager" else None
    if not (urls and isinstance(urls, list)):
        return [entry]
    name = entry.get("name")
    return [{**entry, "name": name and f"{name}-{number}", "url": url} for number, url in enumerate(urls, 1)]
