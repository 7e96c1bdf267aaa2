"""Takes rows out of the event store, and with them whatever only they had brought."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from duckdb import DuckDBPyConnection

from driftline.sources import Source
from driftline.store.events.database import Database, ModelTables
from driftline.store.events.queries import Span, within
from driftline.times import FOREVER

Rows = Literal["predictions", "labels", "reference", "points"]


@dataclass(frozen=True)
class Selection:
    """Every row with one of the `ids`; or, without them, the rows of one kind in a span."""

    ids: Sequence[str] | None = None
    span: Span = (-FOREVER, FOREVER)
    by_arrival: bool = False
    labels: bool = False
    """Whether the span picks a model's labels, and not its predictions."""


@dataclass(frozen=True)
class Chosen:
    """The part of one table that is to go."""

    table: str
    mine: str
    """Picks the source's rows."""
    which: str
    """Is true or false of each of them, never null."""
    values: dict[str, Any]

    def needs(self, query: str) -> dict[str, Any]:
        """DuckDB refuses a parameter that the query does not use."""
        return {name: value for name, value in self.values.items() if f"${name}" in query}

    def ask(self, db: DuckDBPyConnection, query: str) -> list[Any]:
        return db.execute(query, self.needs(query)).fetchall()

    @property
    def going(self) -> str:
        return f"{self.table} WHERE {self.mine} AND {self.which}"


def choose(database: Database, source: Source, selection: Selection) -> dict[Rows, Chosen]:
    values = {"name": source.name, "ids": list(selection.ids or ())}
    if selection.ids is not None:
        which = "(id IS NOT NULL AND id IN (SELECT unnest($ids::VARCHAR[])))"
    else:
        which = within("arrived" if selection.by_arrival else "coalesce(timestamp, arrived)", [selection.span])
    if source.kind == "kpi":
        return {"points": Chosen("kpis", "name = $name", which, values)}
    tables = database.models[source.name]
    kinds: list[Rows] = ["labels"] if selection.labels else ["predictions"]
    kinds = kinds if selection.ids is None else ["predictions", "labels", "reference"]
    return {kind: Chosen(getattr(tables, kind), "true", which, values) for kind in kinds}


def erase(database: Database, source: Source, selection: Selection) -> dict[Rows, int]:
    """Runs on the writer's thread."""
    chosen = choose(database, source, selection)
    tables = database.models[source.name] if source.kind == "model" else None
    with database.transaction() as db:
        if selection.ids is None:  # Rows erased by id are not wanted back, so their retries stay retries.
            for kind, part in chosen.items():
                _forget_requests(db, kind, part, tables, selection)
        touched: set[str] = set()
        for kind, part in chosen.items():
            if tables and kind != "labels":
                touched.update(filled_columns(db, tables, part.going, part.needs(part.going)))
        versions = _take_versions(db, chosen["predictions"]) if "predictions" in chosen else []
        erased = {kind: part.ask(db, f"DELETE FROM {part.going}")[0][0] for kind, part in chosen.items()}
        if tables:
            lost = _restore_versions(db, source.name, tables, versions)
            tables = _without_empty_columns(db, tables, touched)
    if tables:
        database.models = database.models | {source.name: tables}
        database.versions[source.name] = database.versions.get(source.name, frozenset()) - lost
    database.rows_changed()
    return erased


def filled_columns(
    db: DuckDBPyConnection, tables: ModelTables, rows: str, values: dict[str, Any] | None = None
) -> list[str]:
    """The probability and feature columns in which any of these rows has a value."""
    counts = ", ".join(f"count({column})" for column in ("*", *tables.columns.values()))
    [(_, *filled)] = db.execute(f"SELECT {counts} FROM {rows}", values).fetchall()
    return [name for name, count in zip(tables.columns, filled, strict=True) if count]


def _forget_requests(
    db: DuckDBPyConnection, kind: Rows, part: Chosen, tables: ModelTables | None, selection: Selection
) -> None:
    """So that the same file can be sent again; but not if that would double rows of it that stay and have no id."""
    arrivals = f"SELECT arrived FROM {part.going}"
    staying = f"SELECT arrived FROM {part.table} WHERE NOT ({part.mine} AND {part.which})"
    model = f"model = {tables.id if tables else 0}"
    part.ask(db, f"DELETE FROM requests WHERE {model} AND arrived IN ({arrivals} EXCEPT {staying} AND id IS NULL)")
    if kind == "predictions":
        came = within("arrived", [selection.span] if selection.by_arrival else [])
        part.ask(db, f"DELETE FROM refusals WHERE {model} AND ({came} OR arrived IN ({arrivals} EXCEPT {staying}))")


def _take_versions(db: DuckDBPyConnection, predictions: Chosen) -> list[str]:
    """Removes the event of each version whose first row is to go."""
    firsts = f"model = $name AND kind = 'version' AND seq IN (SELECT seq FROM {predictions.going})"
    return [name for (name,) in predictions.ask(db, f"DELETE FROM events WHERE {firsts} RETURNING text")]


def _restore_versions(db: DuckDBPyConnection, model: str, tables: ModelTables, versions: list[str]) -> set[str]:
    """Gives those that have no rows left."""
    left = db.execute(
        f"""INSERT INTO events SELECT min(seq), min(arrived), $1, min(timestamp), 'version', version
        FROM {tables.predictions} WHERE list_contains($2::VARCHAR[], version) GROUP BY version RETURNING text""",
        [model, versions],
    )
    return set(versions) - {name for (name,) in left.fetchall()}


def _without_empty_columns(db: DuckDBPyConnection, tables: ModelTables, touched: set[str]) -> ModelTables:
    """The physical column stays, so that a query under way still finds it."""
    among = replace(tables, columns={name: tables.columns[name] for name in touched})
    empty = touched.difference(*(filled_columns(db, among, table) for table in (tables.predictions, tables.reference)))
    db.execute(
        "UPDATE model_columns SET name = NULL WHERE model = ? AND list_contains(?::VARCHAR[], name)",
        [tables.id, list(empty)],
    )
    return replace(tables, columns={name: at for name, at in tables.columns.items() if name not in empty})
