"""Routes by which people handle alerts."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from fastapi import APIRouter, HTTPException, Query
from pydantic import Field, field_validator, model_validator

from driftline.api import schemas
from driftline.api.access import Anyone, Caller, Operator, Reader
from driftline.api.incident_view import action_viewer, silence_json
from driftline.api.inputs import Cursor, JsonObject, Limit, Moment, Position, instant, json_body, page, place
from driftline.api.service import Running
from driftline.config.block import Block
from driftline.config.values import Duration, suggestion
from driftline.config.watched import CheckName
from driftline.config.wording import listed
from driftline.core import Driftline
from driftline.domain.alerts import Action, Matcher, Silence, Verdict
from driftline.domain.sources import Source
from driftline.domain.times import DAY, micros
from driftline.ingest import canonical
from driftline.store.state.actions import Entry

router = APIRouter(prefix="/v1", tags=["Handling"])

_LONGEST_SILENCE = 366 * DAY
# It names no model, so that every installation accepts it.
_EXAMPLE_SILENCE = {
    "matcher": {"check": "feature_drift", "subject": "age"},
    "duration": "2h",
    "comment": "a new survey",
}
_WHO = "Who is acting. Where tokens are set, the token's name is recorded instead."
_By = Annotated[str | None, Query(max_length=200, description=_WHO)]
_Name = Annotated[str, Field(min_length=1, max_length=1000)]


class Signed(Block):
    by: str | None = Field(None, max_length=200, description=_WHO)
    comment: str | None = Field(None, max_length=2000)


class Marking(Signed):
    verdict: Verdict


class Matching(Block):
    model: _Name | None = None
    kpi: _Name | None = None
    check: CheckName | None = None
    subject: _Name | None = None
    labels: dict[_Name, _Name] | None = Field(None, max_length=20, description="An alert must have each of these.")

    @field_validator("subject", mode="before")
    @classmethod
    def _as_text(cls, subject: object) -> object:
        return canonical(subject) if isinstance(subject, int | float) else subject

    @model_validator(mode="after")
    def _can_match(self) -> Self:
        if not self.model_fields_set - {"labels"}:
            raise ValueError("name a model, kpi, check or subject")
        if self.model and self.kpi:
            raise ValueError("an alert is a model's or a KPI's, so name only one of them")
        return self


class Silencing(Signed):
    matcher: Matching
    duration: Duration | None = None
    until: Moment | None = None

    @model_validator(mode="after")
    def _ends(self) -> Self:
        if (self.duration is None) == (self.until is None):
            raise ValueError("give either a duration, such as 2h, or a time as until")
        return self


def _silencing_body() -> dict[str, Any]:
    schema = Silencing.model_json_schema()
    schema["properties"]["matcher"] = schema.pop("$defs")["Matching"]
    return json_body(schema | {"example": _EXAMPLE_SILENCE})


def _refuse_unmatchable(core: Driftline, caller: Caller, matcher: Matching) -> None:
    """A silence with a misspelt name would leave its maker believing that nobody will be paged."""
    if not (name := matcher.model or matcher.kpi):
        return
    source = Source("model" if matcher.model else "kpi", name)
    known = [each.name for each in core.sources() if each.kind == source.kind and caller.sees_source(each)]
    if name not in known:
        raise HTTPException(422, f"there is no {'model' if matcher.model else 'KPI'} '{name}'{suggestion(name, known)}")
    if matcher.kpi and matcher.subject not in (None, name):
        raise HTTPException(422, "the subject of a KPI's alerts is its name, so leave `subject` out")
    if matcher.kpi and matcher.check and matcher.check not in (checks := list(core.status(source).checks)):
        raise HTTPException(422, f"a KPI has no check '{matcher.check}'; it has {listed(checks)}")


@router.get("/me", response_model=schemas.Me)
def get_me(caller: Anyone) -> Any:
    """Whom the token stands for."""
    models = None if caller.models is None else sorted(caller.models)
    return {"name": caller.name, "role": caller.role, "models": models, "tokens_required": caller.name is not None}


@router.post(
    "/incidents/{id}/acknowledge",
    response_model=schemas.Incident,
    openapi_extra=json_body(Signed.model_json_schema(), required=False),
)
def acknowledge_incident(caller: Operator, service: Running, id: str, body: JsonObject) -> Any:
    """Says that someone is on it, here and in the on-call services that were paged. Several people may."""
    incident, given = service.incident(caller, id), Signed.model_validate(body)
    service.core.handling.acknowledge(incident, caller.signature(given.by), given.comment)
    return service.shown_incident(caller, service.incident(caller, id))


@router.get("/silences", response_model=schemas.Page[schemas.Silence])
def list_silences(
    caller: Reader,
    service: Running,
    state: Literal["active", "ended", ""] = "",
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Any:
    """Newest first."""
    now = micros(service.core.clock())

    def key(silence: Silence) -> tuple[int, str]:
        return silence.created_at, silence.id

    def visible(before: tuple[int, str] | None) -> Iterator[Silence]:
        while found := stored.silences.find(before, max(limit + 1, 100)):
            yield from (
                s for s in found if caller.sees(s.matcher.model) and state in ("", silence_json(s, now)["state"])
            )
            before = key(found[-1])

    with service.core.state.read() as stored:
        return page(visible(place(cursor, tuple[Position, str])), limit, key, lambda each: silence_json(each, now))


@router.post("/silences", response_model=schemas.Silence, openapi_extra=_silencing_body())
def add_silence(caller: Operator, service: Running, body: JsonObject) -> Any:
    """Holds back messages about the alerts that match. Whatever still fires when it ends is sent then."""
    core, given = service.core, Silencing.model_validate(body)
    caller.require(given.matcher.model)
    now = micros(core.clock())
    until = instant(given.until, ZoneInfo(core.config.timezone)) if given.until else now
    until += micros(given.duration) if given.duration else 0
    if not now < until <= now + _LONGEST_SILENCE:
        raise HTTPException(422, "a silence must end in the future, and within a year")
    _refuse_unmatchable(core, caller, given.matcher)
    matcher = Matcher(**given.matcher.model_dump())
    return silence_json(core.handling.silence(matcher, until, caller.signature(given.by), given.comment), now)


@router.delete("/silences/{id}", status_code=204)
def end_silence(caller: Operator, service: Running, id: str, by: _By = None) -> None:
    """Ends it now. It stays in the list."""
    with service.core.state.read() as stored:
        silence = stored.silences.get(id)
    if silence is None or not caller.sees(silence.matcher.model):
        raise HTTPException(404, "there is no such silence")
    service.core.handling.end_silence(silence, caller.signature(by))


@router.post(
    "/alerts/{id}/feedback", response_model=schemas.Alert, openapi_extra=json_body(Marking.model_json_schema())
)
def mark_alert(caller: Operator, service: Running, id: str, body: JsonObject) -> Any:
    """Marks it false or expected, which raises the `tolerance` of its check for its model or KPI."""
    alert, given = service.alert(caller, id), Marking.model_validate(body)
    now = micros(service.core.clock())
    service.core.mark(alert, Action(given.verdict, now, caller.signature(given.by), given.comment))
    return service.shown(caller, service.alert(caller, id))


@router.delete("/alerts/{id}/feedback", status_code=204)
def unmark_alert(caller: Operator, service: Running, id: str, by: _By = None) -> None:
    """Takes the mark away, and its effect."""
    if (alert := service.alert(caller, id)).mark:
        service.core.mark(alert, Action("unmarked", micros(service.core.clock()), caller.signature(by)))


@router.get("/feedback", response_model=schemas.Page[schemas.Mark])
def list_marks(
    caller: Reader, service: Running, model: str = "", kpi: str = "", limit: Limit = 100, cursor: Cursor = None
) -> Any:
    """The marks that stand, newest first, each with its effect."""

    def shown(mark: Entry) -> dict[str, Any]:
        tolerance = service.core.settings_of(mark.source).check(mark.check or "").tolerance
        effect = f"a change must go {tolerance:g} times as far before {mark.check} alerts for {mark.source.name}"
        if mark.check == "limit":
            effect = "a limit that you set stays where it is, and only a sampled figure must cross it more surely"
        return _entry(mark) | {"verdict": mark.action.kind, "tolerance": tolerance, "effect": effect}

    with service.core.state.read() as stored:
        found = stored.actions.marks(caller.sources_among(model, kpi), place(cursor, Position), limit + 1)
    return page(found, limit, lambda mark: mark.number, shown)


@router.get("/actions", response_model=schemas.Page[schemas.Action])
def list_actions(
    caller: Reader, service: Running, model: str = "", kpi: str = "", limit: Limit = 100, cursor: Cursor = None
) -> Any:
    """Who acknowledged, silenced, marked or accepted what, newest first."""
    with service.core.state.read() as stored:
        found = stored.actions.find(caller.sources_among(model, kpi), place(cursor, Position), limit + 1)
    seen = action_viewer(service.core, caller)
    shown = (replace(entry, action=seen(entry.source.name, entry.action)) for entry in found)
    return page(shown, limit, lambda entry: entry.number, _entry)


def _entry(entry: Entry) -> dict[str, Any]:
    source = {"model": None, "kpi": None, entry.source.kind: entry.source.name}
    return asdict(entry.action) | source | {"alert": entry.alert, "check": entry.check}
