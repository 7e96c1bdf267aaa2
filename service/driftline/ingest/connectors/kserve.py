"""KServe's inference logger sends a call's request and its response as two CloudEvents, in either order."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

from pydantic_core import from_json

from driftline.domain.sources import Source
from driftline.domain.times import micros, rfc3339
from driftline.ingest import values
from driftline.ingest.batch import BadInput, Dialect
from driftline.ingest.bodies import decompressed
from driftline.ingest.connectors.payloads import Row, input_rows, joined, output_rows, without_id
from driftline.ingest.formats.json_rows import not_json
from driftline.ingest.limits import MAX_ID_LENGTH
from driftline.ingest.timestamps import timestamps

Side = Literal["request", "response"]

EVENT_TYPES: dict[str, Side] = {
    "org.kubeflow.serving.inference.request": "request",
    "org.kubeflow.serving.inference.response": "response",
}
# The logger also reports calls for a model's health, metadata and explanations.
_OTHER_ANSWERS = {"ready", "live", "platform", "extensions", "models", "explanations"}
# What the logger makes up for a call without a `Ce-Id` header: a random UUID, which the caller never sees.
_LOGGERS_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}")


@dataclass(frozen=True)
class KServeEvent:
    source: Source
    call: str
    side: Side
    time: int
    arrived: int
    rows: list[Row | None]
    """Each has an `id`. One that was erased is None, so that the rest keep their positions."""


class CallCount(NamedTuple):
    """How many of the calls in one minute had a response logged, and how many never did."""

    minute: int
    answered: int
    unanswered: int


def read_event(
    model: str,
    headers: Mapping[str, str],
    body: bytes,
    dialect: Dialect,
    now: datetime,
    *,
    version: str | None,
    id_from_caller: bool,
) -> KServeEvent | None:
    """None for a call that predicts nothing. `version` is for a response that names none."""
    side, call = EVENT_TYPES.get(headers.get("ce-type", "")), _header(headers, "ce-id", values.identifier)
    if not side or not call:
        raise BadInput(f"send a CloudEvent in binary mode, with `ce-id` and a `ce-type` of {' or '.join(EVENT_TYPES)}")
    if len(call.encode()) > MAX_ID_LENGTH:  # As part of a key, PostgreSQL could refuse it, and its whole transaction.
        raise BadInput(f"ce-id must take at most {MAX_ID_LENGTH:,} bytes")
    component = _header(headers, "ce-component", values.name) or "predictor"
    if not body or component == "explainer":
        return None
    plain = decompressed(body, headers.get("content-encoding"))
    try:
        payload = from_json(plain)
    except ValueError as error:
        raise BadInput(f"the {side} is {not_json(error)}; binary tensors cannot be read") from None
    if side == "response" and _is_other_answer(payload):
        return None
    if side == "response" and (id_from_caller or not _LOGGERS_ID.fullmatch(call)):
        payload = without_id(payload)
    time = _header(headers, "ce-time", timestamps(dialect.zone, None, now).parse_value) or micros(now)
    rows = (input_rows if side == "request" else output_rows)(payload, call, dialect)
    if side == "response" and version:
        rows = [{"version": values.check_name(version, "version")} | row for row in rows]
    return KServeEvent(Source("model", model), f"{component}/{call}", side, time, micros(now), list(rows))


def pair_up(events: Sequence[KServeEvent]) -> Iterator[tuple[KServeEvent | None, KServeEvent]]:
    """Each response among the events that share a call's id, with its request if that has come."""
    requests = [event for event in events if event.side == "request"]
    for response in (event for event in events if event.side == "response"):
        # Where a caller used an id twice, as when it retries a failed call, the nearest in time is the one.
        request = min(requests, key=lambda event: abs(event.time - response.time), default=None)
        requests = [event for event in requests if event is not request]
        yield request, response


def prediction_rows(request: KServeEvent | None, response: KServeEvent) -> list[Row]:
    """Without a request they have no features."""
    call = response.call.partition("/")[2]
    rows = joined(request.rows, response.rows, call) if request else filter(None, response.rows)
    timestamp = {"timestamp": rfc3339(response.time)}
    return [timestamp | row for row in rows]


def _header(headers: Mapping[str, str], name: str, parse: Callable[[Any], Any]) -> Any:
    try:
        return parse(headers.get(name))
    except values.BadValue as error:
        raise BadInput(f"{name} {error}") from None


def _is_other_answer(payload: Any) -> bool:
    if not isinstance(payload, dict) or "predictions" in payload:
        return False
    return payload == {"status": "alive"} or not _OTHER_ANSWERS.isdisjoint(payload)
