"""One scrape, read from stored state: it survives a restart, and what was deleted or resolved leaves no series."""

import hashlib
import math
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from driftline.alerts import Alert
from driftline.api.access import Caller
from driftline.api.service import Service
from driftline.monitor.status import SourceStatus
from driftline.sources import Source
from driftline.times import SECOND

MAX_LABEL_LENGTH = 100
MAX_SUBJECTS = 20
MAX_SERIES_OF_A_MODEL = 100
MAX_SERIES_OF_ALL_MODELS = 20_000

_VERSION = version("driftline")
_FIGURES = {
    "value": "The newest value",
    "expected_low": "The bottom of the band expected for the newest value",
    "expected_high": "The top of the band expected for the newest value",
}
_OUTCOMES = {"delivered": "delivered", "pending": "retried", "failed": "given_up"}

Samples = Iterable[tuple[Sequence[str | None], float | None]]
Statuses = Mapping[Source, SourceStatus]


class Scrape(Collector):
    def __init__(self, service: Service, caller: Caller) -> None:
        self._service, self._caller = service, caller

    def collect(self) -> Iterator[Metric]:
        core, caller = self._service.core, self._caller
        with core.state.read() as state:
            firing = [alert for alert in state.alerts.find(firing=True) if caller.sees(alert.model)]
            backlog = state.outbox.backlog()
        statuses = {source: status for source, status in core.statuses().items() if caller.sees_source(source)}
        yield _family(
            "alert_firing",
            "1 while an alert fires, and absent otherwise. A KPI's has no model, and the KPI as its subject.",
            "model check subject severity",
            (((a.model, a.check, a.subject if a.model else a.source.name, a.severity), 1) for a in firing),
        )
        yield from _sources(statuses)
        yield from _latest(statuses, firing)
        yield _family(
            "rows_total",
            "Rows sent since the process started, by outcome: accepted, duplicate or refused.",
            "model kind outcome",
            ((key, rows) for key, rows in list(self._service.rows.items()) if caller.sees(key[0])),
        )
        if caller.models is None:
            yield from _health(self._service)
            yield from _outbox(self._service, backlog)


def _sources(statuses: Statuses) -> Iterator[Metric]:
    named = [((s.name, None) if s.kind == "model" else (None, s.name), status) for s, status in statuses.items()]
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
        "version_verdict",
        "1 for the verdict on a model's newest version: better, worse, equivalent or too_early.",
        "model baseline candidate verdict",
        (((s.name, v.baseline, v.candidate, v.verdict), 1) for s, status in statuses.items() if (v := status.versions)),
    )


def _latest(statuses: Statuses, firing: list[Alert]) -> Iterator[Metric]:
    models = {source.name: status.latest for source, status in statuses.items() if source.kind == "model"}
    room = min(MAX_SERIES_OF_A_MODEL, MAX_SERIES_OF_ALL_MODELS // max(len(models), 1))
    alerting = {(alert.model, alert.subject) for alert in firing}
    chosen = {model: _chosen(model, latest, room, alerting) for model, latest in models.items()}
    series = [((model, *key.partition("/")[::2]), models[model][key]) for model in models for key in chosen[model]]
    kpis = [((s.name,), status.latest.get("value", [])) for s, status in statuses.items() if s.kind == "kpi"]
    for at, (figure, meaning) in enumerate(_FIGURES.items()):
        of_series, of_kpis = (
            [(labels, all_[at]) for labels, all_ in each if at < len(all_)] for each in (series, kpis)
        )
        yield _family(f"series_{figure}", f"{meaning} of a model's series.", "model series subject", of_series)
        yield _family(f"kpi_{figure}", f"{meaning} of a KPI.", "kpi", of_kpis)
    yield _family(
        "series_omitted",
        "Series of a model that were left out to bound cardinality. The HTTP API has them all.",
        "model",
        (((model,), len(latest) - len(chosen[model])) for model, latest in models.items()),
    )


def _chosen(model: str, keys: Iterable[str], room: int, alerting: set[tuple[str | None, str | None]]) -> list[str]:
    """Series without a subject first; then subjects in turn, from those that alert, so that each series gets some."""
    taken: Counter[str] = Counter()
    ranked = []
    for key in sorted(keys, key=lambda key: ((model, key.partition("/")[2]) not in alerting, key)):
        name, _, subject = key.partition("/")
        taken[name] += bool(subject)
        if (turn := taken[name] if subject else 0) <= MAX_SUBJECTS:
            ranked.append((turn, key))
    return [key for _, key in sorted(ranked)[:room]]


def _health(service: Service) -> Iterator[Metric]:
    now, started = service.core.clock().timestamp(), service.started_at.timestamp()
    for name, meaning, value in (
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
        ("disk_free_bytes", "Free space where the data directory is.", shutil.disk_usage(service.core.data_dir).free),
    ):
        yield _family(name, meaning, "", [((), value)])
    yield _family("build_info", "Always 1.", "version", [((_VERSION,), 1)])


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
    # Through a dict, since Prometheus drops a repeated series; and no NaN, since one would spoil every sum().
    for values, value in {tuple(map(_label, values)): value for values, value in samples}.items():
        if value is not None and math.isfinite(value):
            family.add_metric(values, value)
    return family


def _label(text: str | None) -> str:
    """A long value ends in a digest of the whole, so that two which begin alike stay apart."""
    if text is None or len(text) <= MAX_LABEL_LENGTH:
        return text or ""
    return f"{text[: MAX_LABEL_LENGTH - 9]}~{hashlib.sha256(text.encode()).hexdigest()[:8]}"
