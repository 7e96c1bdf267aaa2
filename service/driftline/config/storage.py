"""Where data is kept, and for how long."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from driftline.config.block import Block
from driftline.config.values import Duration


def _at_least_a_week(value: timedelta) -> timedelta:
    if value < timedelta(days=7):
        raise ValueError("keep at least 7d, which a weekly pattern and late rows need (`m` is minutes, not months)")
    return value


Kept = Annotated[Duration, AfterValidator(_at_least_a_week)]


class Retention(Block):
    rows: Kept | None = Field(
        default=None, description="Predictions, their labels, and KPI points; but not a reference."
    )
    series: Kept | None = Field(default=None, description="The figures of each window, which charts show.")


class Storage(Block):
    events: SecretStr | None = None
    state: SecretStr | None = None

    @model_validator(mode="after")
    def _embedded(self) -> Self:
        if self.events or self.state:
            raise ValueError("this version keeps its data only in the data directory; remove the storage URLs")
        return self
