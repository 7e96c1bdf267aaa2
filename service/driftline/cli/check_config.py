from collections.abc import Iterator, Sized
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from driftline.cli.console import printable, read_config, tell

if TYPE_CHECKING:
    from driftline.config import Config

_SHORTEST_TOKEN = 16


def check_config(file: Annotated[Path, typer.Argument(help="The YAML config file.")]) -> None:
    """Check a config file without starting anything."""
    from driftline_detectors.words import counted

    config = read_config(file)
    for warning in warnings(config):
        tell(f"warning: {warning}")
    parts: dict[str, Sized] = {
        "model": config.models,
        "KPI": config.kpis,
        "destination": config.notify,
        "token": config.tokens,
    }
    print(printable(f"{file} is valid: " + ", ".join(counted(len(entries), noun) for noun, entries in parts.items())))


def warnings(config: "Config") -> Iterator[str]:
    """What is valid, but may not do what its writer expects."""
    rows = config.retention.rows
    for name, model in config.models.items():
        if rows and model.labels_mature_after and model.labels_mature_after >= rows:
            yield f"the labels of {name} mature after `retention.rows` has removed their predictions; keep rows longer"
    if config.storage.state and not config.external_url:
        yield "without `external_url`, links lead to whichever replica wrote them"
    for channel in config.notify:
        if channel.type == "webhook" and not channel.secret:
            yield f"the webhook {channel.destination} is unsigned; give it a `secret` from `driftline secret webhook`"
    for entry in config.tokens:
        if len(entry.token.get_secret_value()) < _SHORTEST_TOKEN:
            yield f"the token named {entry.name} is short enough to guess; `driftline secret token` makes a strong one"
