"""Kills the real server with SIGKILL while it ingests, evaluates and delivers, and then audits what it kept.

    python benchmarks/crashes.py [--kills 50] [--seed 1] [--lose-logs]

Senders repeat a request until it is acknowledged, and never after, so nothing that is lost comes back by itself.
`--lose-logs` deletes the stores' write-ahead logs after each kill, to show that the audit can fail.
"""

import argparse
import contextlib
import io
import itertools
import json
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pyarrow.parquet as pq

PHASES = ("ingest", "evaluation", "delivery")
MINUTE = 60
STEP = 5 * MINUTE
"""Of the data's own time. Each step is a window of the model and a point of the KPI."""
STEPS_A_KILL = 10
BREACH_EVERY = 10
PATIENCE = 180


@dataclass(frozen=True)
class Request:
    kind: str
    rows: list[dict]
    key: str | None = None

    @property
    def route(self) -> str:
        return "/v1/kpis" if self.kind == "kpis" else f"/v1/models/shop/{self.kind}"


@dataclass
class Outcome:
    sent: dict[str, list[int]]
    """By kind, the serial number of each acknowledged row."""
    stored: dict[str, list[int]]
    volume: float
    """The sum of the model's series, which is made from window summaries and not from the rows."""
    breaches: int
    alerts: list[dict]
    heard: list[tuple[str, str, str]]
    """The type, alert and `webhook-id` of every request that reached the receiver."""
    accepted: set[tuple[str, str]]
    """The type and alert of those that it answered with 200."""
    cut_short: Counter = field(default_factory=Counter)


def audit(outcome: Outcome) -> dict[str, int]:
    """Counts each kind of fault."""
    faults = {}
    for kind, sent in outcome.sent.items():
        stored = Counter(outcome.stored[kind])
        faults[f"{kind} lost"] = (Counter(sent) - stored).total()
        faults[f"{kind} counted twice"] = (stored - Counter(sent)).total()
    faults["rows missing from or doubled in the series"] = round(abs(outcome.volume - len(outcome.sent["predictions"])))
    raised = sum(alert["subject"] == "gauge" and alert["check"] == "limit" for alert in outcome.alerts)
    faults["breaches without exactly one alert"] = abs(outcome.breaches - raised)
    due = {("alert.firing", alert["id"]) for alert in outcome.alerts}
    due |= {("alert.resolved", alert["id"]) for alert in outcome.alerts if alert["state"] == "resolved"}
    ids = defaultdict(set)
    for kind, alert, webhook_id in outcome.heard:
        ids[kind, alert].add(webhook_id)
    faults["messages dropped"] = len(due - outcome.accepted)
    faults["messages of no stored alert"] = len(ids.keys() - due)
    faults["messages under two ids"] = sum(len(each) > 1 for each in ids.values())
    return faults


def traffic(start: int, steps: int, rng: random.Random) -> Iterator[list[Request]]:
    """Each step's requests, in every way that a retry can be told: by id, by content and by key."""
    serials = itertools.count()
    for step in range(steps):
        at = start + step * STEP

        def rows(count: int, ids: bool, step: int = step, at: int = at) -> list[dict]:
            high = 20 <= step % 40 < 30
            return [
                {"timestamp": at + rng.randrange(STEP), "score": rng.uniform(0, 0.5) + high / 2, "serial": serial}
                | ({"id": serial} if ids else {})
                | {f"extra_{step // 25}": 1}  # Now and then, a change of schema.
                for serial in itertools.islice(serials, count)
            ]

        batch = rows(300, ids=True)
        labels = [{"id": row["id"], "label": rng.randrange(2)} for row in batch[:100]]
        labels[50:] = [label | {"timestamp": at + STEP - 1} for label in labels[50:]]
        point = {"name": "gauge", "timestamp": at, "value": step + (1e6 if step % BREACH_EVERY == 1 else 0)}
        yield [
            Request("kpis", [point], f"point-{step}"),
            Request("labels", labels),
            Request("predictions", batch),
            Request("predictions", rows(100, ids=False), f"batch-{step}"),
            *(Request("predictions", rows(1, ids=True)) for _ in range(3)),
        ]


class Trial:
    def __init__(self, folder: Path, seed: int, lose_logs: bool = False) -> None:
        self.folder, self.rng, self.lose_logs = folder, random.Random(seed), lose_logs
        self.acknowledged: list[Request] = []
        self.waiting: list[list[Request]] = []
        """For each sender, what it has yet to get an answer to."""
        self.heard: list[tuple[str, str, str]] = []
        self.accepted: set[tuple[str, str]] = set()
        self.cut_short: Counter[str] = Counter()
        self.kill_on_message = threading.Event()
        self.problems: list[str] = []
        self.evaluating = False

    def run(self, kills: int, phases: tuple[str, ...] = PHASES) -> Outcome:
        steps = STEPS_A_KILL * kills
        # All within the last two days, since a fault that was over before then is sent to nobody.
        assert steps * STEP < 46 * 60 * MINUTE, "too many kills for one run"
        plan = traffic(int(time.time()) // STEP * STEP - (steps + 2) * STEP, steps, self.rng)
        with self._receiver() as hook:
            self._configure(hook)
            for kill in range(kills):
                new = [list(column) for column in zip(*itertools.islice(plan, STEPS_A_KILL), strict=True)]
                self.waiting = [old + more for old, more in zip(self.waiting or [[]] * len(new), new, strict=True)]
                with self._server() as client:
                    self._work_until_killed(client, phases[kill % len(phases)])
            with self._server() as client:
                return self._finish(client, steps)

    def _configure(self, hook: str) -> None:
        quiet = {"checks": {check: {"enabled": False} for check in ("seasonal_anomaly", "no_data")}}
        config = {
            "models": {"shop": quiet | {"window": "5m", "limits": [{"series": "mean_score", "max": 0.5}]}},
            "kpis": {"gauge": quiet | {"limits": [{"max": 1e5}]}},
            "notify": [{"type": "webhook", "url": hook}],
        }
        (self.folder / "config.yaml").write_text(json.dumps(config))

    def _work_until_killed(self, client: httpx.Client, phase: str) -> None:
        """All three go on at once. The phase says which of them is sure to be under way."""
        before, target = len(self.acknowledged), self.rng.uniform(0.2, 0.8) * sum(map(len, self.waiting))
        workers = [threading.Thread(target=self._send, args=(client, queue)) for queue in self.waiting]
        workers.append(threading.Thread(target=self._evaluate, args=(client,)))
        if phase == "delivery":
            self.kill_on_message.set()
        for worker in workers:
            worker.start()
        if phase == "delivery":
            _until(lambda: self.process.poll() is not None or self.problems)
        else:
            _until(lambda: len(self.acknowledged) - before >= target or self.problems)
            if phase == "evaluation":
                _until(lambda: self.evaluating or not any(self.waiting))
            time.sleep(self.rng.uniform(0, 0.02))
        self.process.kill()
        for worker in workers:
            worker.join()
        assert not self.problems, self.problems

    def _send(self, client: httpx.Client, queue: list[Request]) -> None:
        while queue and not self.problems:
            request = queue[0]
            headers = {"idempotency-key": request.key} if request.key else {}
            try:
                answer = client.post(request.route, json=request.rows, headers=headers)
            except httpx.TransportError as error:
                self.cut_short["ingest"] += not isinstance(error, httpx.ConnectError)
                return
            if answer.status_code != 200 or answer.json()["rejected"]:
                self.problems.append(answer.text)
                return
            self.cut_short["stored, but answered only on a retry"] += bool(answer.json()["duplicates"])
            self.acknowledged.append(queue.pop(0))

    def _evaluate(self, client: httpx.Client) -> None:
        """Only when there are new rows, so that an evaluation under way has work to do."""
        seen = -1
        while self.process.poll() is None:
            if seen == len(self.acknowledged):
                time.sleep(0.005)
                continue
            seen, self.evaluating = len(self.acknowledged), True
            try:
                if (answer := client.post("/v1/evaluate")).json() != {"failed": []}:
                    self.problems.append(answer.text)
            except httpx.TransportError as error:
                self.cut_short["evaluation"] += not isinstance(error, httpx.ConnectError)
                return
            finally:
                self.evaluating = False

    def _finish(self, client: httpx.Client, steps: int) -> Outcome:
        for queue in self.waiting:
            self._send(client, queue)
        assert not any(self.waiting), self.problems
        assert client.post("/v1/evaluate").json() == {"failed": []}

        def items(route: str, **params: str) -> list[dict]:
            return client.get(route, params=params | {"limit": 10_000}).raise_for_status().json()["items"]

        def exported(route: str, column: str, **params: str) -> list[int]:
            body = client.get(f"{route}/export", params=params).raise_for_status().content
            return [int(value) for value in pq.read_table(io.BytesIO(body))[column].to_pylist()]

        _until(lambda: all(delivery["state"] != "pending" for delivery in items("/v1/deliveries")))
        columns = {"predictions": "serial", "labels": "id", "kpis": "value"}
        return Outcome(
            {
                kind: [int(row[column]) for each in self.acknowledged if each.kind == kind for row in each.rows]
                for kind, column in columns.items()
            },
            {
                "predictions": exported("/v1/models/shop", "serial"),
                "labels": exported("/v1/models/shop", "id", kind="labels"),
                "kpis": exported("/v1/kpis/gauge", "value"),
            },
            sum(point["value"] for point in items("/v1/models/shop/series", name="volume")),
            steps // BREACH_EVERY,
            items("/v1/alerts"),
            self.heard,
            self.accepted,
            self.cut_short,
        )

    @contextlib.contextmanager
    def _server(self) -> Iterator[httpx.Client]:
        log = self.folder / "log"
        with log.open("w") as file:
            words = [sys.executable, "-m", "driftline", "serve", "--port", "0", "--config", "config.yaml"]
            self.process = subprocess.Popen(words, cwd=self.folder, stdout=file, stderr=file)
        try:
            _until(lambda: '"listening"' in log.read_text() or self.process.poll() is not None, pause=0.05)
            assert self.process.poll() is None, log.read_text()
            url = (self.folder / "driftline-data" / "url").read_text()
            with httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False) as client:
                yield client
        finally:
            self.process.kill()
            self.process.wait()
        assert '"level": "error"' not in log.read_text(), log.read_text()
        for path in self.folder.glob("driftline-data/*wal") if self.lose_logs else ():
            path.unlink()

    @contextlib.contextmanager
    def _receiver(self) -> Iterator[str]:
        trial = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                with contextlib.suppress(json.JSONDecodeError, ConnectionError):  # The sender died in mid-sentence.
                    message = json.loads(self.rfile.read(int(self.headers["content-length"] or 0)))
                    self.answer((message["type"], message["data"]["id"]))

            def answer(self, about: tuple[str, str]) -> None:
                """A fatal message is either never answered, or answered too late to be recorded."""
                trial.heard.append((*about, self.headers["webhook-id"]))
                fatal = trial.kill_on_message.is_set()
                if not fatal or trial.cut_short["delivery"] % 2:
                    trial.accepted.add(about)
                    self.wfile.write(b"HTTP/1.0 200 OK\r\ncontent-length: 0\r\n\r\n")
                if fatal:
                    trial.kill_on_message.clear()
                    trial.cut_short["delivery"] += 1
                    trial.process.kill()

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}/"
            finally:
                server.shutdown()


def _until(condition, pause: float = 0.005) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--lose-logs", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        outcome = Trial(Path(folder), options.seed, options.lose_logs).run(options.kills)
    print(f"{options.kills} kills; acknowledged:", {kind: len(rows) for kind, rows in outcome.sent.items()})
    print("requests cut short:", dict(outcome.cut_short))
    repeats = len(outcome.heard) - len(set(outcome.heard))
    print(f"{len(outcome.alerts)} alerts, {len(set(outcome.heard))} messages, {repeats} repeated under the same id")
    for fault, count in (faults := audit(outcome)).items():
        print(f"{count:8,} {fault}")
    sys.exit(any(faults.values()))


if __name__ == "__main__":
    main()
