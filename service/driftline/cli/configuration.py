import base64
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from driftline.cli.console import printable, read_config, tally, tell
from driftline.domain.times import wall_clock

if TYPE_CHECKING:
    from driftline.config import Config

_SHORTEST_TOKEN = 16


def check_config(file: Annotated[Path, typer.Argument(help="The YAML config file.")]) -> None:
    """Check a config file without starting anything."""
    from driftline.config.calendars import regions

    config = read_config(file)
    for warning in warnings(config):
        tell(f"warning: {warning}")
    entries = [config.holidays, *(source.holidays for source in (*config.models.values(), *config.kpis.values()))]
    for region in dict.fromkeys(region for each in entries for region in regions(each)):
        if region.differs_within(wall_clock().year):
            tell(
                f"note: the holidays of {region.country} differ by subdivision, and `{region.country}` takes the days "
                f"that many of them keep. For exact days, write one such as `{region.country}-{region.subdivisions[0]}`"
                f". They are {', '.join(region.subdivisions)}"
            )
    sources = tally({"model": len(config.models), "KPI": len(config.kpis)})
    others = tally({"destination": len(config.notify), "token": len(config.tokens)})
    print(printable(f"{file} is valid: {sources}, {others}"))


def warnings(config: "Config") -> Iterator[str]:
    """What is valid, but may not do what its writer expects."""
    from driftline.channels.webhook import Webhook

    rows = config.retention.rows
    for name, model in config.models.items():
        if rows and model.labels_mature_after and model.labels_mature_after >= rows:
            yield f"the labels of {name} mature after `retention.rows` has removed their predictions; keep rows longer"
    if config.storage.state and not config.external_url:
        yield "without `external_url`, links lead to whichever replica wrote them"
    for channel in config.notify:
        if isinstance(channel, Webhook) and not channel.secret:
            yield f"the webhook {channel.destination} is unsigned; give it a `secret` from `driftline secret webhook`"
    for entry in config.tokens:
        if len(entry.token.get_secret_value()) < _SHORTEST_TOKEN:
            yield f"the token named {entry.name} is short enough to guess; `driftline secret token` makes a strong one"


def secret(kind: Annotated[Literal["token", "webhook"], typer.Argument(help="What it is for.")] = "webhook") -> None:
    """Print a new random secret. The default, a whsec_ secret, signs webhooks and also works as a token."""
    key = secrets.token_bytes(33)  # A multiple of three needs no padding.
    print(f"whsec_{base64.b64encode(key).decode()}" if kind == "webhook" else f"dl_{key.hex()}")
