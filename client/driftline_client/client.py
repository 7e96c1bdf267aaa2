"""What serving code and notebooks call."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import date
from functools import lru_cache, wraps
from typing import Any, Concatenate, ParamSpec
from urllib.parse import quote, urlencode

from driftline_client import values
from driftline_client.connection import Connection
from driftline_client.sender import Counts, Sender

P = ParamSpec("P")
Moment = date | str | float | None


def _never_raising(method: Callable[Concatenate["Client", P], None]) -> Callable[Concatenate["Client", P], None]:
    @wraps(method)
    def guarded(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> None:
        try:
            method(self, *args, **kwargs)
        except Exception as error:
            self._sender.lose("invalid", 1, error)

    return guarded


class Client:
    """Methods that log return at once and never raise; `counts` tells what became of the rows.

    `url` and `token` default to DRIFTLINE_URL and DRIFTLINE_TOKEN. Rows are sent every `interval` seconds. While the
    service is away, up to `buffer_bytes` of them wait. At exit, they get `exit_timeout` seconds to leave.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        interval: float = 1,
        buffer_bytes: int = 64 << 20,
        timeout: float = 30,
        exit_timeout: float = 5,
    ) -> None:
        if min(interval, buffer_bytes, timeout) <= 0:
            raise ValueError("interval, buffer_bytes and timeout must be above 0")
        url = url or os.environ.get("DRIFTLINE_URL") or "http://127.0.0.1:8470"
        self._connection = Connection(url, token or os.environ.get("DRIFTLINE_TOKEN"), timeout)
        self._settings = (buffer_bytes, interval, exit_timeout)
        self._senders: dict[int, Sender] = {}

    @_never_raising
    def log(
        self,
        model: str,
        prediction: Any = None,
        *,
        id: Any = None,
        features: Any = None,
        score: Any = None,
        proba: Any = None,
        classes: Iterable[Any] | None = None,
        label: Any = None,
        version: Any = None,
        embedding: Any = None,
        timestamp: Any = None,
    ) -> None:
        """One prediction. `classes` names the values of a `proba` that is a list."""
        row = _singles(id=id, prediction=prediction, score=score, label=label, version=version, timestamp=timestamp)
        if features is not None:
            row["features"] = values.named(features, None, "x")
        if proba is not None:
            row["proba"] = values.named(proba, classes, "")
        if embedding is not None:
            row["embedding"] = values.vector(embedding)
        self._add(_route(model, "predictions"), row)

    @_never_raising
    def log_batch(
        self,
        model: str,
        prediction: Any = None,
        *,
        id: Any = None,
        features: Any = None,
        score: Any = None,
        proba: Any = None,
        classes: Iterable[Any] | None = None,
        label: Any = None,
        version: Any = None,
        embedding: Any = None,
        timestamp: Any = None,
    ) -> None:
        """Many predictions: each argument has a value for each row, but for `classes`, `version` and a lone time."""
        given = {"prediction": prediction, "id": id, "features": features, "score": score, "proba": proba}
        names = None if classes is None else list(classes)
        for row in _rows(timestamp, **given, label=label, embedding=embedding):
            self.log(model, classes=names, version=version, **row)

    @_never_raising
    def label(self, model: str, id: Any, label: Any, *, timestamp: Any = None) -> None:
        """The truth about a prediction. `timestamp` is when it became known."""
        self._add(_route(model, "labels"), _singles(id=id, label=label, timestamp=timestamp))

    @_never_raising
    def label_batch(self, model: str, id: Any, label: Any, *, timestamp: Any = None) -> None:
        for row in _rows(timestamp, id=id, label=label):
            self.label(model, **row)

    @_never_raising
    def kpi(self, name: str, value: Any, *, id: Any = None, timestamp: Any = None) -> None:
        self._add("/v1/kpis", _singles(name=name, value=value, id=id, timestamp=timestamp))

    @_never_raising
    def event(self, text: str, *, kind: str | None = None, model: str | None = None, timestamp: Any = None) -> None:
        """A deploy or the like."""
        self._add("/v1/events", _singles(text=text, kind=kind, model=model, timestamp=timestamp))

    @property
    def counts(self) -> Counts:
        return self._sender.counts()

    def flush(self, timeout: float = 30) -> bool:
        """Waits for an answer to everything logged so far. False if the time ran out; sending then goes on."""
        return self._sender.flush(timeout)

    def close(self, timeout: float | None = None) -> None:
        """Flushes, for `exit_timeout` seconds by default, and drops whatever is left or is logged later."""
        self._sender.close(timeout)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_senders": {}}

    def models(self) -> list[dict[str, Any]]:
        """Each with its settings and the status of each check. This and the other readers raise DriftlineError."""
        return self._items("/v1/models")

    def summary(self, model: str, start: Moment = None, end: Moment = None) -> dict[str, Any]:
        return self._connection.request(_route(model, "summary") + _query({"from": start, "to": end}))

    def series(
        self, model: str, name: str | None = None, subject: Any = None, start: Moment = None, end: Moment = None
    ) -> list[dict[str, Any]]:
        """Points with their expected band, oldest first, as `pandas.DataFrame` takes them."""
        return self._items(_route(model, "series"), name=name, subject=subject, **{"from": start, "to": end})

    def alerts(
        self, model: str | None = None, *, kpi: str | None = None, state: str | None = None, check: str | None = None
    ) -> list[dict[str, Any]]:
        """Newest first. `state` is `firing` or `resolved`."""
        return self._items("/v1/alerts", model=model, kpi=kpi, state=state, check=check)

    @property
    def _sender(self) -> Sender:
        """A forked process has no thread, may find a lock held, and must leave its parent's rows to the parent."""
        pid = os.getpid()
        return self._senders.get(pid) or self._senders.setdefault(pid, Sender(self._connection, *self._settings))

    def _add(self, path: str, row: dict[str, Any]) -> None:
        # Stamped and encoded here, since the row may be sent much later, and the caller may reuse its arrays.
        row.setdefault("timestamp", time.time())
        self._sender.add(path, values.line(row))

    def _items(self, path: str, **filters: Any) -> list[dict[str, Any]]:
        items: list[dict[str, Any]] = []
        cursor = None
        while True:
            page = self._connection.request(path + _query(filters | {"limit": 1000, "cursor": cursor}))
            items += page["items"]
            if not (cursor := page["next"]):
                return items


@lru_cache(maxsize=4096)
def _route(model: str, ending: str) -> str:
    if "/" in model or not model.strip(". "):
        raise ValueError(f"{model!r} cannot be a model's name: it is part of a URL, and may not hold a slash")
    return f"/v1/models/{quote(model)}/{ending}"


def _singles(**given: Any) -> dict[str, Any]:
    return {name: values.single(value) for name, value in given.items() if value is not None}


def _rows(timestamp: Any, **given: Any) -> Iterator[dict[str, Any]]:
    columns = {name: values.each(column) for name, column in given.items() if column is not None}
    if isinstance(timestamp, list | tuple) or getattr(timestamp, "shape", None):
        columns["timestamp"] = values.each(timestamp)
    if len(set(map(len, columns.values()))) != 1:
        counts = ", ".join(f"{name} has {len(rows)}" for name, rows in columns.items())
        raise ValueError(f"the numbers of rows differ: {counts}")
    for row in zip(*columns.values(), strict=True):
        yield {"timestamp": timestamp} | dict(zip(columns, row, strict=True))


def _query(parameters: dict[str, Any]) -> str:
    given = {name: value.isoformat() if isinstance(value, date) else value for name, value in parameters.items()}
    return "?" + urlencode({name: value for name, value in given.items() if value is not None})
