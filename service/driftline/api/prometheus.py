"""One scrape, read from stored state: it survives a restart, and what was deleted or resolved leaves no series."""

import hashlib
import math
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version
from itertools import chain, product

from prometheus_client import Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from driftline.api.access import Caller
from driftline.api.service import Service
from driftline.channels.notification import labels_text
from driftline.core import Driftline
from driftline.domain.alerts import Alert
from driftline.domain.rows import MAX_NAME_LENGTH, SCHEMAS
from driftline.domain.series import SeriesKey
from driftline.domain.sources import Source
from driftline.domain.times import SECOND
from driftline.engine.disclosure import shown_latest
from driftline.engine.status import SourceStatus
from driftline.store.state.outbox import DeliveryState

MAX_TEXT_LENGTH = 1000
MAX_SUBJECTS = 20
MAX_SERIES_OF_A_MODEL = 100
MAX_SERIES_OF_ALL_MODELS = 20_000

_VERSION = version("driftline")
_PARTS_OF_A_POINT = ("value", "expected_low", "expected_high")
_OUTCOMES: dict[DeliveryState, str] = {"delivered": "delivered", "pending": "retried", "failed": "given_up"}
_REFUSALS = (400, 401, 403, 413, 415, 422, 429, 503)
_TEXTS = ("summary", "cause", "url")
_PROCESS = ProcessCollector("driftline", registry=None)

_ALERT = "model check subject severity labels"
# Each family's name and labels, and then its help text.
_FOR_EVERY_CALLER = {
    "build_info version url": "Always 1. The url is where people reach Driftline.",
    f"alert_firing {_ALERT}": (
        "1 while an alert fires, and absent otherwise. A KPI's has no model, and the KPI as its subject."
    ),
    f"alert_info {_ALERT} owner silenced summary cause url": "1 while an alert fires, with what a page about it needs.",
    f"alert_fired_timestamp_seconds {_ALERT}": "When a firing alert fired.",
    "source_info model kpi owner": "1 for each model and KPI.",
    "check_status model kpi check status": "1 for the status that a check has now: ok, breach or unknown.",
    "evaluation_failing model kpi": "1 if the last evaluation of a model or KPI, or one of its checks, failed.",
    "judged_until_timestamp_seconds model kpi": "The end of the last window judged.",
    "estimate_trusted model": "1 if a model's quality as estimated without labels can be relied on, and 0 if not.",
    "version_verdict model baseline candidate verdict": (
        "1 for the verdict on a model's newest version: better, worse, equivalent or too_early."
    ),
    "series_value model series subject": "The newest value of a model's series.",
    "kpi_value kpi": "The newest value of a KPI.",
    "series_expected_low model series subject": (
        "The bottom of the band expected for the newest value of a model's series."
    ),
    "kpi_expected_low kpi": "The bottom of the band expected for the newest value of a KPI.",
    "series_expected_high model series subject": (
        "The top of the band expected for the newest value of a model's series."
    ),
    "kpi_expected_high kpi": "The top of the band expected for the newest value of a KPI.",
    "series_omitted model": "Series of a model that were left out to bound cardinality. The HTTP API has them all.",
    "rows_total model kind outcome": "Rows sent since the process started, by outcome: accepted, duplicate or refused.",
}
_FOR_CALLERS_WHO_SEE_ALL = {
    "start_timestamp_seconds": "When the process started.",
    "evaluation_lag_seconds": (
        "How long ago the last complete evaluation began; before the first, how long ago the process did."
    ),
    "evaluation_last_success_timestamp_seconds": (
        "When the last evaluation in which nothing failed began; 0 before the first."
    ),
    "evaluation_errors_total": "Failed evaluations, of one source or of all.",
    "config_last_reload_successful": "0 while the config file cannot be applied.",
    "disk_free_bytes": "Free space where the data directory is.",
    "disk_size_bytes": "The size of that disk.",
    "requests_refused_total status": "Requests that carried rows and were answered with an error, by HTTP status.",
    "outbox_pending destination": "Messages waiting to be delivered.",
    "outbox_oldest_timestamp_seconds destination": (
        "When the oldest waiting message was written; absent when none waits."
    ),
    "delivery_attempts_total destination outcome": (
        "Attempts to deliver a message, by outcome: delivered, retried or given_up."
    ),
}

Samples = Iterable[tuple[str, Sequence[str | None], float | None]]
"""Each is a family's name, the values of its labels, and a number."""
Statuses = Mapping[Source, SourceStatus]


class Scrape(Collector):
    def __init__(self, service: Service, caller: Caller, refused: Mapping[int, int]) -> None:
        self._service, self._caller, self._refused = service, caller, refused

    def collect(self) -> Iterator[Metric]:
        service, core, caller = self._service, self._service.core, self._caller
        with core.state.read() as state:
            firing = state.alerts.find(sources=caller.sources, firing=True)
            backlog = state.outbox.backlog()
        statuses = {source: status for source, status in core.statuses().items() if caller.sees_source(source)}
        yield from _families(
            _FOR_EVERY_CALLER,
            # The rules take this one as the sign that Driftline answered.
            [("build_info", (_VERSION, core.base_url and core.base_url.rstrip("/")), 1)],
            _alerts(core, [service.seen_by(caller, alert) for alert in firing]),
            _sources(core, statuses),
            _latest(statuses, firing, caller.fewest_rows),
            _rows(service, caller, statuses),
        )
        if caller.models is None:
            yield from _families(_FOR_CALLERS_WHO_SEE_ALL, _health(service, self._refused), _outbox(service, backlog))
            yield from _PROCESS.collect()


def _alerts(core: Driftline, firing: list[Alert]) -> Samples:
    silenced = core.silenced(firing)
    for alert in firing:
        names = alert.model, alert.check, alert.kpi or alert.subject, alert.severity, labels_text(alert.labels)
        owner, url = core.settings_of(alert.source).owner, alert.as_json(core.base_url)["url"]
        cause = "{kind} {name}: {detail}".format_map(alert.causes[0]) if alert.causes else None
        yield "alert_firing", names, 1
        yield "alert_info", (*names, owner, str(alert.id in silenced).lower(), alert.summary, cause, url), 1
        yield "alert_fired_timestamp_seconds", names, alert.fired_at / SECOND


def _sources(core: Driftline, statuses: Statuses) -> Samples:
    for source, status in statuses.items():
        names = (source.name, None) if source.kind == "model" else (None, source.name)
        yield "source_info", (*names, core.settings_of(source).owner), 1
        for name, check in status.checks.items():
            yield "check_status", (*names, name, check.status), 1
        yield "evaluation_failing", names, status.error is not None
        yield "judged_until_timestamp_seconds", names, status.judged_until and status.judged_until / SECOND
        if status.estimate:
            yield "estimate_trusted", [source.name], status.estimate.trusted
        if versions := status.versions:
            yield "version_verdict", (source.name, versions.baseline, versions.candidate, versions.verdict), 1


def _latest(statuses: Statuses, firing: list[Alert], fewest: int) -> Samples:
    models = sum(source.kind == "model" for source in statuses)
    room = min(MAX_SERIES_OF_A_MODEL, MAX_SERIES_OF_ALL_MODELS // max(models, 1))
    alerting = {(alert.model, alert.subject) for alert in firing}
    for source, status in statuses.items():
        points = shown_latest(source, status.latest, fewest)
        if source.kind == "model":
            chosen = _chosen(points, room, alerting)
            yield "series_omitted", [source.name], len(points) - len(chosen)
            prefix, labels = "series", {key: [source.name, key.metric, key.subject] for key in chosen}
        else:
            prefix, labels = "kpi", {key: [source.name] for key in points}
        for key, names in labels.items():
            for part, value in zip(_PARTS_OF_A_POINT, points[key], strict=False):
                yield f"{prefix}_{part}", names, value


def _chosen(
    latest: Mapping[SeriesKey, list[float | None]], room: int, alerting: set[tuple[str | None, str | None]]
) -> list[SeriesKey]:
    """Series without a subject first; then subjects in turn, so that each series gets its most pressing ones."""

    def urgency(key: SeriesKey) -> tuple[bool, float, SeriesKey]:
        harm = (latest[key][0] or 0) if "feature" in dict(key.labels) else 0
        return (key.source.name, key.subject) not in alerting, -harm, key

    taken: Counter[str] = Counter()
    ranked = []
    for key in sorted(latest, key=urgency):
        taken[key.metric] += bool(key.labels)
        if (turn := taken[key.metric] if key.labels else 0) <= MAX_SUBJECTS:
            ranked.append((turn, key))
    return [key for _, key in sorted(ranked)[:room]]


def _rows(service: Service, caller: Caller, statuses: Statuses) -> Samples:
    # From 0, because Prometheus cannot see the increase with which a counter first appears.
    models = [source.name for source in statuses if source.kind == "model"]
    senders = [*product(models, ("predictions", "labels")), *product([None], SCHEMAS)]
    rows = {(*sender, outcome): 0 for sender in senders for outcome in ("accepted", "duplicate", "refused")}
    shown = {*models, *filter(caller.sees, [None])}  # Not a model that was deleted through another replica.
    return (("rows_total", key, count) for key, count in (rows | dict(service.rows)).items() if key[0] in shown)


def _health(service: Service, refused: Mapping[int, int]) -> Samples:
    now, started = service.core.clock().timestamp(), service.started_at.timestamp()
    yield "start_timestamp_seconds", (), started
    yield "evaluation_lag_seconds", (), max(0, now - (service.evaluated_at or started))
    yield "evaluation_last_success_timestamp_seconds", (), service.succeeded_at or 0
    yield "evaluation_errors_total", (), service.evaluation_errors
    yield "config_last_reload_successful", (), service.config_ok
    if not service.core.state.shared:
        disk = shutil.disk_usage(service.core.data_dir)
        yield "disk_free_bytes", (), disk.free
        yield "disk_size_bytes", (), disk.total
    for status, count in (dict.fromkeys(_REFUSALS, 0) | dict(refused)).items():
        yield "requests_refused_total", [str(status)], count


def _outbox(service: Service, backlog: dict[str, tuple[int, int]]) -> Samples:
    # Only configured destinations: nothing is trying to send what waits for any other.
    for name in (channel.destination for channel in service.core.config.notify):
        yield "outbox_pending", [name], backlog[name][0] if name in backlog else 0
        yield "outbox_oldest_timestamp_seconds", [name], backlog[name][1] / SECOND if name in backlog else None
        for state, outcome in _OUTCOMES.items():
            yield "delivery_attempts_total", (name, outcome), service.dispatcher.attempts.get((name, state), 0)


def _families(table: Mapping[str, str], *parts: Samples) -> Iterator[Metric]:
    samples = defaultdict(list)
    for name, values, value in chain(*parts):
        samples[name].append((values, value))
    for head, meaning in table.items():
        name, *labels = head.split()
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        family = kind(f"driftline_{name}", meaning, labels=labels)
        longest = [MAX_TEXT_LENGTH if label in _TEXTS else MAX_NAME_LENGTH for label in labels]
        # Through a dict, since Prometheus drops a repeated series; and no NaN, since one would spoil every sum().
        for texts, value in {tuple(map(_label, values, longest)): value for values, value in samples[name]}.items():
            if value is not None and math.isfinite(value):
                family.add_metric(texts, value)
        yield family


def _label(text: str | None, longest: int) -> str:
    """A long value ends in a digest of the whole, so that two which begin alike stay apart."""
    if text is None or len(text) <= longest:
        return text or ""
    return f"{text[: longest - 9]}~{hashlib.sha256(text.encode()).hexdigest()[:8]}"
