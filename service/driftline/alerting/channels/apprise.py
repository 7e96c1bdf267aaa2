"""An incident as text, for any of the services that Apprise knows: https://github.com/caronc/apprise"""

import re
from collections.abc import Callable
from datetime import datetime

from driftline.alerting.notice import Notice, clipped
from driftline.config.channels import Apprise
from driftline.store.state import Delivery


def sending(channel: Apprise, delivery: Delivery, _: datetime) -> Callable[[], bool]:
    import apprise  # An optional extra; the config is refused without it.

    notice = Notice(**delivery.message["data"])
    title = _inert(clipped(notice.title(delivery.message["type"]), 150))
    lines = [clipped(notice.text, 600), *(f"{label}: {text}" for label, text in notice.facts(300).items())]
    body = "\n".join([*map(_inert, lines), *filter(None, [notice.url])])
    kind = "success" if notice.resolution else "failure" if notice.severity == "critical" else "warning"

    def send() -> bool:
        service = apprise.Apprise(channel.url.get_secret_value())
        return bool(service.notify(body, title, apprise.NotifyType(kind), apprise.NotifyFormat.TEXT))

    return send


def _inert(text: str) -> str:
    """Apprise passes mentions and links on to chat services. A zero-width space breaks them, and does not show.

    >>> print(ascii(_inert("<!here> @all [a](b) 1 < 2")))
    '<\\u200b!here> @\\u200ball [a]\\u200b(b) 1 < 2'
    """
    return re.sub(r"[<@](?=\S)|\](?=\()", "\\g<0>\u200b", text)
