import asyncio
import contextlib
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from driftline.alerting.dispatcher import Dispatcher
from driftline.alerting.lifecycle import Lifecycle
from driftline.config import Config
from driftline.core import Driftline
from driftline.domain.alerts import Matcher
from driftline.domain.episodes import Episode
from driftline.domain.sources import Source
from driftline.domain.times import HOUR, micros
from driftline_detectors.finding import Finding, labels_of
from serving import receiver
from standins import ROUTING_KEY, PagerDuty, Slack

LOANS = Source("model", "loans")


def _key(check, subject, labels) -> tuple:
    return check, subject, labels_of(labels or {})


class Night:
    """A Driftline whose findings the test dictates, and the services by which it reaches people."""

    def __init__(self, folder, stack: contextlib.ExitStack) -> None:
        self.folder, self.now, self.core = folder, datetime(2025, 3, 19, 3, tzinfo=UTC), None
        self.pagerduty, self.slack = PagerDuty(self.clock), Slack(self.clock)
        judges = {"pagerduty": self.pagerduty, "slack": self.slack, "webhook": None, "alertmanager": None}
        self.heard = {kind: stack.enter_context(receiver(judge)) for kind, judge in judges.items()}
        self._open: dict[Source, dict[tuple, Episode]] = {}
        self.config = self.config_with()
        self.restart()
        stack.callback(lambda: self.core.close())

    def clock(self) -> datetime:
        return self.now

    def config_with(self, owner="risk-team", more=(), checks=None, **routes) -> Config:
        """A route of None leaves that destination out."""
        routes = {"pagerduty": {}, "slack": {}, "webhook": {}, "alertmanager": None} | routes
        notify = [
            {"type": kind, "name": kind, "url": self.heard[kind].url}
            | ({"routing_key": ROUTING_KEY} if kind == "pagerduty" else {})
            | route
            for kind, route in routes.items()
            if route is not None
        ]
        loans = {"owner": owner, "checks": checks or {}}
        watched = {"models": {"loans": loans}, "kpis": {"orders": {"direction": "down"}}}
        return Config.model_validate({"notify": [*notify, *more], "external_url": "https://dl.example"} | watched)

    def configure(self, **settings) -> None:
        self.config = self.config_with(**settings)
        self.core.reconfigure(self.config)

    def restart(self) -> None:
        if self.core:
            self.core.close()
        self.core = Driftline(self.config, self.folder, self.clock, durable=False)
        self.dispatcher = Dispatcher(self.core.state, self.core.membership, lambda: self.core.config.notify, self.clock)

    def fires(self, check, subject=None, source=LOANS, summary=None, causes=(), over=False, labels=None) -> None:
        now, episodes, key = micros(self.now), self._open.setdefault(source, {}), _key(check, subject, labels)
        # A fall in performance is here a lasting one, which pages.
        finding = Finding("breach", summary or f"{check} is wrong", critical=check == "performance")
        episode = Episode(check, subject, now - HOUR, now, finding, labels=key[2])
        episodes[key] = replace(episodes.get(key, episode), causes=list(causes))
        self._reconcile(source, [self._ended(episodes.pop(key))] if over else [])

    def gains_labels(self, check, subject, labels) -> None:
        episodes, key = self._open[LOANS], _key(check, subject, labels)
        episodes[key] = replace(episodes.pop(_key(check, subject, None)), labels=key[2])
        self._reconcile(LOANS, [])

    def recovers(self, check, subject=None, source=LOANS, resolution="recovered", labels=None) -> None:
        self._reconcile(source, [self._ended(self._open[source].pop(_key(check, subject, labels)), resolution)])

    def finds_nothing(self) -> None:
        self._open[LOANS].clear()
        self._reconcile(LOANS, [])

    def silence(self, hours: int, **matcher):
        return self.core.triage.silence(Matcher(**matcher), micros(self.now) + hours * HOUR, "on-call")

    def acknowledge(self, by: str = "on-call") -> None:
        self.core.triage.acknowledge(self.core.incidents()[0], by)

    def passes(self, seconds: float = 3, step: float = 1) -> None:
        for _ in range(round(seconds / step)):
            self.core.triage.catch_up()
            self.delivers(step, step)

    def delivers(self, seconds: float, step: float = 1) -> None:
        async def run() -> None:
            for _ in range(round(seconds / step)):
                self.now += timedelta(seconds=step)
                for channel in self.config.notify:
                    await self.dispatcher.deliver(channel.destination)

        asyncio.run(run())

    def headings(self) -> list[str]:
        self.passes()
        return [blocks[0][2:].partition(":")[0] for blocks in self.slack.shown]

    def webhooks(self) -> list[str]:
        self.passes()
        return [f"{each['data']['check']} {each['data']['state']}" for each in self.heard["webhook"].accepted]

    def deliveries(self, destination: str) -> list:
        with self.core.state.read() as state:
            return state.outbox.find(destination=destination)[::-1]

    def _ended(self, episode: Episode, resolution="recovered") -> Episode:
        return replace(episode, resolved_at=micros(self.now), ending=Finding("ok", "it is over", resolution=resolution))

    def _reconcile(self, source: Source, closed: list[Episode]) -> None:
        now, episodes = micros(self.now), [*closed, *self._open[source].values()]
        walk = SimpleNamespace(arrived=now, seen_until=now - 1, rebuilt=False, keep_past=True)
        with self.core.state.write() as state:
            Lifecycle(self.core.notifier).reconcile(state, source, self.core.settings_of(source), episodes, walk, now)
        self.now += timedelta(microseconds=1)


@pytest.fixture
def night(data_dir):
    with contextlib.ExitStack() as stack:
        yield Night(data_dir, stack)
