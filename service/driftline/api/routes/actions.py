"""Routes by which responders act on alerts: acknowledging, accepting a new normal, and giving feedback."""

from dataclasses import asdict, replace
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query
from pydantic import Field

from driftline.api import schemas
from driftline.api.access import Anyone, Operator, Reader
from driftline.api.incident_view import action_redactor
from driftline.api.inputs import Cursor, JsonObject, Limit, Position, json_body, page, place
from driftline.api.service import Running
from driftline.config.values import Block
from driftline.domain.alerts import Action, Verdict, definition_of
from driftline.domain.times import micros
from driftline.engine.acceptance import NothingToAccept
from driftline.store.state.actions import ActionRecord

router = APIRouter(prefix="/v1", tags=["Handling"])

_WHO = "Who is acting. Where tokens are set, the token's name is recorded instead."
By = Annotated[str | None, Query(max_length=200, description=_WHO)]


class Signed(Block):
    by: str | None = Field(None, max_length=200, description=_WHO)
    comment: str | None = Field(None, max_length=2000)


class NewMark(Signed):
    verdict: Verdict


_SIGNED_BODY = json_body(Signed.model_json_schema(), required=False)
_MARK_BODY = json_body(NewMark.model_json_schema())


@router.get("/me", response_model=schemas.Me)
def get_me(caller: Anyone) -> Any:
    """Whom the token stands for."""
    models = None if caller.models is None else sorted(caller.models)
    return {"name": caller.name, "role": caller.role, "models": models, "tokens_required": caller.name is not None}


@router.post("/incidents/{id}/acknowledge", response_model=schemas.Incident, openapi_extra=_SIGNED_BODY)
def acknowledge_incident(caller: Operator, service: Running, id: str, body: JsonObject) -> Any:
    """Says that someone is on it, here and in the on-call services that were paged. Several people may."""
    incident, given = service.incident(caller, id), Signed.model_validate(body)
    service.core.triage.acknowledge(incident, caller.signature(given.by), given.comment)
    return service.shown_incident(caller, service.incident(caller, id))


@router.post("/incidents/{id}/accept", response_model=schemas.Incident, openapi_extra=_SIGNED_BODY)
def accept_incident(caller: Operator, service: Running, id: str, body: JsonObject) -> Any:
    """Makes this incident's change the new normal. Other incidents go on."""
    incident, given = service.incident(caller, id), Signed.model_validate(body)
    try:
        service.core.acceptances.accept_incident(incident, caller.signature(given.by), given.comment)
    except NothingToAccept as reason:
        raise HTTPException(409, str(reason)) from None
    return service.shown_incident(caller, service.incident(caller, id))


@router.delete("/incidents/{id}/accept", response_model=schemas.Incident)
def undo_acceptance(caller: Operator, service: Running, id: str, by: By = None) -> Any:
    """Goes back to the old normal. What still differs from it fires again."""
    try:
        service.core.acceptances.undo(service.incident(caller, id), caller.signature(by))
    except NothingToAccept as reason:
        raise HTTPException(409, str(reason)) from None
    return service.shown_incident(caller, service.incident(caller, id))


@router.post("/alerts/{id}/feedback", response_model=schemas.Alert, openapi_extra=_MARK_BODY)
def mark_alert(caller: Operator, service: Running, id: str, body: JsonObject) -> Any:
    """Marks it false or expected, which raises the `tolerance` of its check for its model or KPI."""
    alert, given = service.alert(caller, id), NewMark.model_validate(body)
    now = micros(service.core.clock())
    service.core.mark(alert, Action(given.verdict, now, caller.signature(given.by), given.comment))
    return service.shown(caller, service.alert(caller, id))


@router.delete("/alerts/{id}/feedback", status_code=204)
def unmark_alert(caller: Operator, service: Running, id: str, by: By = None) -> None:
    """Takes the mark away, and its effect."""
    if (alert := service.alert(caller, id)).mark:
        service.core.mark(alert, Action("unmarked", micros(service.core.clock()), caller.signature(by)))


@router.get("/feedback", response_model=schemas.Page[schemas.Mark])
def list_marks(
    caller: Reader, service: Running, model: str = "", kpi: str = "", limit: Limit = 100, cursor: Cursor = None
) -> Any:
    """The marks that stand, newest first, each with its effect."""

    def shown(mark: ActionRecord) -> dict[str, Any]:
        tolerance = service.core.settings_of(mark.source).check(mark.check or "").tolerance
        effect = f"a change must go {tolerance:g} times as far before {mark.check} alerts for {mark.source.name}"
        if definition_of(mark.check or "").configured:
            effect = "a limit that you set stays where it is, and only a sampled figure must cross it more surely"
        return _record_json(mark) | {"verdict": mark.action.kind, "tolerance": tolerance, "effect": effect}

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
    redact = action_redactor(service.core, caller)
    shown = (replace(record, action=redact(record.source.name, record.action)) for record in found)
    return page(shown, limit, lambda record: record.number, _record_json)


def _record_json(record: ActionRecord) -> dict[str, Any]:
    source = {"model": None, "kpi": None, record.source.kind: record.source.name}
    return asdict(record.action) | source | {"alert": record.alert, "check": record.check}
