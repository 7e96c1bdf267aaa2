"""One scrape, read from stored state: it survives a restart, and what was deleted or resolved leaves no series."""

import hashlib
import math
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version
from itertools import product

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

MAX_TEXT_LENGTH = 1000
MAX_SUBJECTS = 20
MAX_SERIES_OF_A_MODEL = 100
MAX_SERIES_OF_ALL_MODELS = 20_000

_VERSION = version("driftline")
_PARTS_OF_A_POINT = {
    "value": "The newest value",
    "expected_low": "The bottom of the band expected for the newest value",
    "expected_high": "The top of the band expected for the newest value",
}
_OUTCOMES = {"delivered": "delivered", "pending": "retried", "failed": "given_up"}
_REFUSALS = (400, 401, 403, 413, 415, 422, 429, 503)
_TEXTS = ("summary", "cause", "url")
_PROCESS = ProcessCollector("driftline", registry=None)

Samples = Iterable[tuple[Sequence[str | None], float | None]]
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
        # For every caller: the rules take it as the sign that Driftline answered.
        about = _VERSION, core.base_url and core.base_url.rstrip("/")
        yield _family("build_info", "Always 1. The url is where people reach Driftline.", "version url", [(about, 1)])
        yield from _alerts(core, [service.seen_by(caller, alert) for alert in firing])
        yield from _sources(core, statuses)
        yield from _latest(statuses, firing, caller.fewest_rows)
        yield _rows(service, caller, statuses)
        if caller.models is None:
            yield from _health(service, self._refused)
            yield from _outbox(service, backlog)
            yield from _PROCESS.collect()


def _alerts(core: Driftline, firing: list[Alert]) -> Iterator[Metric]:
    labels, silenced = "model check subject severity labels", core.silenced(firing)
    named = [((a.model, a.check, a.kpi or a.subject, a.severity, labels_text(a.labels)), a) for a in firing]

    def details(alert: Alert) -> tuple[str | None, ...]:
        owner, url = core.settings_of(alert.source).owner, alert.as_json(core.base_url)["url"]
        cause = "{kind} {name}: {detail}".format_map(alert.causes[0]) if alert.causes else None
        return owner, str(alert.id in silenced).lower(), alert.summary, cause, url

    yield _family(
        "alert_firing",
        "1 while an alert fires, and absent otherwise. A KPI's has no model, and the KPI as its subject.",
        labels,
        ((names, 1) for names, _ in named),
    )
    yield _family(
        "alert_info",
        "1 while an alert fires, with what a page about it needs.",
        f"{labels} owner silenced summary cause url",
        (((*names, *details(alert)), 1) for names, alert in named),
    )
    yield _family(
        "alert_fired_timestamp_seconds",
        "When a firing alert fired.",
        labels,
        ((names, alert.fired_at / SECOND) for names, alert in named),
    )


def _sources(core: Driftline, statuses: Statuses) -> Iterator[Metric]:
    named = [(_names(source), status) for source, status in statuses.items()]
    yield _family(
        "source_info",
        "1 for each model and KPI.",
        "model kpi owner",
        (((*_names(source), core.settings_of(source).owner), 1) for source in statuses),
    )
    yield _family(
        "check_status",
        "1 for the status that a check has now: ok, breach or unknown.",
        "model kpi check status",
        (((*names, name, check.status), 1) for names, status in named for name, check in status.checks.items()),
    )
    yield _family(
        "evaluation_failing",
        "1 if the last evaluation of a model or KPI, or one of its checks, failed.",
        "model kpi",
        ((names, status.error is not None) for names, status in named),
    )
    yield _family(
        "judged_until_timestamp_seconds",
        "The end of the last window judged.",
        "model kpi",
        ((names, status.judged_until and status.judged_until / SECOND) for names, status in named),
    )
    yield _family(
        "estimate_trusted",
        "1 if a model's quality as estimated without labels can be relied on, and 0 if not.",
        "model",
        (((source.name,), status.estimate.trusted) for source, status in statuses.items() if status.estimate),
    )
    yield _family(
        "version_verdict",
        "1 for the verdict on a model's newest version: better, worse, equivalent or too_early.",
        "model baseline candidate verdict",
        (((s.name, v.baseline, v.candidate, v.verdict), 1) for s, status in statuses.items() if (v := status.versions)),
    )


def _names(source: Source) -> tuple[str | None, str | None]:
    return (source.name, None) if source.kind == "model" else (None, source.name)


def _latest(statuses: Statuses, firing: list[Alert], fewest: int) -> Iterator[Metric]:
    latest = {source: shown_latest(source, status.latest, fewest) for source, status in statuses.items()}
    models = {source.name: points for source, points in latest.items() if source.kind == "model"}
    room = min(MAX_SERIES_OF_A_MODEL, MAX_SERIES_OF_ALL_MODELS // max(len(models), 1))
    alerting = {(alert.model, alert.subject) for alert in firing}
    chosen = {model: _chosen(points, room, alerting) for model, points in models.items()}
    series = [((model, key.metric, key.subject), models[model][key]) for model in models for key in chosen[model]]
    kpis = [((s.name,), point) for s, points in latest.items() if s.kind == "kpi" for point in points.values()]
    for at, (part, meaning) in enumerate(_PARTS_OF_A_POINT.items()):
        of_series, of_kpis = (
            [(labels, all_[at]) for labels, all_ in each if at < len(all_)] for each in (series, kpis)
        )
        yield _family(f"series_{part}", f"{meaning} of a model's series.", "model series subject", of_series)
        yield _family(f"kpi_{part}", f"{meaning} of a KPI.", "kpi", of_kpis)
    yield _family(
        "series_omitted",
        "Series of a model that were left out to bound cardinality. The HTTP API has them all.",
        "model",
        (((model,), len(points) - len(chosen[model])) for model, points in models.items()),
    )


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


def _rows(service: Service, caller: Caller, statuses: Statuses) -> Metric:
    # From 0, because Prometheus cannot see the increase with which a counter first appears.
    models = [source.name for source in statuses if source.kind == "model"]
    senders = [*product(models, ("predictions", "labels")), *product([None], SCHEMAS)]
    rows = {(*sender, outcome): 0 for sender in senders for outcome in ("accepted", "duplicate", "refused")}
    shown = {*models, *filter(caller.sees, [None])}  # Not a model that was deleted through another replica.
    return _family(
        "rows_total",
        "Rows sent since the process started, by outcome: accepted, duplicate or refused.",
        "model kind outcome",
        ((key, count) for key, count in (rows | dict(service.rows)).items() if key[0] in shown),
    )


def _health(service: Service, refused: Mapping[int, int]) -> Iterator[Metric]:
    now, started = service.core.clock().timestamp(), service.started_at.timestamp()
    disk = None if service.core.state.shared else shutil.disk_usage(service.core.data_dir)
    for name, meaning, value in (
        ("start_timestamp_seconds", "When the process started.", started),
        (
            "evaluation_lag_seconds",
            "How long ago the last complete evaluation began; before the first, how long ago the process did.",
            max(0, now - (service.evaluated_at or started)),
        ),
        (
            "evaluation_last_success_timestamp_seconds",
            "When the last evaluation in which nothing failed began; 0 before the first.",
            service.succeeded_at or 0,
        ),
        ("evaluation_errors_total", "Failed evaluations, of one source or of all.", service.evaluation_errors),
        ("config_last_reload_successful", "0 while the config file cannot be applied.", service.config_ok),
        ("disk_free_bytes", "Free space where the data directory is.", disk and disk.free),
        ("disk_size_bytes", "The size of that disk.", disk and disk.total),
    ):
        yield _family(name, meaning, "", [((), value)])
    yield _family(
        "requests_refused_total",
        "Requests that carried rows and were answered with an error, by HTTP status.",
        "status",
        (((str(status),), count) for status, count in (dict.fromkeys(_REFUSALS, 0) | dict(refused)).items()),
    )


def _outbox(service: Service, backlog: dict[str, tuple[int, int]]) -> Iterator[Metric]:
    # Only configured destinations: nothing is trying to send what waits for any other.
    names = [channel.destination for channel in service.core.config.notify]
    yield _family(
        "outbox_pending",
        "Messages waiting to be delivered.",
        "destination",
        (((name,), backlog[name][0] if name in backlog else 0) for name in names),
    )
    yield _family(
        "outbox_oldest_timestamp_seconds",
        "When the oldest waiting message was written; absent when none waits.",
        "destination",
        (((name,), backlog[name][1] / SECOND) for name in names if name in backlog),
    )
    attempts = {(name, _OUTCOMES[state]): count for (name, state), count in list(service.dispatcher.attempts.items())}
    yield _family(
        "delivery_attempts_total",
        "Attempts to deliver a message, by outcome: delivered, retried or given_up.",
        "destination outcome",
        (((name, outcome), attempts.get((name, outcome), 0)) for name in names for outcome in _OUTCOMES.values()),
    )


def _family(name: str, meaning: str, labels: str, samples: Samples) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"driftline_{name}", meaning, labels=labels.split())
    longest = [MAX_TEXT_LENGTH if label in _TEXTS else MAX_NAME_LENGTH for label in labels.split()]
    # Through a dict, since Prometheus drops a repeated series; and no NaN, since one would spoil every sum().
    for values, value in {tuple(map(_label, values, longest)): value for values, value in samples}.items():
        if value is not None and math.isfinite(value):
            family.add_metric(values, value)
    return family


def _label(text: str | None, longest: int) -> str:
    """A long value ends in a digest of the whole, so that two which begin alike stay apart."""
    if text is None or len(text) <= longest:
        return text or ""
    return f"{text[: longest - 9]}~{hashlib.sha256(text.encode()).hexdigest()[:8]}"
