"""The review queue."""

from dataclasses import asdict, replace
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, Field

from driftline.analysis.examples import nested
from driftline.analysis.review import Answer, ReviewQueue
from driftline.api import inputs, schemas
from driftline.api.access import Operator
from driftline.api.inputs import Cursor, From, JsonObject, Limit, Moment, Position, To, json_body, page, place, span_of
from driftline.api.queues import SAMPLES
from driftline.api.routes.insight import Row, look_at
from driftline.api.service import Running
from driftline.config.values import TaskName
from driftline.domain.sources import Source
from driftline.domain.times import micros
from driftline.ingest import read_body
from driftline.store.state.reviews import Status
from driftline_detectors.auxiliary.active_learning import CannotPick, Reason

router = APIRouter(prefix="/v1/models/{model}/review", tags=["Review"])

_MOST = 1000
_NAMED = {"reason": "chosen", "detail": "asked for by its id", "priority": None}

_REVIEWER = "Any name that tells apart people who share a token, or have none. Each gets different rows."
Reviewer = Annotated[str | None, Query(max_length=100, pattern=r"^[^\x00-\x1f]*$", description=_REVIEWER)]
AnyReason = Reason | Literal["chosen"]


class Offered(Row):
    proba: dict[str, float]
    features: dict[str, float | str]
    reason: AnyReason
    detail: str
    priority: float | None = Field(description="From 0 to 1, by the measure that `reason` names.")


class Queue(schemas.Page[Offered]):
    task: TaskName | None = None
    positive_class: str | None = None
    classes: list[str] = Field([], description="Those known so far, from predictions, labels and reviews.")
    held_by_others: int = Field(0, description="Unlabelled rows that are in other people's queues.")


class Given(BaseModel):
    id: str | int
    timestamp: Moment | None = Field(None, description="The prediction's; by default, that of the id's newest.")
    label: str | bool | int | float
    reason: AnyReason = Field("chosen", description="As it was offered. Only `random` measures quality.")


class Labels(BaseModel):
    items: list[Given] = Field(min_length=1, max_length=_MOST)


class Taken(BaseModel):
    accepted: int
    measured: int = Field(description="The labels that now count towards measured quality.")


class Reviewed(BaseModel):
    id: str
    timestamp: schemas.Time
    label: str
    reason: str
    given_by: str | None
    given_at: schemas.Time
    reviewer: str | None
    status: Status = Field(description="One answer `stands` as its row's label. A person's older ones are `replaced`.")
    disputed: bool = Field(description="Whether people disagree on this row.")


@router.get("", response_model=Queue, dependencies=[SAMPLES])
def offer_rows(
    caller: Operator,
    service: Running,
    model: str,
    strategy: Literal["blend", Reason] = "blend",
    start: From = None,
    to: To = None,
    limit: Annotated[int, Query(ge=1, le=_MOST)] = 100,
    reviewer: Reviewer = None,
    id_: Annotated[str | None, Query(alias="id", description="Gives this id's rows instead, labelled or not.")] = None,
) -> Any:
    """The unlabelled rows most worth a label; by default, among the newest 20,000. Label them to get the next.

    They are held for the caller for 30 minutes, in which other people are offered other rows.
    """
    if not (query := look_at(service, model)):
        return {"items": [], "next": None}
    span, target = span_of(start, to, query.reader.settings.zone), query.reader.target
    queue = ReviewQueue(query, service.core.state, span, (caller.name, reviewer or None), micros(service.core.clock()))
    try:
        offer = queue.reopen(id_, limit) if id_ else queue.offer(strategy, limit)
    except CannotPick as error:
        raise HTTPException(422, f"the strategy {strategy} {error}") from None
    rows = nested(offer.rows) if offer.rows else []
    reasons = [_NAMED] * len(rows) if id_ else [pick._asdict() for pick in offer.picks]
    return {
        "items": [row | reason for row, reason in zip(rows, reasons, strict=True)],
        "next": None,
        "task": target.task,
        "positive_class": target.positive,
        "classes": offer.classes,
        "held_by_others": offer.held_by_others,
    }


_ITEMS = {"type": "array", "items": Given.model_json_schema()}
_BODY = {"type": "object", "required": ["items"], "properties": {"items": _ITEMS}}


@router.post("", response_model=Taken, openapi_extra=json_body(_BODY))
def label_rows(
    caller: Operator,
    service: Running,
    model: str,
    body: JsonObject,
    start: From = None,
    to: To = None,
    reviewer: Reviewer = None,
) -> Any:
    """Send back the offered items, each with its `label`, and the same range and `reviewer`. Every answer is kept."""
    items, now = Labels.model_validate(body).items, service.core.clock()
    if not (query := look_at(service, model)):
        raise HTTPException(422, "the model has no predictions")
    settings, zone = query.reader.settings, query.reader.settings.zone
    rows = msgspec.json.encode([{"id": item.id, "label": item.label} for item in items])
    dialect = replace(settings.dialect, columns={}, numeric_target=query.reader.target.kind.is_numeric)
    batch = read_body(rows, "application/json", None, "labels", dialect, now)
    if batch.table.num_rows < len(items):
        why = f"item {batch.errors[0].row}: {batch.errors[0].detail}" if batch.errors else "an item is empty"
        raise HTTPException(422, f"{why}; no label was kept")
    answers = [
        Answer(row["id"], inputs.instant(item.timestamp, zone) if item.timestamp else None, row["label"], item.reason)
        for item, row in zip(items, batch.table.to_pylist(), strict=True)
    ]
    person = (caller.name, reviewer or None)
    queue = ReviewQueue(query, service.core.state, span_of(start, to, zone), person, micros(now))
    return {"accepted": len(items), "measured": queue.record(answers)}


@router.get("/labels", response_model=schemas.Page[Reviewed])
def list_reviewed(
    _: Operator,
    service: Running,
    model: str,
    start: From = None,
    to: To = None,
    limit: Limit = 100,
    cursor: Cursor = None,
    newest_first: bool = False,
    disputed: Annotated[bool | None, Query(description="Only rows on which people disagree, or only others.")] = None,
) -> Any:
    """Every answer given in review, in the order in which they were given."""
    source = service.existing(Source("model", model))
    span, after = span_of(start, to, service.core.settings(model).zone), place(cursor, tuple[Position, str, Position])
    with service.core.state.read() as state:
        given = state.reviews.answers(source, span, after, limit + 1, newest_first=newest_first, disputed=disputed)
    shown = (asdict(review) | {"disputed": dissent} for review, dissent in given)
    return page(shown, limit, lambda each: (each["given_at"], each["id"], each["timestamp"]), dict)
