"""What the routes of models and of KPIs share: status, points, and accepting a new normal."""

from collections.abc import Iterator
from dataclasses import asdict
from datetime import tzinfo
from functools import partial
from itertools import pairwise
from typing import Any

from pydantic import Field

from driftline.api.access import Caller
from driftline.api.inputs import Moment, Position, instant, json_body, page, place
from driftline.api.routes.actions import Signed
from driftline.api.service import Service
from driftline.core import Driftline
from driftline.domain.series import Point
from driftline.domain.sources import Source
from driftline.domain.times import DAY, FOREVER, SECOND
from driftline.engine.disclosure import shown_series
from driftline.engine.series import Selection, read_series, read_sizes
from driftline.engine.status import SourceStatus
from driftline.store.events import Span

_Keyed = tuple[tuple[int, str, str], str | None, Point]


class Accept(Signed):
    since: Moment | None = Field(None, description="When the new normal began; by default, when the alerts did.")


ACCEPT_BODY = json_body(Accept.model_json_schema(), required=False)


def accept(service: Service, caller: Caller, source: Source, body: dict[str, Any], zone: tzinfo) -> dict[str, Any]:
    given = Accept.model_validate(body)
    since = instant(given.since, zone) if given.since else None
    resolved = service.core.accept(source, since, caller.signature(given.by), given.comment)
    return {"resolved": [service.shown(caller, alert) for alert in resolved]}


def describe(source: Source, status: SourceStatus) -> dict[str, Any]:
    maturity = status.labels_mature_after
    return asdict(status) | {
        "name": source.name,
        "grace_seconds": status.grace / SECOND,
        "labels_mature_after_seconds": None if maturity is None else maturity / SECOND,
    }


def points_page(
    core: Driftline, source: Source, span: Span, limit: int, cursor: str | None, selection: Selection, fewest: int
) -> dict[str, Any]:
    """Oldest first; within one time, by name and subject."""
    after = place(cursor, tuple[Position, str, str])
    span = (max(span[0], after[0]), span[1]) if after else span

    def points() -> Iterator[_Keyed]:
        for part in _growing_parts(core, source, span):
            with core.state.read() as state:
                stored = read_series(state, source, part, selection)
                shown = shown_series(
                    stored, partial(read_sizes, state, source, part, selection.slice_name, True), fewest
                )
            found = [
                ((point.time, series.name, series.subject or ""), series.subject, point)
                for series in shown
                for point in series.points
            ]
            yield from sorted((each for each in found if not after or each[0] > after), key=lambda each: each[0])

    return page(points(), limit, lambda each: each[0], _shown)


def _growing_parts(core: Driftline, source: Source, span: Span) -> Iterator[Span]:
    """A day of data, then one, two, four and so on, so that a page reads little more of a history than it shows."""
    days = core.events.activity(source, span, FOREVER, DAY)["first"].to_pylist() if core.has_rows(source) else []
    return pairwise([span[0], *(days[2**n] for n in range(max(len(days) - 1, 0).bit_length())), span[1]])


def _shown(keyed: _Keyed) -> dict[str, Any]:
    (time, name, _), subject, point = keyed
    parts = {"season": _minus(point.expected, point.level), "residual": _minus(point.value, point.expected)}
    return {"timestamp": time, "name": name, "subject": subject} | point._asdict() | parts


def _minus(a: float | None, b: float | None) -> float | None:
    return None if a is None or b is None else a - b
