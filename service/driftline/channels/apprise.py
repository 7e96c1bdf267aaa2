"""An incident as text, for any of the services that Apprise knows: https://github.com/caronc/apprise

Apprise has no key for each message. Its plugins for on-call services each take one as a setting, which is set here.
"""

import re
from collections.abc import Callable
from datetime import datetime
from functools import cached_property, partial
from importlib.util import find_spec
from typing import Any

from pydantic import SecretStr, field_validator

from driftline.channels.base import IncidentChannel, Message
from driftline.channels.http import Failure
from driftline.channels.notification import clipped
from driftline.domain.alerts import Severity

# What the plugins call the setting under which their service keeps an alert open.
_KEY_SETTINGS = ("dedup", "entity_id", "external_id", "thirdparty")
# On-call services whose plugins cannot close an alert by a key, by scheme, and what to use instead.
_CANNOT_CLOSE = {
    "opsgenie": "use `type: opsgenie`",
    "jira": "use `type: opsgenie` with `url: https://api.atlassian.com/jsm/ops/integration`",
    "betterstack": "send to it through Alertmanager",
    "spike": "send to it through Alertmanager",
}


class Apprise(IncidentChannel):
    url: SecretStr
    severity: Severity = "critical"

    @field_validator("url")
    @classmethod
    def _is_usable(cls, url: SecretStr) -> SecretStr:
        if find_spec("apprise") is None:
            raise ValueError("needs Apprise: pip install -e '.[apprise]' in Driftline's folder")
        for service in _services(url.get_secret_value()):
            instead = _CANNOT_CLOSE.get(str(service.secure_protocol))
            if instead and getattr(service, "mode", None) != "logs":  # A line in a log opens no alert.
                raise ValueError(f"Apprise cannot close the alert that it opens in {service.service_name}; {instead}")
        return url

    @cached_property
    def deduplicates(self) -> bool:
        return any(map(_key_setting, _services(self.address)))

    @cached_property
    def acknowledges(self) -> bool:
        return any(map(_acknowledge_action, _services(self.address)))

    def request(self, message: Message, now: datetime) -> Callable[[], Failure | None]:
        notification = message.notification
        title = _inert(clipped(notification.title(message.type), 150))
        facts = [f"{label}: {text}" for label, text in notification.facts(300).items()]
        lines = [clipped(notification.text, 600), *facts]
        body = "\n".join([*map(_inert, lines), *filter(None, [notification.url])])
        kind = "success" if notification.resolution else "failure" if notification.severity == "critical" else "warning"
        return partial(self._send, message, title, body, kind)

    def _send(self, message: Message, title: str, body: str, kind: str) -> Failure | None:
        import apprise

        services = []
        for service in _services(self.address):
            # With the action `map`, a success closes the key's alert, and anything else opens it.
            action = _acknowledge_action(service) if message.type == "incident.acknowledged" else "map"
            if action and (setting := _key_setting(service)):
                setattr(service, setting, message.notification.dedup_key)
                service.action = action
            services += [service] if action else []
        sent = apprise.Apprise(services).notify(body, title, apprise.NotifyType(kind), apprise.NotifyFormat.TEXT)
        return None if sent else Failure("Apprise could not deliver it")


def _services(urls: str) -> list[Any]:
    import apprise  # An optional extra.

    services = apprise.Apprise()
    if not services.add(urls):
        raise ValueError("is not a URL that Apprise knows")
    return list(services)


def _actions(service: Any) -> list[str]:
    return list(service.template_args.get("action", {}).get("values", ()))


def _key_setting(service: Any) -> str | None:
    return next((name for name in _KEY_SETTINGS if hasattr(service, name) and "map" in _actions(service)), None)


def _acknowledge_action(service: Any) -> str | None:
    return _key_setting(service) and next((name for name in _actions(service) if name.startswith("acknowledge")), None)


def _inert(text: str) -> str:
    """Apprise passes mentions and links on to chat services. A zero-width space breaks them, and does not show.

    >>> print(ascii(_inert("<!here> @all [a](b) 1 < 2")))
    '<\\u200b!here> @\\u200ball [a]\\u200b(b) 1 < 2'
    """
    return re.sub(r"[<@](?=\S)|\](?=\()", "\\g<0>\u200b", text)
