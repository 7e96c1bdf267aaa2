"""Where data is kept, and for how long."""

import re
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
    series: Kept | None = Field(default=None, description="The metrics of each window, which charts show.")


def _url_of(*schemes: str) -> AfterValidator:
    """Its errors quote nothing of the URL, which holds a password."""

    def check(url: SecretStr) -> SecretStr:
        scheme, _, rest = url.get_secret_value().partition("://")
        if scheme not in schemes or not rest:
            raise ValueError(f"must be a URL that starts with {schemes[0]}://")
        # Read wrongly, part of the password would be taken for the host, and errors name the host.
        if "@" in rest and not re.fullmatch(r"[^@/?#]*@[^@]*", rest):
            raise ValueError("write @ / ? # in a user name or password as %40 %2F %3F %23")
        return url

    return AfterValidator(check)


class Storage(Block):
    events: Annotated[SecretStr, _url_of("clickhouse", "clickhouses")] | None = None
    state: Annotated[SecretStr, _url_of("postgresql", "postgres")] | None = None

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if bool(self.events) != bool(self.state):
            raise ValueError("give both `events` and `state`, or neither to keep everything in the data directory")
        return self
