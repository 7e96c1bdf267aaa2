"""Routes that accept one incident's change as the new normal, and undo that."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query

from driftline.api import schemas
from driftline.api.access import Operator
from driftline.api.handling import Signed
from driftline.api.inputs import JsonObject, json_body
from driftline.api.service import Running
from driftline.engine.acceptance import NothingToAccept

router = APIRouter(prefix="/v1/incidents/{id}/accept", tags=["Handling"])


@router.post("", response_model=schemas.Incident, openapi_extra=json_body(Signed.model_json_schema(), required=False))
def accept_incident(caller: Operator, service: Running, id: str, body: JsonObject) -> Any:
    """Makes this incident's change the new normal. Other incidents go on."""
    incident, given = service.incident(caller, id), Signed.model_validate(body)
    try:
        service.core.acceptances.accept_incident(incident, caller.signature(given.by), given.comment)
    except NothingToAccept as reason:
        raise HTTPException(409, str(reason)) from None
    return service.shown_incident(caller, service.incident(caller, id))


@router.delete("", response_model=schemas.Incident)
def undo_acceptance(
    caller: Operator, service: Running, id: str, by: Annotated[str | None, Query(max_length=200)] = None
) -> Any:
    """Goes back to the old normal. What still differs from it fires again."""
    try:
        service.core.acceptances.undo(service.incident(caller, id), caller.signature(by))
    except NothingToAccept as reason:
        raise HTTPException(409, str(reason)) from None
    return service.shown_incident(caller, service.incident(caller, id))
