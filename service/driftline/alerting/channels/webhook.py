"""A message as one Standard Webhooks request: https://www.standardwebhooks.com"""

from datetime import datetime

import httpx
import msgspec
import standardwebhooks

from driftline.config import Webhook
from driftline.store.state import Delivery


def request(channel: Webhook, delivery: Delivery, now: datetime) -> httpx.Request:
    """The id stays the same across attempts, and the timestamp is fresh, since receivers refuse an old one."""
    body = msgspec.json.encode(delivery.message)
    headers = {
        "content-type": "application/json",
        "webhook-id": delivery.id,
        "webhook-timestamp": str(int(now.timestamp())),
    }
    if channel.secret:
        signer = standardwebhooks.Webhook(channel.secret.get_secret_value())
        headers["webhook-signature"] = signer.sign(delivery.id, now, body)
    return httpx.Request("POST", channel.url.get_secret_value(), headers=headers, content=body)
