"""KServe's inference logger sends a call's request and its response as two CloudEvents, in either order."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from pydantic_core import from_json

from driftline.domain.sources import Source
from driftline.domain.times import MINUTE, SECOND, micros, rfc3339
from driftline.ingest import values
from driftline.ingest.bodies import decompressed
from driftline.ingest.connectors.payloads import Row, input_rows, joined, output_rows, without_id
from driftline.ingest.formats.json_rows import not_json
from driftline.ingest.limits import MAX_ID_LENGTH
from driftline.ingest.timestamps import timestamps
from driftline.ingest.types import BadInput, Dialect
from driftline_detectors.finding import Finding
from driftline_detectors.wording import percent

Side = Literal["request", "response"]

EVENT_TYPES: dict[str, Side] = {
    "org.kubeflow.serving.inference.request": "request",
    "org.kubeflow.serving.inference.response": "response",
}
# The logger also reports calls for a model's health, metadata and explanations.
_OTHER_ANSWERS = {"ready", "live", "platform", "extensions", "models", "explanations"}
# What the logger makes up for a call without a `Ce-Id` header: a random UUID, which the caller never sees.
_LOGGERS_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}")

# When requests are logged and responses are not, calls never become predictions. These say when that is an alert.
_FEWEST_CALLS = 20  # so that a few failed test calls page nobody
_SHORTEST_SPAN = 10 * MINUTE  # nor does a minute of failures during a rollout
_FIRES_ABOVE = 0.5  # the share of calls without a response
_RESOLVES_BELOW = 0.25  # lower, so that a share near the threshold does not make the alert flap


@dataclass(frozen=True)
class KServeEvent:
    source: Source
    call: str
    side: Side
    time: int
    arrived: int
    rows: list[Row | None]  # Each has an `id`. One that was erased is None, so that the rest keep their positions.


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
    side = EVENT_TYPES.get(headers.get("ce-type", ""))
    call = values.read_named("ce-id", values.identifier, headers.get("ce-id"))
    if not side or not call:
        raise BadInput(f"send a CloudEvent in binary mode, with `ce-id` and a `ce-type` of {' or '.join(EVENT_TYPES)}")
    if len(call.encode()) > MAX_ID_LENGTH:  # As part of a key, PostgreSQL could refuse it, and its whole transaction.
        raise BadInput(f"ce-id must take at most {MAX_ID_LENGTH:,} bytes")
    component = values.read_named("ce-component", values.name, headers.get("ce-component")) or "predictor"
    if not body or component == "explainer":
        return None
    plain = decompressed(body, headers.get("content-encoding"))
    try:
        payload = from_json(plain)
    except ValueError as error:
        raise BadInput(f"the {side} is {not_json(error)}; binary tensors cannot be read") from None
    if side == "response" and isinstance(payload, dict):
        if "predictions" not in payload and (payload == {"status": "alive"} or payload.keys() & _OTHER_ANSWERS):
            return None
        if id_from_caller or not _LOGGERS_ID.fullmatch(call):
            payload = without_id(payload)
    time = values.read_named("ce-time", timestamps(dialect.zone, None, now).parse_value, headers.get("ce-time"))
    rows = (input_rows if side == "request" else output_rows)(payload, call, dialect)
    if side == "response" and version:
        rows = [{"version": values.check_name(version, "version")} | row for row in rows]
    return KServeEvent(Source("model", model), f"{component}/{call}", side, time or micros(now), micros(now), [*rows])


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


def newest_calls(minutes: Sequence[CallCount]) -> Sequence[CallCount]:
    """The fewest of the latest minutes, oldest first, that are enough to evaluate; none if all are too few."""
    calls = 0
    for start in reversed(range(len(minutes))):
        calls += minutes[start].answered + minutes[start].unanswered
        if calls >= _FEWEST_CALLS and minutes[-1].minute - minutes[start].minute >= _SHORTEST_SPAN:
            return minutes[start:]
    return []


def evaluate_responses(minutes: Sequence[CallCount]) -> Finding:
    unanswered = sum(count.unanswered for count in minutes)
    calls = unanswered + sum(count.answered for count in minutes)
    share = unanswered / calls
    if share < _RESOLVES_BELOW:
        return Finding("ok", f"responses are logged again, for {percent(1 - share)} of the last {calls:,} requests")
    if share <= _FIRES_ABOVE:
        return Finding("unknown", "responses are missing for some requests")
    summary = (
        f"responses are missing for {unanswered:,} of the last {calls:,} requests that KServe logged, so those are "
        "not monitored; KServe logs none with a batcher, with the logger's mode set to request, or when a call fails"
    )
    since = next(count.minute for count in minutes if count.unanswered)
    return Finding("breach", summary, share, (0, _FIRES_ABOVE), since / SECOND)
