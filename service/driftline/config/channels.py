"""Where alerts are sent."""

import base64
import binascii
import hashlib
from typing import Literal

from pydantic import Field, SecretStr, field_validator

from driftline.config.block import Block, http_url


class Webhook(Block):
    type: Literal["webhook"]
    name: str | None = Field(None, pattern=r"^[\w.-]{1,64}$", description="How logs and metrics call it.")
    url: SecretStr  # A URL is often a credential.
    secret: SecretStr | None = None

    @property
    def destination(self) -> str:
        """What the outbox files its messages under. Give a name, and they survive a change of URL."""
        return self.name or f"{self.type}-{hashlib.sha256(self.url.get_secret_value().encode()).hexdigest()[:8]}"

    @field_validator("url")
    @classmethod
    def _is_http(cls, url: SecretStr) -> SecretStr:
        http_url(url.get_secret_value())
        return url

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
