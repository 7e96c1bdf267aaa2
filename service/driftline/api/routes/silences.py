"""Routes for silences, which mute the notifications of the alerts that they match."""

from collections.abc import Iterator
from functools import partial
from operator import attrgetter
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from fastapi import APIRouter, HTTPException
from pydantic import Field, field_validator, model_validator

from driftline.api import schemas
from driftline.api.access import Caller, Operator, Reader
from driftline.api.incident_view import silence_json
from driftline.api.inputs import Cursor, JsonObject, Limit, Moment, Position, instant, json_body, page, place
from driftline.api.routes.actions import By, Signed
from driftline.api.service import Running
from driftline.config.sources import CheckName
from driftline.config.values import Block, Duration, suggestion
from driftline.config.wording import listed
from driftline.core import Driftline
from driftline.domain.alerts import Matcher, Silence
from driftline.domain.sources import Source
from driftline.domain.times import DAY, micros
from driftline.ingest import canonical

router = APIRouter(prefix="/v1", tags=["Handling"])

_LONGEST_SILENCE = 366 * DAY
# It names no model, so that every installation accepts it.
_EXAMPLE_SILENCE = {"matcher": {"subject": "age"}, "duration": "2h", "comment": "a new survey"}
_State = Literal["active", "ended", ""]
_Name = Annotated[str, Field(min_length=1, max_length=1000)]


class NewMatcher(Block):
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


class NewSilence(Signed):
    matcher: NewMatcher
    duration: Duration | None = None
    until: Moment | None = None

    @model_validator(mode="after")
    def _ends(self) -> Self:
        if (self.duration is None) == (self.until is None):
            raise ValueError("give either a duration, such as 2h, or a time as until")
        return self


def _new_silence_body() -> dict[str, Any]:
    schema = NewSilence.model_json_schema()
    schema["properties"]["matcher"] = schema.pop("$defs")["NewMatcher"]
    return json_body(schema | {"example": _EXAMPLE_SILENCE})


def _refuse_unmatchable(core: Driftline, caller: Caller, matcher: NewMatcher) -> None:
    """A silence with a misspelt name would leave its author believing that nobody will be paged."""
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


@router.get("/silences", response_model=schemas.Page[schemas.Silence])
def list_silences(
    caller: Reader, service: Running, state: _State = "", limit: Limit = 100, cursor: Cursor = None
) -> Any:
    """Newest first."""
    shown = partial(silence_json, now=micros(service.core.clock()))
    key = attrgetter("created_at", "id")

    def visible(before: tuple[int, str] | None) -> Iterator[Silence]:
        while found := stored.silences.find(before, max(limit + 1, 100)):
            yield from (s for s in found if caller.sees(s.matcher.model) and state in ("", shown(s)["state"]))
            before = key(found[-1])

    with service.core.state.read() as stored:
        return page(visible(place(cursor, tuple[Position, str])), limit, key, shown)


@router.post("/silences", response_model=schemas.Silence, openapi_extra=_new_silence_body())
def add_silence(caller: Operator, service: Running, body: JsonObject) -> Any:
    """Holds back messages about the alerts that match. Whatever still fires when it ends is sent then."""
    core, given = service.core, NewSilence.model_validate(body)
    caller.require(given.matcher.model)
    now = micros(core.clock())
    until = instant(given.until, ZoneInfo(core.config.timezone)) if given.until else now
    until += micros(given.duration) if given.duration else 0
    if not now < until <= now + _LONGEST_SILENCE:
        raise HTTPException(422, "a silence must end in the future, and within a year")
    _refuse_unmatchable(core, caller, given.matcher)
    matcher = Matcher(**given.matcher.model_dump())
    return silence_json(core.triage.silence(matcher, until, caller.signature(given.by), given.comment), now)


@router.delete("/silences/{id}", status_code=204)
def end_silence(caller: Operator, service: Running, id: str, by: By = None) -> None:
    """Ends it now. It stays in the list."""
    with service.core.state.read() as stored:
        silence = stored.silences.get(id)
    if silence is None or not caller.sees(silence.matcher.model):
        raise HTTPException(404, "there is no such silence")
    service.core.triage.end_silence(silence, caller.signature(by))
