from pathlib import Path
from typing import Annotated

import typer

from driftline.cli import remote
from driftline.cli.console import fail, printable


def export(
    file: Annotated[Path, typer.Argument(help="The new Parquet file.")],
    model: remote.Model = None,
    kpi: remote.Kpi = None,
    labels: remote.Labels = False,
    start: remote.Start = None,
    to: remote.End = None,
    url: remote.Url = remote.DEFAULT_URL,
    token: remote.Token = None,
) -> None:
    """Download stored rows, with their labels, as Parquet that `send` takes back."""
    route = f"{remote.route_of(model, kpi, labels)}/export"
    if file.suffix.lower() in (".csv", ".json", ".jsonl", ".gz"):
        fail(f"an export is Parquet; name it {file.with_suffix('.parquet')}")
    given = {"from": start, "to": to, "kind": "labels" if labels else None}
    params = {name: value for name, value in given.items() if value is not None}
    print(printable(remote.save(file, remote.download(url, token, "GET", route, "parquet", params=params))))
