"""A message as one Standard Webhooks request: https://www.standardwebhooks.com"""

import base64
from datetime import datetime

import httpx
import msgspec
import standardwebhooks
from pydantic import SecretStr, field_validator

from driftline.channels.base import AlertFeed, Message


class Webhook(AlertFeed):
    disabling_statuses = (410,)

    secret: SecretStr | None = None

    @field_validator("secret")
    @classmethod
    def _is_key(cls, secret: SecretStr) -> SecretStr:
        try:
            size = len(base64.b64decode(secret.get_secret_value().removeprefix("whsec_"), validate=True))
        except ValueError:
            size = 0
        if size < 24:
            raise ValueError("must be whsec_ and 24 or more random bytes in base64; `driftline secret` makes one")
        return secret

    def request(self, message: Message, now: datetime) -> httpx.Request:
        """The id stays the same across attempts, and the timestamp is fresh, since receivers refuse an old one."""
        body = msgspec.json.encode(message.body)
        timestamp = str(int(now.timestamp()))
        headers = {"content-type": "application/json", "webhook-id": message.id, "webhook-timestamp": timestamp}
        if self.secret:
            signer = standardwebhooks.Webhook(self.secret.get_secret_value())
            headers["webhook-signature"] = signer.sign(message.id, now, body)
        return httpx.Request("POST", self.address, headers=headers, content=body)
