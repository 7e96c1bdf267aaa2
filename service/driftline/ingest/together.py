"""Many small JSON bodies as one batch. Reading a batch costs about the same for one row as for a hundred."""

from collections.abc import Sequence
from datetime import datetime
from itertools import chain
from typing import Any

import pyarrow as pa

from driftline.domain.rows import Kind
from driftline.ingest.batch import BadInput, Chunk, Dialect
from driftline.ingest.fields import flatten
from driftline.ingest.json_rows import decode
from driftline.ingest.sagemaker import unwrapped
from driftline.ingest.tables import interpret

Rows = list[dict[str, Any]]


def read_together(
    bodies: Sequence[bytes], kind: Kind, dialect: Dialect, now: datetime
) -> list[tuple[pa.Table, dict[int, int]]]:
    """Tables of predictions or labels, each with the places of the bodies in it and their numbers of rows.

    Every row is as `read_body` would make it. A body with any fault is left out, to be read alone for its exact errors.
    """
    shapes: dict[frozenset[str], dict[int, Rows]] = {}
    for place, body in enumerate(bodies):
        try:
            if rows := _rows(decode(body), kind, dialect):
                # Whether a team's name for a field displaces ours depends on which fields a body has.
                shape = frozenset(name for name, _ in flatten(rows)) if dialect.columns else frozenset()
                shapes.setdefault(shape, {})[place] = rows
        except ValueError:
            continue
    return [read for members in shapes.values() if (read := _faultless(members, kind, dialect, now))]


def _rows(value: Any, kind: Kind, dialect: Dialect) -> Rows | None:
    rows = [value] if type(value) is dict else value
    if type(rows) is not list or set(map(type, rows)) != {dict}:
        return None
    chunk = Chunk(rows, range(len(rows)))
    return rows if unwrapped(chunk, kind, dialect)[0] is chunk else None


def _faultless(
    members: dict[int, Rows], kind: Kind, dialect: Dialect, now: datetime
) -> tuple[pa.Table, dict[int, int]] | None:
    for _ in range(2):
        # Each row is numbered with its body's place, so that an error names the body.
        places = [place for place, rows in members.items() for _ in rows]
        try:
            batch = interpret(Chunk(list(chain.from_iterable(members.values())), places), kind, dialect, now)
        except BadInput:
            return None
        if members and not batch.rejected:
            return batch.table, {place: len(rows) for place, rows in members.items()}
        faulty = {error.row for error in batch.errors}
        members = {place: rows for place, rows in members.items() if place not in faulty}
    return None
