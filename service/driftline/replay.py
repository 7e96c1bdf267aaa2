"""Runs files through the service's own stores and engine, on the files' own clock, and keeps nothing."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pyarrow.compute as pc

from driftline.config import Config
from driftline.core import Driftline
from driftline.domain.alerts import Alert
from driftline.domain.incidents import incidents_of
from driftline.domain.rows import SCHEMAS, Kind
from driftline.domain.series import Series
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, as_datetime, micros
from driftline.engine.status import SourceStatus
from driftline.ingest import BadInput, Dialect, ParsedRows, RowError, read_file
from driftline.ingest.files import files_in
from driftline.store.errors import LimitReached
from driftline.store.events import ReferencePart, Write
from driftline_detectors.checks import CHECKS

_MOST_ERRORS = 100


@dataclass
class Replayed:
    alerts: list[Alert] = field(default_factory=list)
    owners: dict[str, str | None] = field(default_factory=dict)
    """By incident."""
    series: list[tuple[str, Series]] = field(default_factory=list)
    statuses: dict[Source, SourceStatus] = field(default_factory=dict)
    zones: dict[Source, ZoneInfo] = field(default_factory=dict)
    rows: Counter[Kind] = field(default_factory=Counter)
    rejected: Counter[Path] = field(default_factory=Counter)
    undated: Counter[Path] = field(default_factory=Counter)
    errors: list[tuple[Path, RowError]] = field(default_factory=list)
    unevaluated: list[str] = field(default_factory=list)
    """Each limit or check that may have hidden an alert, and why."""
    start: int = FOREVER
    end: int = -FOREVER


def replay(
    config: Config,
    files: Mapping[Kind, Sequence[Path]],
    model: str,
    window: timedelta | None,
    now: datetime,
    then: Callable[[Driftline], None] | None = None,
) -> Replayed:
    """`then` may read the stores before they are thrown away."""
    result = Replayed()
    # The window given for this replay wins over the file's, which would win over one set as if through the API.
    given = {"window": window} if window else {}
    models = {name: block.model_copy(update=given) for name, block in config.models.items()}
    config = config.model_copy(update={"notify": [], "models": models})
    with tempfile.TemporaryDirectory(prefix="driftline-replay-") as folder:
        core = Driftline(config, Path(folder), lambda: now, durable=False)
        try:
            for kind in SCHEMAS:
                _load(core, kind, files.get(kind, ()), model, now, result)
            for source in core.events.newest():
                if given and source.kind == "model":
                    core.configure(source.name, given)
            _run(core, result)
            if then:
                then(core)
        except LimitReached as error:
            raise BadInput(str(error)) from None
        finally:
            core.close()
    return result


def _load(core: Driftline, kind: Kind, paths: Sequence[Path], model: str, now: datetime, result: Replayed) -> None:
    def dialect_of(name: str | None) -> Dialect:
        return core.config.dialect if name is None else core.settings(name).dialect

    parts: Counter[str | None] = Counter()
    for path in files_in(paths):
        usable = 0
        for name, batch in _naming(path, read_file(path, kind, dialect_of, now, model=model)):
            table, usable = batch.table, usable + batch.table.num_rows
            if batch.rejected:
                result.rejected[path] += batch.rejected
                result.errors += [(path, error) for error in batch.errors][: _MOST_ERRORS - len(result.errors)]
            if not table.num_rows:
                continue
            parts[name] += 1
            part = ReferencePart("replay", parts[name], last=False) if kind == "reference" else None
            receipt = core.events.write(Write(kind, name, table, micros(now), part=part)).result()
            result.rows[kind] += receipt.accepted
            if kind in ("predictions", "kpis"):
                result.undated[path] += table["timestamp"].null_count
                times = pc.min_max(table["timestamp"].fill_null(micros(now))).as_py()
                result.start, result.end = min(result.start, times["min"]), max(result.end, times["max"])
        if not usable and path in result.rejected:
            first = next((f"; row {error.row}: {error.detail}" for at, error in result.errors if at == path), "")
            raise BadInput(f"{path}: no row is usable{first}")
    for name, count in parts.items() if kind == "reference" else ():
        last = ReferencePart("replay", count + 1)
        core.events.write(Write(kind, name, SCHEMAS[kind].empty_table(), micros(now), part=last)).result()


def _naming(path: Path, batches: Iterator[tuple[str | None, ParsedRows]]) -> Iterator[tuple[str | None, ParsedRows]]:
    try:
        yield from batches
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None


def _run(core: Driftline, result: Replayed) -> None:
    if result.end == -FOREVER:
        raise BadInput("there is nothing to replay: give predictions or KPI points")
    core.monitor.evaluate(as_datetime(result.end), replay_end=result.end)
    with core.state.read() as state:
        result.alerts = state.alerts.find()[::-1]
    result.owners = {incident.id: core.owner_of(incident) for incident in incidents_of(result.alerts)}
    result.statuses = {source: status for source, status in core.statuses().items() if core.has_rows(source)}
    result.unevaluated = list(_unevaluated(core, result.statuses))
    for source in result.statuses:
        result.zones[source] = ZoneInfo("UTC") if core.progress(source).utc_dates else core.settings_of(source).zone
        if source.kind == "model":
            result.series += [(source.name, series) for series in core.series(source, (-FOREVER, FOREVER))]


def _unevaluated(core: Driftline, statuses: Mapping[Source, SourceStatus]) -> Iterator[str]:
    configured = [Source("model", name) for name in core.config.models] + [Source("kpi", n) for n in core.config.kpis]
    check = next(name for name, each in CHECKS.items() if each.configured)
    for source in sorted({*statuses, *configured}):
        settings, status = core.settings_of(source), statuses.get(source)
        if status and status.error:
            yield f"{source.name} was not fully judged: {status.error}"
        elif settings.limits and settings.check(check).enabled and not settings.archived:
            if status is None or check not in status.checks:
                hint = "; --model names the model of rows that have no model column" * (source.kind == "model")
                yield f"the limits of {source.name} could not be judged: the files have no rows for it{hint}"
            elif status.checks[check].status == "unknown":
                yield f"a limit of {source.name} could not be judged: {status.checks[check].reason}"
