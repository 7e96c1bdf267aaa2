import sys
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import quote

import typer

from driftline.cli import remote
from driftline.cli.console import fail, printable, tally

Model = Annotated[str | None, typer.Option(help="The model whose rows these are.")]
Kpi = Annotated[str | None, typer.Option(help="The KPI whose points these are.")]
Start = Annotated[str | None, typer.Option("--from", help="Inclusive. RFC 3339, a date, or Unix seconds.")]
End = Annotated[str | None, typer.Option(help="Exclusive. A time without a zone is in the configured one.")]
Labels = Annotated[bool, typer.Option("--labels", help="The model's labels, and not its predictions.")]

_NOUNS = remote.ROW_NOUNS | {"points": "point"}
_IDS_AT_ONCE = 10_000
_BYTES_AT_ONCE = 900_000


def erase(
    model: Model = None,
    kpi: Kpi = None,
    id_: Annotated[list[str] | None, typer.Option("--id", help="Every row with this id; may be repeated.")] = None,
    ids_from: Annotated[Path | None, typer.Option(help="A text file of ids, one a line.")] = None,
    start: Start = None,
    to: End = None,
    by: Annotated[Literal["timestamp", "arrival"] | None, typer.Option(help="By default, timestamp.")] = None,
    labels: Labels = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    url: remote.Url = remote.DEFAULT_URL,
    token: remote.Token = None,
) -> None:
    """Remove rows for good: by id, or by time to undo a bad upload."""
    route, ids = f"{_route(model, kpi, labels)}/erase", list(dict.fromkeys([*(id_ or ()), *_read_ids(ids_from)]))
    given = {"from": start, "to": to, "by": by, "kind": "labels" if labels else None}
    span = {name: value for name, value in given.items() if value}
    if span if ids else not (start and to):
        fail("give either ids (--id or --ids-from), or both --from and --to")

    # As few requests as their limits allow, since the model is evaluated again after each.
    size = min(_IDS_AT_ONCE, max(1, _BYTES_AT_ONCE // max((len(each.encode()) + 4 for each in ids), default=1)))
    bodies: list[dict[str, Any]] = [{"ids": ids[first : first + size]} for first in range(0, len(ids), size)]

    def send(dry_run: bool) -> str:
        rows: Counter[str] = Counter()
        for body in bodies or [span]:
            with remote.answer(url, token, "POST", route, json=body | {"dry_run": dry_run}) as response:
                rows.update(remote.json_of(response)["rows"])
        counts = tally({_NOUNS[kind]: count for kind, count in rows.items() if count})
        return printable(f"{model or kpi}: {counts or 'no rows'}")

    if not yes:
        chosen = send(dry_run=True)
        if not sys.stdin.isatty():
            fail(f"nothing was erased. With --yes, this would erase from {chosen}")
        if not typer.confirm(f"Erase for good from {chosen}?", err=True):
            fail("nothing was erased")
    print(f"erased from {send(dry_run=False)}")


def _read_ids(path: Path | None) -> list[str]:
    try:
        return [line for line in path.read_text("utf-8-sig").split("\n") if line.strip()] if path else []
    except (OSError, UnicodeError) as error:
        fail(f"{path}: {getattr(error, 'strerror', 'it is not UTF-8 text')}")


def _route(model: str | None, kpi: str | None, labels: bool) -> str:
    if bool(model) == bool(kpi):
        fail("give either --model or --kpi")
    if kpi and labels:
        fail("--labels is for a model")
    name = quote(model or kpi or "", safe="").replace(".", "%2E")  # A name's dots must not climb the path.
    return f"/v1/{'models' if model else 'kpis'}/{name}"


def export(
    file: Annotated[Path, typer.Argument(help="The new Parquet file.")],
    model: Model = None,
    kpi: Kpi = None,
    labels: Labels = False,
    start: Start = None,
    to: End = None,
    url: remote.Url = remote.DEFAULT_URL,
    token: remote.Token = None,
) -> None:
    """Download stored rows, with their labels, as Parquet that `send` takes back."""
    route = f"{_route(model, kpi, labels)}/export"
    if file.suffix.lower() in (".csv", ".json", ".jsonl", ".gz"):
        fail(f"an export is Parquet; name it {file.with_suffix('.parquet')}")
    given = {"from": start, "to": to, "kind": "labels" if labels else None}
    params = {name: value for name, value in given.items() if value is not None}
    print(printable(remote.save(file, remote.download(url, token, "GET", route, "parquet", params=params))))
