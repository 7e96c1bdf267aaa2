"""Where data is kept, and for how long."""

from typing import Self

from pydantic import SecretStr, model_validator

from driftline.config.block import Block
from driftline.config.values import Duration


class Retention(Block):
    rows: Duration | None = None
    series: Duration | None = None


class Storage(Block):
    events: SecretStr | None = None
    state: SecretStr | None = None

    @model_validator(mode="after")
    def _embedded(self) -> Self:
        if self.events or self.state:
            raise ValueError("this version keeps its data only in the data directory; remove the storage URLs")
        return self
