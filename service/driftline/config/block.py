"""What every block of the config has in common."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, model_validator

from driftline.config.values import suggestion


def refuse_unknown(keys: Any, known: list[str], what: str) -> None:
    for key in keys:
        if key not in known:
            raise ValueError(f"unknown {what} '{key}'" + suggestion(str(key), known))


def http_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must be an http:// or https:// URL")
    return url


class Block(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, allow_inf_nan=False)

    @classmethod
    def _expand(cls, data: Any) -> Any:
        """Turn a block's one-word form into its full form."""
        return data

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        data = cls._expand({} if data is None else data)
        if not isinstance(data, Mapping):
            return data
        refuse_unknown(data, list(cls.model_fields), "key")
        return {key: value for key, value in data.items() if value is not None}
