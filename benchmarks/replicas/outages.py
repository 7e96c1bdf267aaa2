"""Under load, kills a replica, freezes one past its lease, and restarts a shard and PostgreSQL; then audits.

Senders try any replica until a request is acknowledged, and never again, so nothing lost comes back by itself.
Only the replicas' schedulers evaluate.
"""

import argparse
import contextlib
import io
import json
import random
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import httpx
import pyarrow.parquet as pq

from benchmarks.crashes import BREACH_EVERY, STEP, Outcome, Request, audit, traffic
from benchmarks.replicas.cluster import Cluster, cluster, items
from servers import Server
from serving import Receiver, Served, eventually, receiver

MOST_STEPS = 540
"""They span less than two days, since a fault that was over before then is sent to nobody."""
_COLUMNS = {"predictions": "serial", "labels": "id", "kpis": "value"}


class Trial:
    """Each sender has a model and a KPI of its own."""

    def __init__(self, senders: int, pause: float, seed: int = 1) -> None:
        self._pause, self._seed = pause, seed
        self._acknowledged: list[list[Request]] = [[] for _ in range(senders)]
        self._done, self._aborted, self._trap, self._sprung = (threading.Event() for _ in range(4))
        self._sending: list[Future] = []
        self.seen: Counter[str] = Counter()

    @contextlib.contextmanager
    def running(self) -> Iterator[Cluster]:
        senders = range(len(self._acknowledged))
        quiet = {"checks": {check: {"enabled": False} for check in ("seasonal_anomaly", "no_data")}}
        model = quiet | {"window": "5m", "limits": [{"series": "mean_score", "max": 0.5}]}
        with receiver(self._answer) as hook:
            config = {
                "models": {f"shop-{sender}": model for sender in senders},
                "kpis": {f"gauge-{sender}": quiet | {"limits": [{"max": 1e5}]} for sender in senders},
                "notify": [{"type": "webhook", "url": hook.url}],
            }
            with cluster(config, replicas=3) as self.cluster:
                self.hook: Receiver = hook
                yield self.cluster

    def run(self, rounds: int) -> list[Outcome]:
        senders = range(len(self._acknowledged))
        with ThreadPoolExecutor(len(senders)) as pool:
            self._sending = [pool.submit(self._send, sender) for sender in senders]
            try:
                for round_ in range(rounds):
                    self._kill(delivering=round_ % 2 == 0)
                    self._freeze(delivering=round_ % 2 == 1)
                    self._restart(self.cluster.clickhouse.shards[1 - round_ % 2])
                    self._restart(self.cluster.postgresql)
            except BaseException:
                self._aborted.set()
                raise
            finally:
                self._done.set()
        steps = [sender.result() for sender in self._sending]
        any_ = self.cluster.replicas[0]
        eventually(lambda: any_.client.post("/v1/evaluate").json() == {"failed": []})
        eventually(lambda: not self.cluster.sql("SELECT 1 FROM outbox WHERE state = 'pending'") or time.sleep(0.5))
        return [self._outcome(any_, sender, steps[sender]) for sender in senders]

    def _kill(self, delivering: bool) -> None:
        victim, *_ = self._catch(delivering)
        victim.kill()
        victim.start()
        self.seen["replicas killed"] += 1

    def _freeze(self, delivering: bool) -> None:
        victim, name, token = self._catch(delivering)
        try:
            self._until(
                lambda: not self.cluster.sql("SELECT 1 FROM leases WHERE name = %s AND token = %s", name, token)
            )
        finally:
            victim.process.send_signal(signal.SIGCONT)
        self.seen["replicas frozen until their work was taken over"] += 1
        self._flowing()

    def _restart(self, store: Server) -> None:
        def statuses() -> set[int]:
            return {replica.client.get("/readyz").status_code for replica in self.cluster.replicas}

        self._flowing()
        refused = self.seen["answers of 503"]
        with store.stopped():
            assert statuses() == {503}
            self._until(lambda: self.seen["answers of 503"] > refused)
            time.sleep(3)
        self._until(lambda: statuses() == {200})
        self._flowing()
        self.seen["stores restarted"] += 1

    def _catch(self, delivering: bool) -> tuple[Served, str, str]:
        """Stops a replica in the middle of sending a message, or of evaluating a model. Gives it and that lease."""
        held = "SELECT name, token FROM leases WHERE name LIKE %s AND token IS NOT NULL"
        kind = "destination:%" if delivering else "model:%"
        if delivering:
            self._sprung.clear()
            self._trap.set()
            self._until(self._sprung.is_set)

        def stopped() -> tuple[Served, str, str] | None:
            for name, token in self.cluster.sql(held, kind):
                for victim in (each for each in self.cluster.replicas if f"/{each.process.pid}/" in token):
                    victim.process.send_signal(signal.SIGSTOP)
                    time.sleep(0.2)
                    if (name, token) in self.cluster.sql(held, kind):
                        return victim, name, token
                    victim.process.send_signal(signal.SIGCONT)
            return None

        try:
            return self._until(stopped, pause=0.05)
        finally:
            self._trap.clear()

    def _answer(self, _: bytes) -> tuple[int, dict]:
        if self._trap.is_set():
            self._sprung.set()
            eventually(lambda: not self._trap.is_set())
        return 200, {}

    def _flowing(self) -> None:
        before = [len(sender) for sender in self._acknowledged]
        self._until(lambda: all(len(sender) > count for sender, count in zip(self._acknowledged, before, strict=True)))

    def _until(self, condition, pause: float = 0.5):
        def checked():
            assert not [sender.result() for sender in self._sending if sender.done()], "the traffic ran out"
            return condition() or time.sleep(pause)

        return eventually(checked, patience=180)

    def _send(self, sender: int) -> int:
        """Gives how many steps it sent."""
        rng, start = random.Random(f"{self._seed}/{sender}"), int(time.time()) // STEP * STEP - (MOST_STEPS + 2) * STEP
        with httpx.Client(timeout=5, trust_env=False) as client:
            for step, requests in enumerate(traffic(start, MOST_STEPS, rng)):
                if self._done.is_set() and step % BREACH_EVERY == 0:
                    return step
                for request in requests:
                    while not self._post(client, rng.choice(self.cluster.replicas), sender, request):
                        if self._aborted.wait(0.2):
                            return step
                    self._acknowledged[sender].append(request)
                self._done.wait(self._pause)
        return MOST_STEPS

    def _post(self, client: httpx.Client, replica: Served, sender: int, request: Request) -> bool:
        rows = [row | {"name": f"gauge-{sender}"} for row in request.rows] if request.kind == "kpis" else request.rows
        url, headers = replica.url + request.route.replace("shop", f"shop-{sender}"), {"idempotency-key": request.key}
        try:
            answer = client.post(url, json=rows, headers=headers if request.key else {})
        except httpx.TransportError:
            self.seen["requests unanswered"] += 1
            return False
        if answer.status_code == 503:
            self.seen["answers of 503"] += 1
            return False
        assert (answer.status_code, answer.json().get("rejected")) == (200, 0), answer.text
        self.seen["requests stored, but answered only on a retry"] += bool(answer.json()["duplicates"])
        return True

    def _outcome(self, served: Served, sender: int, steps: int) -> Outcome:
        model, kpi = f"shop-{sender}", f"gauge-{sender}"

        def exported(kind: str) -> list[int]:
            route, params = (f"/v1/kpis/{kpi}", {}) if kind == "kpis" else (f"/v1/models/{model}", {"kind": kind})
            body = served.client.get(f"{route}/export", params=params).raise_for_status().content
            return [int(value) for value in pq.read_table(io.BytesIO(body))[_COLUMNS[kind]].to_pylist()]

        def ours(alert: dict) -> bool:
            return (alert["model"] or alert["subject"]) in (model, kpi)

        messages = [(json.loads(body), headers["webhook-id"]) for headers, body in self.hook.requests]
        return Outcome(
            {
                kind: [
                    int(row[column]) for each in self._acknowledged[sender] if each.kind == kind for row in each.rows
                ]
                for kind, column in _COLUMNS.items()
            },
            {kind: exported(kind) for kind in _COLUMNS},
            sum(point["value"] for point in items(served, f"/v1/models/{model}/series", name="volume")),
            steps // BREACH_EVERY,
            [a if a["model"] else a | {"subject": "gauge"} for a in items(served, "/v1/alerts") if ours(a)],
            [(message["type"], message["data"]["id"], id_) for message, id_ in messages if ours(message["data"])],
            {(message["type"], message["data"]["id"]) for message in self.hook.accepted if ours(message["data"])},
        )


def faults(outcomes: list[Outcome]) -> Counter[str]:
    total: Counter[str] = Counter()
    for outcome in outcomes:
        total.update(audit(outcome))
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2, help="of all four faults")
    parser.add_argument("--senders", type=int, default=8)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    trial = Trial(options.senders, pause=options.rounds / 4, seed=options.seed)
    with trial.running() as running:
        outcomes = trial.run(options.rounds)
        fenced = sum(replica.log.read_text().count("has taken over") for replica in running.replicas)
    heard = [message for outcome in outcomes for message in outcome.heard]
    print("acknowledged:", {kind: sum(len(outcome.sent[kind]) for outcome in outcomes) for kind in _COLUMNS})
    print(dict(trial.seen) | {"stale writes refused, in the logs of replicas still running": fenced})
    alerts, messages = sum(len(outcome.alerts) for outcome in outcomes), len(set(heard))
    print(f"{alerts} alerts, {messages} messages, {len(heard) - messages} repeated under the same id")
    for fault, count in (found := faults(outcomes)).items():
        print(f"{count:8,} {fault}")
    sys.exit(any(found.values()))


if __name__ == "__main__":
    main()
