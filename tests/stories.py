"""A Driftline on a clock that tests move, and a shop whose traffic it watches."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from driftline.analysis.query import ModelQuery
from driftline.analysis.summary import summarise
from driftline.config import Config
from driftline.core import Driftline
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, as_datetime, micros
from driftline.ingest import read_body
from driftline.store.events import ReferencePart, Write

HOUR, DAY = pd.Timedelta(hours=1), pd.Timedelta(days=1)
MONDAY = pd.Timestamp("2025-01-06", tz="UTC")
MODEL = Source("model", "shop")
PAGER = {"type": "webhook", "name": "pager", "url": "http://127.0.0.1:9/never-called"}


def orders(start, hours, per_hour=100, seed=0, labels=False):
    """Healthy traffic for a fraud model: busier by day, with bigger baskets at the weekend."""
    random = np.random.default_rng([seed, int(start.timestamp())])
    starts = pd.date_range(start, periods=hours, freq="h")
    counts = random.poisson(per_hour * (1 + 0.4 * np.sin((starts.hour - 8) * np.pi / 12)))
    times = (starts.repeat(counts) + pd.to_timedelta(random.uniform(0, 3599, counts.sum()).round(), "s")).sort_values()
    size, second = len(times), int(start.timestamp())
    rows = pd.DataFrame(
        {
            "id": [f"{second}-{seed}-{n}" for n in range(size)],
            "timestamp": times,
            "basket": random.lognormal(3 + 0.2 * (times.day_of_week > 4), 0.5).round(2),
            "age": random.normal(40, 10, size).round(),
            "country": random.choice(["de", "fr", "uk"], size, p=[0.5, 0.3, 0.2]),
            "score": random.beta(0.5, 1.5, size).round(4),
        }
    )
    rows["prediction"] = (rows.score > 0.5).astype(int)
    return rows.assign(label=(random.random(size) < rows.score).astype(int)) if labels else rows


def scored(rows, weight=3.0, seed=0):
    """The orders as a real model would have scored them, from the basket and the age, with labels that fit."""
    score = 1 / (1 + np.exp(0.5 - weight * (np.log(rows.basket) - 3) + 0.05 * (rows.age - 40)))
    label = np.random.default_rng([seed, len(rows)]).random(len(rows)) < score
    return rows.assign(score=score.round(5), prediction=(score > 0.5).astype(int), label=label.astype(int))


def borderline(rows):
    """Orders that the model finds hard take the place of the others."""
    hard = rows.sample(len(rows), replace=True, weights=(rows.score * (1 - rows.score)) ** 3, random_state=0)
    return hard.set_index(rows.index).assign(id=rows.id, timestamp=rows.timestamp)


def chats(start, hours, per_hour=40, new=0.0, seed=0, shares=None):
    """Messages for an intent classifier that knows six intents. A share of them have a seventh."""
    random, centres = (
        np.random.default_rng([seed, int(start.timestamp())]),
        np.random.default_rng(0).normal(size=(7, 32)),
    )
    size, second = hours * per_hour, int(start.timestamp())
    intent = np.where(random.random(size) < new, 6, random.choice(6, size, p=shares))
    embedding = centres[intent] + random.normal(0, 0.8, (size, 32))
    odds = np.exp(embedding @ centres[:6].T / 6)
    columns = {f"proba.intent-{n}": odds[:, n] / odds.sum(axis=1) for n in range(6)}
    return pd.DataFrame(columns).assign(
        id=[f"{second}-{n}" for n in range(size)],
        timestamp=start + pd.to_timedelta(np.arange(size) * 3600 // per_hour, "s"),
        prediction=[f"intent-{n}" for n in odds.argmax(axis=1)],
        label=[f"intent-{n}" for n in intent],
        embedding=list(embedding),
    )


def arrow_bytes(rows):
    table, sink = pa.Table.from_pandas(rows, preserve_index=False), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


@dataclass
class Sent:
    accepted: int
    duplicates: int
    errors: list


class Shop:
    def __init__(self, folder):
        self.folder, self.now, self.core, self.uploads = folder, MONDAY, None, 0
        self.restart()

    def restart(self, down_for=0 * HOUR, **config):
        if self.core:
            self.core.close()
        if config or not self.core:
            self.config = Config.model_validate({"notify": [PAGER]} | config)
        self.now += down_for
        self.core = Driftline(self.config, self.folder, lambda: self.now.to_pydatetime(), durable=False)

    def configure(self, **block):
        self.core.configure(MODEL.name, block)

    def send(self, kind, rows, key=None, version=None):
        model = MODEL.name if kind in ("predictions", "labels", "reference") else None
        if isinstance(rows, pd.DataFrame):
            body, media = arrow_bytes(rows), "application/vnd.apache.arrow.stream"
        else:
            body, media = json.dumps(rows, default=str).encode(), "application/json"
        dialect = self.core.settings(model).dialect if model else self.config.dialect
        batch = read_body(body, media, None, kind, dialect, self.now.to_pydatetime())
        self.uploads += 1
        part = ReferencePart(f"upload-{self.uploads}", version=version) if kind == "reference" else None
        write = Write(kind, model, batch.table, micros(self.now), key, batch.refused_fields, part)
        receipt = self.core.events.write(write).result()
        return Sent(receipt.accepted, receipt.duplicates, batch.errors)

    def has_reference(self, days=14, **options):
        self.send("reference", orders(self.now - days * DAY, 24 * days, labels=True, **options))

    def uploads_history(self, rows):
        """Rows that start now, sent all at once when they are over."""
        self.now = max(self.now, rows.timestamp.max().ceil("h"))
        self.send("predictions", rows)
        self.evaluate()

    def trades(self, hours, change=lambda rows: rows, every=1, **options):
        """Live traffic, sent every so many hours."""
        for _ in range(hours // every):
            rows = change(orders(self.now, every, **options))
            self.now += every * HOUR
            if len(rows):
                self.send("predictions", rows)
            self.evaluate()

    def is_live(self, days=3, **options):
        """A few days of history, and then the first hours of live traffic."""
        self.uploads_history(orders(self.now, 24 * days, **options))
        self.trades(4, **options)

    def waits(self, hours):
        for _ in range(hours):
            self.now += HOUR
            self.evaluate()

    def evaluate(self, **options):
        """Looks a little after the hour, as the scheduler would."""
        assert self.core.monitor.evaluate((self.now + HOUR / 3).to_pydatetime(), **options) == []

    def tick(self, after=HOUR / 3):
        """A round of the scheduler, and then one turn for each source that it left to the background."""
        now, deferred = (self.now + after).to_pydatetime(), []
        assert self.core.monitor.tick(now, deferred.append) == []
        assert all(self.core.monitor.take_turn(source, now) for source in deferred)

    def alerts(self, check=None):
        with self.core.state.read() as state:
            return state.alerts.find(check=check)[::-1]

    def story(self, check=None):
        return [(alert.check, alert.subject, alert.state) for alert in self.alerts(check)]

    def messages(self, check=None):
        with self.core.state.read() as state:
            sent = [delivery.message for delivery in state.outbox.find()[::-1]]
        return [m["type"].removeprefix("alert.") for m in sent if check in (None, m["data"]["check"])]

    def checks(self, source=MODEL):
        return self.core.status(source).checks

    def summary(self):
        return summary_of(self.core, MODEL.name)

    def series(self, name, subject=None, source=MODEL):
        found = self.core.series(source, (-FOREVER, FOREVER), name, subject)
        return {pd.Timestamp(as_datetime(point.time)): point.value for series in found for point in series.points}


def when(time):
    return pd.Timestamp(as_datetime(time))


def summary_of(core, model):
    source = Source("model", model)
    about = core.settings(model), core.choice(source), core.status(source)
    return summarise(ModelQuery.at(core.events, model, *about) if core.has_rows(source) else None, (-FOREVER, FOREVER))
