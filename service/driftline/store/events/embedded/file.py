"""The DuckDB file: its format, and the catalogue of each model's tables and columns."""

import contextlib
import re
import shutil
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection

from driftline.domain.rows import TEXT
from driftline.domain.sources import Source
from driftline.store.errors import StoreCorrupt, StoreInUse, StoreUnavailable
from driftline.store.events.database import Dialect, Querier, check_room, check_width
from driftline.store.events.embedded.appender import Appender
from driftline.store.events.embedded.cache import Bound, Cache, RecentRows
from driftline.store.events.queries import OUTPUTS, Columns, ModelTables, Scan, in_parts, named

DUCKDB = Dialect(unhex="decode(unhex('{}'))", quotient="({}) // {}", digest="md5_number_lower({}::VARCHAR)")

# Entry n takes a file from format n to n + 1. A released entry never changes.
MIGRATIONS = [
    """
    CREATE TABLE models (id INTEGER, name VARCHAR);
    CREATE TABLE model_columns (model INTEGER, position INTEGER, name VARCHAR);
    CREATE TABLE reference_parts (model INTEGER, upload VARCHAR, part INTEGER, is_last BOOLEAN, arrived BIGINT);
    CREATE TABLE active_references (model INTEGER, version VARCHAR, upload VARCHAR, by_column BOOLEAN, arrived BIGINT);
    CREATE TABLE kpis (seq BIGINT, arrived BIGINT, name VARCHAR, id VARCHAR, timestamp BIGINT, value DOUBLE);
    CREATE TABLE events (seq BIGINT, arrived BIGINT, model VARCHAR, timestamp BIGINT, kind VARCHAR, text VARCHAR);
    CREATE TABLE refusals (model INTEGER, arrived BIGINT, field VARCHAR, rows BIGINT);
    CREATE TABLE requests (key VARCHAR, model INTEGER, arrived BIGINT);
    """,
    "ALTER TABLE requests ADD COLUMN taken VARCHAR",
]

ROW_GROUP = 16384
"""Small row groups keep a checkpoint, and so the worst write stall, short."""
STORAGE_ERRORS = (
    duckdb.IOException,
    duckdb.TransactionException,
    duckdb.OutOfMemoryException,
    duckdb.FatalException,
    duckdb.ConnectionException,
)
_LOCKED = re.compile("Could not set lock on file|File is already open in")
_CORRUPT = re.compile(
    "Corrupt (database|WAL) file|Data Corruption Error|not a valid DuckDB database|Could not read enough bytes"
    "|Failure while replaying WAL|Serialization Error: Failed to deserialize"
)

_OUTPUTS = "version VARCHAR, prediction VARCHAR, score DOUBLE, label VARCHAR, embedding FLOAT[]"
_ROW = "seq BIGINT, arrived BIGINT, id VARCHAR, timestamp BIGINT"
_WITH_FEATURES = ("predictions", "reference")
_RECENT_COLUMNS = {
    "predictions": ["seq", "arrived", "id", "id_hash", *OUTPUTS, "label"],
    "labels": ["seq", "arrived", "id", "id_hash", "timestamp", "label"],
    "kpis": ["seq", "arrived", "name", "timestamp", "value"],
}
# DuckDB fills whatever it is allowed with its cache. A query holds a block or two of each column that it touches.
_MEGABYTES, _MEGABYTES_A_COLUMN, _IDLE_MEGABYTES = 176, 0.6, 8
_EMBEDDING_COLUMNS = 600  # A step of a query holds 2,048 rows, which is 32 MB of the longest embeddings.
_ALTERS_AT_ONCE = 25  # A transaction holds every version of a table that it has altered.
_SETTINGS: dict[str, Any] = {
    # Each query runs in its caller's thread. Handing out work costs a small one a fifth more, and a large one memory.
    "threads": 1,
    # A commit that also checkpoints can fail with its rows stored. `housekeep` does it once the senders are answered.
    "checkpoint_threshold": "1TB",
    "allocator_bulk_deallocation_flush_threshold": "32MB",
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}


def name_of(scan: Scan) -> str:
    return "kpis" if scan.table == "kpis" else f"{scan.table}_{scan.model}"


def query_of(db: Querier, scan: Scan, columns: Columns) -> str:
    return f"SELECT {', '.join(named(columns).values())} FROM {name_of(scan)} WHERE {db.condition(scan)}"


@contextlib.contextmanager
def sets_of(scan: Scan | None, db: DuckDBPyConnection) -> Iterator[None]:
    """Lets queries read the scan's sets. After an error, the caller closes the connection."""
    for name, table in scan.sets.items() if scan else ():
        db.register(name, table)
    yield
    for name in scan.sets if scan else ():
        db.unregister(name)


def _no_rows(scan: Scan, tables: ModelTables) -> pa.Table:
    """With the columns that are held in memory of a table's recent rows."""
    features = tables.columns.values() if scan.table == "predictions" else ()
    return tables.no_rows([*_RECENT_COLUMNS[scan.table], *features])


class File:
    """Any thread may read; only the writer's thread calls the methods that change things."""

    def __init__(self, path: Path | None) -> None:
        self._path, self.keys_swept_at = path, 0
        self._scratch = path and path.with_name(f"{path.name}.index")
        self._width = self._users = 0
        self._lock = threading.RLock()
        self.open()
        self._drop_unused_columns()

    def open(self) -> None:
        self._root = duckdb.connect(config=_SETTINGS)
        self._spare: list[DuckDBPyConnection] = []
        try:
            location = str(self._path or ":memory:").replace("'", "''")
            self._root.execute(f"ATTACH '{location}' AS driftline (ROW_GROUP_SIZE {ROW_GROUP})")
            if self._path:
                self._root.execute("SET temp_directory = ?", [f"{self._path}.tmp"])
            self._allow_memory()
            self._migrate()
            if self._scratch:
                shutil.rmtree(self._scratch, ignore_errors=True)  # A kill can leave a file there.
                self._scratch.mkdir(exist_ok=True)
        except (duckdb.Error, StoreUnavailable, OSError) as error:
            self._root.close()
            raise self.diagnosed(error) or StoreUnavailable(f"{self._path}: {error}") from None
        self._appender: Appender | None = None
        self._load()

    def diagnosed(self, error: Exception) -> StoreUnavailable | None:
        """DuckDB has no class of error for a held lock or a corrupt file, and Arrow passes its errors on as OSError."""
        if isinstance(error, StoreInUse | StoreCorrupt):
            return error
        if _LOCKED.search(str(error)):
            return StoreInUse(self._path)
        return StoreCorrupt(self._path, error) if _CORRUPT.search(str(error)) else None

    def close(self) -> None:
        self._root.close()

    def recover(self) -> bool:
        """After a failed checkpoint, as on a full disk, DuckDB refuses everything until it is reopened."""
        with contextlib.suppress(StoreUnavailable):
            return bool(self.ask("SELECT version FROM format"))
        with contextlib.suppress(StoreUnavailable):
            self.close()
            self.open()
            return True
        return False

    def release_cache(self) -> None:
        with self._lock:
            if not self._users:
                self._spare.clear()
                with contextlib.suppress(*STORAGE_ERRORS):  # It cannot be lowered while more is in use.
                    self._root.execute(f"SET memory_limit = '{_IDLE_MEGABYTES}MB'")
                self._allow_memory()

    def make_room(self, columns: int = 0, embeddings: bool = False) -> None:
        """Allows DuckDB the memory that the widest table needs."""
        if (width := columns + _EMBEDDING_COLUMNS * embeddings) > self._width:
            self._width = width
            self._allow_memory()

    def _allow_memory(self) -> None:
        self._root.execute(f"SET memory_limit = '{_MEGABYTES + _MEGABYTES_A_COLUMN * self._width:.0f}MB'")

    def log_bytes(self) -> int:
        """The size of the write-ahead log, which a checkpoint empties."""
        try:
            return Path(f"{self._path}.wal").stat().st_size
        except FileNotFoundError:
            return 0

    def ask(self, statement: str, *values: Any) -> list[Any]:
        with self.cursor(keep=True) as db:
            return db.execute(statement, values).fetchall()

    @contextlib.contextmanager
    def cursor(self, scan: Scan | None = None, keep: bool = False) -> Iterator[DuckDBPyConnection]:
        """`keep` is for a caller that reads all of its result. Opening a cursor costs as much as a small query."""
        with self._lock:
            self._users += 1
            spare = self._spare
            cursor = spare.pop() if spare else None
        try:
            with contextlib.ExitStack() as closing:
                cursor = cursor or self._root.cursor().execute("USE driftline")
                closing.callback(cursor.close)
                with sets_of(scan, cursor):
                    yield cursor
                if keep:
                    closing.pop_all()
                    spare.append(cursor)
        except STORAGE_ERRORS as error:
            raise self.diagnosed(error) or StoreUnavailable(f"the event store failed: {error}") from error
        except (duckdb.Error, OSError) as error:
            if known := self.diagnosed(error):
                raise known from error
            raise
        finally:
            with self._lock:
                self._users -= 1

    def batches(self, query: str, rows: int, scan: Scan | None = None) -> Iterator[pa.Table]:
        with self.cursor(scan, keep=True) as db:
            for batch in db.sql(query).to_arrow_reader(rows):
                yield pa.Table.from_batches([batch])

    @contextlib.contextmanager
    def transaction(self) -> Iterator[DuckDBPyConnection]:
        with self.cursor() as cursor:  # Closing it rolls back whatever was not committed.
            cursor.begin()
            yield cursor
            cursor.commit()

    @contextlib.contextmanager
    def appending(self) -> Iterator[Appender]:
        """A transaction on a connection that is kept for as long as nothing fails."""
        appender, self._appender = self._appender or Appender(self._root.cursor().execute("USE driftline")), None
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(appender.db.close)
            appender.db.begin()
            yield appender
            appender.db.commit()
            on_failure.pop_all()
        self._appender = appender

    def _migrate(self) -> None:
        with self.transaction() as db:
            db.execute("CREATE TABLE IF NOT EXISTS format AS SELECT 0 AS version")
            [(version,)] = db.execute("SELECT version FROM format").fetchall()
            if version > len(MIGRATIONS):
                raise StoreUnavailable("written by a newer release of Driftline; upgrade to open it")
            for step in MIGRATIONS[version:]:
                db.execute(step)
                db.execute("UPDATE format SET version = version + 1")

    def _drop_unused_columns(self) -> None:
        """Those of forgotten features are empty, yet slow every write. They can go only while no query is running."""
        unused = """SELECT table_name, column_name FROM duckdb_columns() JOIN model_columns ON name IS NULL
            AND column_name = 'c' || position AND table_name IN ('predictions_' || model, 'reference_' || model)"""
        with contextlib.suppress(StoreUnavailable):  # A full disk must not keep the service from starting.
            # Listing the catalogue is slow, and seldom needed.
            found = self.ask("SELECT 1 FROM model_columns WHERE name IS NULL LIMIT 1") and self.ask(unused)
            for part in in_parts(found, _ALTERS_AT_ONCE):
                with self.transaction() as db:
                    for table, column in part:
                        db.execute(f"ALTER TABLE {table} DROP COLUMN {column}")
            if found:
                self.ask("CHECKPOINT")

    def _load(self) -> None:
        self.cache = Cache(self.batches, self._scratch)
        columns: defaultdict[int, dict[str, str]] = defaultdict(dict)
        # The column of a feature that was erased stays, without a name.
        for id_, position, name in self.ask("SELECT * FROM model_columns WHERE name IS NOT NULL ORDER BY position"):
            columns[id_][name] = f"c{position}"
        self.models = {name: ModelTables(id_, columns[id_]) for id_, name in self.ask("SELECT id, name FROM models")}
        kpis = self._start_recent(Scan("kpis"), ModelTables(0))
        newest = {Source("kpi", name): bound.seq for name, bound in kpis.items()}
        for name, model in self.models.items():
            bounds = (self._start_recent(scan, model) for scan in (model.predictions, model.labels))
            newest[Source("model", name)] = max((b.seq for each in bounds for b in each.values()), default=0)
            vectors = (f"SELECT 1 FROM {table}_{model.id} WHERE embedding NOT NULL" for table in _WITH_FEATURES)
            self.make_room(len(model.columns), bool(self.ask(f"{' UNION ALL '.join(vectors)} LIMIT 1")))
        self.newest = newest
        """The `seq` of each source's newest row. Rows are numbered in the order in which they were committed."""

    def _start_recent(self, scan: Scan, tables: ModelTables) -> dict[Any, Bound]:
        """No stored row is held in memory at first. Gives their bounds."""
        key, groups = ("name", "GROUP BY name") if scan.table == "kpis" else ("NULL", "")
        found = self.ask(f"SELECT {key}, max(seq), max({scan.time}) FROM {name_of(scan)} {groups}")
        bounds = {name: Bound(seq, time) for name, seq, time in found if seq is not None}
        self.cache.recent[name_of(scan)] = RecentRows(_no_rows(scan, tables), bounds)
        return bounds

    def prepare(self, name: str, columns: Sequence[str]) -> None:
        """Make sure that a model exists and has these feature and probability columns."""
        known = self.models.get(name)
        if known is None:
            check_room(len(self.models))
        tables = known or ModelTables(max((model.id for model in self.models.values()), default=0) + 1)
        added = [column for column in columns if column not in tables.columns]
        if known and not added:
            return
        check_width([*tables.columns, *added])
        if not known:
            return self._add_columns(name, tables, added)
        for part in in_parts(added, _ALTERS_AT_ONCE):
            self._add_columns(name, self.models[name], part)
        # Replaying a change of schema is the least used part of DuckDB's recovery, so get it out of the log.
        with contextlib.suppress(StoreUnavailable):
            self.ask("CHECKPOINT")

    def _add_columns(self, name: str, tables: ModelTables, added: list[str]) -> None:
        """Makes the tables too, for a new model."""
        [(taken,)] = self.ask("SELECT count(*) FROM model_columns WHERE model = ?", tables.id)
        positions = dict(enumerate(added, taken))
        definitions = [f"c{at} {'VARCHAR' if c.startswith(TEXT) else 'DOUBLE'}" for at, c in positions.items()]
        with self.transaction() as db:
            if name in self.models:
                for table in _WITH_FEATURES:
                    db.execute(
                        "".join(f"ALTER TABLE {table}_{tables.id} ADD COLUMN {column};" for column in definitions)
                    )
            else:
                rest = ", ".join([_OUTPUTS, *definitions])
                db.execute("INSERT INTO models VALUES (?, ?)", [tables.id, name])
                db.execute(f"CREATE TABLE predictions_{tables.id} ({_ROW}, id_hash UBIGINT, content UBIGINT, {rest})")
                db.execute(f"CREATE TABLE reference_{tables.id} ({_ROW}, upload VARCHAR, {rest})")
                db.execute(f"CREATE TABLE labels_{tables.id} ({_ROW}, id_hash UBIGINT, label VARCHAR)")
            if added:
                db.execute("INSERT INTO model_columns SELECT ?, unnest(?), unnest(?)", [tables.id, [*positions], added])
        grown = ModelTables(tables.id, {**tables.columns, **{column: f"c{at}" for at, column in positions.items()}})
        for scan in (grown.predictions, grown.labels):
            recent, table, empty = self.cache.recent, name_of(scan), _no_rows(scan, grown)
            recent[table] = recent[table].with_columns(empty) if name in self.models else RecentRows(empty, {})
        self.replace(name, grown)
        self.newest = {Source("model", name): 0} | self.newest

    def replace(self, model: str, tables: ModelTables) -> None:
        self.models = self.models | {model: tables}

    def forget(self, source: Source) -> None:
        self._appender = None
        self.models = {name: tables for name, tables in self.models.items() if Source("model", name) != source}
        self.newest = {other: seq for other, seq in self.newest.items() if other != source}
