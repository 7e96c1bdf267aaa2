"""The state store's tables as they are today. Every change to them needs a migration."""

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, LargeBinary, MetaData, Table, Text

from driftline.store.state.types import Figure, Json, Serial

metadata = MetaData()

sources = Table(
    "sources",
    metadata,
    Column("source", Text, primary_key=True),
    Column("settings", Json),  # the block that was PUT
    Column("choice", Json),  # the owner's choice of what is normal
    Column("progress", Json),  # the engine's bookmark
    Column("status", Json),  # what the API and /metrics report
)

# One row, whose number is drawn anew with each change to settings or marks. Replicas keep a copy of those.
revision = Table(
    "revision",
    metadata,
    Column("of", Text, primary_key=True),
    Column("number", BigInteger, nullable=False),
)

# The next three can be rebuilt from the event store, so their contents may change with any release.
checkpoints = Table(
    "checkpoints",
    metadata,
    Column("source", Text, primary_key=True),
    Column("time", BigInteger, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)
summaries = Table(
    "summaries",
    metadata,
    Column("source", Text, primary_key=True),
    Column("time", BigInteger, primary_key=True),
    Column("data", LargeBinary),  # null once late data has made it stale
)
label_totals = Table(
    "label_totals",
    metadata,
    Column("source", Text, primary_key=True),
    Column("time", BigInteger, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

points = Table(
    "points",
    metadata,
    Column("source", Text, primary_key=True),
    Column("part", Text, primary_key=True),
    Column("time", BigInteger, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

alerts = Table(
    "alerts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("source", Text, nullable=False),
    Column("check", Text, nullable=False),
    Column("subject", Text),
    Column("labels", Json, nullable=False, server_default="{}"),
    Column("severity", Text, nullable=False),
    Column("started_at", BigInteger, nullable=False),
    Column("fired_at", BigInteger, nullable=False),
    Column("resolved_at", BigInteger),
    Column("summary", Text, nullable=False),
    Column("observed", Figure),
    Column("impact", Figure),
    Column("expected", Json),
    Column("resolution", Text),
    Column("resolution_summary", Text),
    Column("notified", Boolean, nullable=False),
    Column("incident", Text),
    Column("causes", Json, nullable=False),
    Column("examples", Json, nullable=False),
    Index("alerts_by_source", "source", "resolved_at"),
    Index("alerts_by_time", "fired_at", "id"),
    Index("alerts_by_end", "resolved_at"),
    Index("alerts_by_onset", "started_at"),
    Index("alerts_by_incident", "incident"),
)

outbox = Table(
    "outbox",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("destination", Text, nullable=False),
    Column("alert", Text, nullable=False),
    Column("message", Json, nullable=False),
    Column("state", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("due_at", BigInteger, nullable=False),
    Column("last_error", Text),
    Column("incident", Text),  # for a message about a whole incident
    Index("outbox_in_order", "state", "destination", "number"),
    Index("outbox_by_incident", "incident"),
)

# Those that answered 410 Gone.
disabled_destinations = Table(
    "disabled_destinations",
    metadata,
    Column("destination", Text, primary_key=True),
    Column("address", Text, nullable=False),  # a digest of the URL
)

# What each destination was told is firing, and has not yet been told the end of.
told = Table(
    "told",
    metadata,
    Column("destination", Text, primary_key=True),
    Column("about", Text, primary_key=True),  # an alert or an incident
    Column("channel", Text, nullable=False),
    Column("at", BigInteger, nullable=False),
    Column("data", Json, nullable=False),
    Column("acknowledged", Boolean, nullable=False),
    Column("silenced", Boolean, nullable=False),
    Index("told_by_topic", "about"),
)

actions = Table(
    "actions",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("source", Text, nullable=False),
    *(Column(name, Text) for name in ("alert", "incident", "check")),  # null if a new normal resolved no alert
    Column("kind", Text, nullable=False),
    Column("at", BigInteger, nullable=False),
    Column("by", Text),
    Column("comment", Text),
    Column("severity", Text),  # the alert's at that time
    Index("actions_by_alert", "alert"),
)

silences = Table(
    "silences",
    metadata,
    Column("id", Text, primary_key=True),
    Column("matcher", Json, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("until", BigInteger, nullable=False),
    *(Column(name, Text) for name in ("by", "comment", "ended_by")),
    Index("silences_by_end", "until"),
)

# When Driftline was running. Between these spans it could take no rows, so a lack of them is not the sender's fault.
uptime = Table(
    "uptime",
    metadata,
    Column("start", BigInteger, primary_key=True),
    Column("end", BigInteger, nullable=False),
)

# When Driftline refused a source's rows because it was busy. `source` is empty if it did not know whose they were.
refused_spans = Table(
    "refused_spans",
    metadata,
    Column("source", Text, primary_key=True),
    Column("start", BigInteger, primary_key=True),
    Column("end", BigInteger, nullable=False),
)

# How many of the requests that KServe logged each minute had their response logged too.
kserve_calls = Table(
    "kserve_calls",
    metadata,
    Column("source", Text, primary_key=True),
    Column("minute", BigInteger, primary_key=True),
    *(Column(name, BigInteger, nullable=False) for name in ("answered", "unanswered")),
)
