"""Reads the entries under `notify`. Each type's own settings are in its module of `driftline.channels`."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from driftline.channels import CHANNELS, base
from driftline.channels.base import SecretUrl
from driftline.channels.webhook import Webhook
from driftline.config.block import refuse_unknown

__all__ = ["Channel", "SecretUrl", "Webhook", "each_replica"]


def _of_its_type(entry: Any) -> base.Channel:
    if not (isinstance(entry, Mapping) and entry.get("type")):
        raise ValueError(f"needs a type: {', '.join(CHANNELS)}")
    refuse_unknown([entry["type"]], list(CHANNELS), "type")
    channel = CHANNELS[entry["type"]]
    refuse_unknown(entry, list(channel.model_fields), "key")
    return channel.model_validate({key: value for key, value in entry.items() if value is not None})


Channel = Annotated[SerializeAsAny[base.Channel], BeforeValidator(_of_its_type)]


def each_replica(entry: Any) -> list[Any]:
    """The destinations that one entry stands for. What is wrong with it is reported later, by `Channel`."""
    channel = CHANNELS.get(str(entry.get("type"))) if isinstance(entry, Mapping) else None
    return channel.entries(entry) if channel else [entry]
