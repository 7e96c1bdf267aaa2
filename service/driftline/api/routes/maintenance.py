"""Routes that erase and export rows, and take a backup."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

import structlog
from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictInt, StrictStr, model_validator

from driftline.api.access import Admin, Caller, Operator
from driftline.api.exports import FILE_TYPES
from driftline.api.inputs import From, JsonObject, Moment, To, json_body, span_of
from driftline.api.queues import EXPORTS
from driftline.api.service import Running, Service
from driftline.domain.sources import Source
from driftline.domain.times import micros
from driftline.ingest.values import identifier, read_named
from driftline.maintenance import erasure, export
from driftline.maintenance.backup import back_up, check_room
from driftline.store.events import RowFilter

log = structlog.get_logger()
router = APIRouter(prefix="/v1", tags=["Data"])

MAX_IDS = 10_000
_TAR = "application/x-tar"


def _as_stored(id_: str | int) -> str:
    if (stored := read_named("an id", identifier, id_)) is None:
        raise ValueError("an id cannot be empty")
    return stored


class Erasure(BaseModel):
    model_config = ConfigDict(extra="forbid")

    ids: list[Annotated[StrictStr | StrictInt, AfterValidator(_as_stored)]] | None = Field(
        None, min_length=1, max_length=MAX_IDS, description="Erases every row with one of these ids."
    )
    start: Moment | None = Field(None, alias="from", description="Inclusive.")
    to: Moment | None = Field(None, description="Exclusive.")
    by: Literal["timestamp", "arrival"] = Field("timestamp", description="The time that `from` and `to` go by.")
    kind: Literal["predictions", "labels"] = Field("predictions", description="Which of a model's rows a range takes.")
    dry_run: bool = Field(False, description="Only counts the rows.")

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.ids and self.model_fields_set & {"start", "to", "by", "kind"}:
            raise ValueError("`ids` erases every row that has one; it takes no `from`, `to`, `by` or `kind`")
        if not (self.ids or (self.start and self.to)):
            raise ValueError("give `ids`, or both `from` and `to`")
        return self


class Erased(BaseModel):
    rows: dict[str, int] = Field(description="By kind: `predictions`, `labels`, `reference`, or a KPI's `points`.")
    dry_run: bool


def _erase(service: Service, caller: Caller, source: Source, body: dict[str, Any]) -> Erased:
    core, asked = service.core, Erasure.model_validate(body)
    span = span_of(asked.start, asked.to, core.settings_of(service.existing(source)).zone)
    if source.kind == "kpi" and "kind" in asked.model_fields_set:
        raise HTTPException(422, "`kind` is for models; a KPI has only points")
    ids = list(map(str, asked.ids)) if asked.ids else None
    chosen = RowFilter(ids, span, asked.by == "arrival", asked.kind == "labels")
    rows = (erasure.count if asked.dry_run else erasure.erase)(core, source, chosen)
    if not asked.dry_run:
        log.info("rows erased", source=source.key, by=caller.name, rows=rows)  # Without their ids.
    return Erased(rows=dict(rows.items()), dry_run=asked.dry_run)


@router.post("/models/{model}/erase", openapi_extra=json_body(Erasure.model_json_schema()))
def erase_model_rows(caller: Admin, service: Running, model: str, body: JsonObject) -> Erased:
    """Removes rows for good, by id or by time, and evaluates the model again without them."""
    return _erase(service, caller, Source("model", model), body)


@router.post("/kpis/{kpi:path}/erase", openapi_extra=json_body(Erasure.model_json_schema()))
def erase_kpi_points(caller: Admin, service: Running, kpi: str, body: JsonObject) -> Erased:
    """Removes points for good, by id or by time, and evaluates the KPI again without them."""
    return _erase(service, caller, Source("kpi", kpi), body)


def _file(media_type: str) -> dict[str, Any]:
    content = {media_type: {"schema": {"type": "string", "format": "binary"}}}
    return {"response_class": StreamingResponse, "responses": {200: {"content": content}}}


def _download(chunks: Iterator[bytes], name: str, media_type: str) -> Response:
    return StreamingResponse(chunks, 200, {"Content-Disposition": f'attachment; filename="{name}"'}, media_type)


@router.get("/models/{model}/export", dependencies=[EXPORTS], **_file(FILE_TYPES["parquet"]))
def export_model_rows(
    _: Operator,
    service: Running,
    model: str,
    kind: Annotated[export.Exported, Query(description="Predictions come with their newest labels.")] = "predictions",
    start: From = None,
    to: To = None,
) -> Response:
    """Stored rows as Parquet, in the shape that the ingest routes take."""
    source = service.existing(Source("model", model))
    span = span_of(start, to, service.core.settings(model).zone)
    return _download(export.parquet(service.core, source, kind, span), f"{kind}.parquet", FILE_TYPES["parquet"])


@router.get("/kpis/{kpi:path}/export", dependencies=[EXPORTS], **_file(FILE_TYPES["parquet"]))
def export_kpi_points(_: Operator, service: Running, kpi: str, start: From = None, to: To = None) -> Response:
    """A KPI's stored points as Parquet, in the shape that the ingest route takes."""
    source = service.existing(Source("kpi", kpi))
    span = span_of(start, to, service.core.config.kpi(kpi).zone)
    return _download(export.parquet(service.core, source, "predictions", span), "kpis.parquet", FILE_TYPES["parquet"])


@router.post("/backup", **_file(_TAR))
def take_backup(caller: Admin, service: Running) -> Response:
    """Both stores as of one moment, as a tar file for `driftline restore`. Ingest and evaluation go on meanwhile."""
    caller.require(None)
    core = service.core
    if core.state.shared:
        raise HTTPException(409, "the data is in ClickHouse and PostgreSQL; back them up with their own tools")
    check_room(core.data_dir)
    scratch = core.data_dir / "backup.tmp"
    chunks = back_up(core.events, core.state, scratch, core.monitor.between_changes(), micros(core.clock()))
    return _download(chunks, "driftline.tar", _TAR)
