"""The state store's tables as they are today. Every change to them needs a migration."""

from itertools import chain
from typing import Any

from sqlalchemy import JSON, BigInteger, Boolean, Column, Index, Integer, LargeBinary, MetaData, Table, Text
from sqlalchemy.schema import SchemaItem

from driftline.store.state.types import Json, Number, Serial

metadata = MetaData()


def _table(name: str, *parts: list[SchemaItem]) -> Table:
    return Table(name, metadata, *chain(*parts))


def _key(**types: Any) -> list[SchemaItem]:
    return [Column(name, type_, primary_key=True) for name, type_ in types.items()]


def _required(**types: Any) -> list[SchemaItem]:
    return [Column(name, type_, nullable=False) for name, type_ in types.items()]


def _optional(**types: Any) -> list[SchemaItem]:
    return [Column(name, type_) for name, type_ in types.items()]


def _indexes(**columns: str) -> list[SchemaItem]:
    return [Index(name, *names.split()) for name, names in columns.items()]


# `settings` is the block that was PUT. The others are a `Choice`, a `Progress` and a `SourceStatus`.
sources = _table("sources", _key(source=Text), _optional(settings=Json, choice=Json, progress=Json, status=Json))
# One row, whose number is drawn anew with each change to settings or marks. Replicas keep a copy of those.
revision = _table("revision", _key(of=Text), _required(number=BigInteger))

# The next three can be rebuilt from the event store, so their contents may change with any release.
checkpoints = _table("checkpoints", _key(source=Text, time=BigInteger), _required(data=LargeBinary))
summaries = _table("summaries", _key(source=Text, time=BigInteger), _optional(data=LargeBinary))  # null once stale
label_totals = _table("label_totals", _key(source=Text, time=BigInteger), _required(data=LargeBinary))

points = _table("points", _key(source=Text, part=Text, time=BigInteger), _required(data=LargeBinary))
alerts = _table(
    "alerts",
    _key(id=Text),
    _required(source=Text, check=Text),
    [Column("subject", Text), Column("labels", Json, nullable=False, server_default="{}")],
    _required(severity=Text, started_at=BigInteger, fired_at=BigInteger),
    _optional(resolved_at=BigInteger),
    _required(summary=Text),
    _optional(observed=Number, impact=Number, expected=Json, resolution=Text, resolution_summary=Text),
    _required(notified=Boolean),
    _optional(incident=Text),
    _required(causes=Json, examples=Json),
    _indexes(alerts_by_source="source resolved_at", alerts_by_incident="incident"),
    _indexes(alerts_by_time="fired_at id", alerts_by_end="resolved_at", alerts_by_onset="started_at"),
)
outbox = _table(
    "outbox",
    _key(number=Serial),
    [Column("id", Text, nullable=False, unique=True)],
    _required(destination=Text, alert=Text, message=Json, state=Text),
    _required(attempts=Integer, created_at=BigInteger, due_at=BigInteger),
    _optional(last_error=Text, incident=Text),
    _indexes(outbox_in_order="state destination number", outbox_by_incident="incident"),
)
# Those that answered 410 Gone. `address` is a digest of the URL.
disabled_destinations = _table("disabled_destinations", _key(destination=Text), _required(address=Text))
notification_log = _table(
    "told",
    _key(destination=Text, about=Text),
    _required(channel=Text, at=BigInteger, data=Json, acknowledged=Boolean, silenced=Boolean),
    _indexes(told_by_topic="about"),
)
actions = _table(
    "actions",
    _key(number=Serial),
    _required(source=Text),
    _optional(alert=Text, incident=Text, check=Text),  # null if a new normal resolved no alert
    _required(kind=Text, at=BigInteger),
    _optional(by=Text, comment=Text, severity=Text),
    _indexes(actions_by_alert="alert"),
)
silences = _table(
    "silences",
    _key(id=Text),
    _required(matcher=Json, created_at=BigInteger, until=BigInteger),
    _optional(by=Text, comment=Text, ended_by=Text),
    _indexes(silences_by_end="until"),
)

# When Driftline was running. Between these spans it could take no rows, so a lack of them is not the sender's fault.
uptime = _table("uptime", _key(start=BigInteger), _required(end=BigInteger))
# When Driftline refused a source's rows because it was busy. `source` is empty if it did not know whose they were.
refused_spans = _table("refused_spans", _key(source=Text, start=BigInteger), _required(end=BigInteger))
# How many of the requests that KServe logged each minute had their response logged too.
kserve_calls = _table(
    "kserve_calls", _key(source=Text, minute=BigInteger), _required(answered=BigInteger, unanswered=BigInteger)
)
# `token` is new each time that a lease is taken, and null once it is given back. `note` goes to the next holder.
leases = _table("leases", _key(name=Text), _optional(token=Text), _required(expires=BigInteger), _optional(note=Json))
artifacts = _table("fits", _key(source=Text, key=Text), _required(data=LargeBinary))
kserve_events = _table(
    "halves",
    _key(source=Text, call=Text, side=Text, time=BigInteger),  # Callers may choose a call's id, and may use it again.
    _required(arrived=BigInteger, weight=BigInteger, rows=LargeBinary),
    _indexes(halves_by_arrival="side arrived"),
)
reviews = _table(
    "review_answers",
    _key(source=Text, id=Text, timestamp=BigInteger),  # The id and the timestamp are the prediction's.
    _required(label=Text, reason=Text),
    _optional(given_by=Text),
    _key(given_at=BigInteger),
    _optional(reviewer=Text),
    _required(status=Text),
    _indexes(review_answers_in_order="source given_at"),
)
# It has hashes, not the ids themselves, so that an erasure has nothing to find here.
holds = _table("review_holds", _key(source=Text, holder=Text), _required(hashes=JSON, until=BigInteger))
