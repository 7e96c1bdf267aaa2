import sys
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from driftline.cli import remote
from driftline.cli.console import fail, printable

_IDS_AT_ONCE = 10_000
_BYTES_AT_ONCE = 900_000


def erase(
    model: remote.Model = None,
    kpi: remote.Kpi = None,
    id_: Annotated[list[str] | None, typer.Option("--id", help="Every row with this id; may be repeated.")] = None,
    ids_from: Annotated[Path | None, typer.Option(help="A text file of ids, one a line.")] = None,
    start: remote.Start = None,
    to: remote.End = None,
    by: Annotated[Literal["timestamp", "arrival"] | None, typer.Option(help="By default, timestamp.")] = None,
    labels: remote.Labels = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    url: remote.Url = remote.DEFAULT_URL,
    token: remote.Token = None,
) -> None:
    """Remove rows for good: by id, or by time to undo a bad upload."""
    route, ids = f"{remote.route_of(model, kpi, labels)}/erase", [*(id_ or ()), *_read_ids(ids_from)]
    given = {"from": start, "to": to, "by": by, "kind": "labels" if labels else None}
    span = {name: value for name, value in given.items() if value}
    if span if ids else not (start and to):
        fail("give either ids (--id or --ids-from), or both --from and --to")

    def send(dry_run: bool) -> str:
        rows: Counter[str] = Counter()
        for body in _bodies(list(dict.fromkeys(ids))) or [span]:
            with remote.answer(url, token, "POST", route, json=body | {"dry_run": dry_run}) as response:
                rows.update(remote.json_of(response)["rows"])
        return printable(f"{model or kpi}: " + (_counts(rows) or "no rows"))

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


def _bodies(ids: list[str]) -> list[dict[str, Any]]:
    """As few as the limits on a request allow, since the model is evaluated again after each."""
    size = min(_IDS_AT_ONCE, max(1, _BYTES_AT_ONCE // max((len(id_.encode()) + 4 for id_ in ids), default=1)))
    return [{"ids": ids[first : first + size]} for first in range(0, len(ids), size)]


def _counts(rows: Counter[str]) -> str:
    """
    >>> _counts(Counter(predictions=1200, labels=0, reference=1))
    '1,200 predictions, 1 reference row'
    """
    from driftline_detectors.wording import counted

    nouns = {"predictions": "prediction", "labels": "label", "reference": "reference row", "points": "point"}
    return ", ".join(counted(count, nouns[kind]) for kind, count in rows.items() if count)
