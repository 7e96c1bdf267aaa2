"""How long a stop and a null input take to reach a webhook, on the real clock: `paging.py [--minutes N]`.

A real `driftline serve` runs with default settings. Each model gets a dated reference, which is a thin sample, and then
ten rows a second. After ten minutes some stop, some lose an input, and the rest go on and must stay quiet.
It takes about 14 minutes, nearly all of them asleep.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
from harness import print_table, use_one_thread

ROWS_A_SECOND, TARGET_SECONDS, WATCHED_SECONDS = 10, 120, 180
EXPECTED = {"stop": "no_data", "nulls": "data_quality", "healthy": None}
MODELS = {f"{fault}-{flush}s": (fault, flush) for fault in EXPECTED for flush in (1, 30)}
"""Each one's fault, and the seconds from one flush of its sender to the next."""
RANDOM = np.random.default_rng(1)


def rows(start: float, end: float, count: int) -> pd.DataFrame:
    income, age = RANDOM.lognormal(10.5, 0.5, count).round(), RANDOM.normal(42, 12, count).round()
    score = 1 / (1 + np.exp(1 + 1.8 * (np.log(income) - 10.5) + 0.02 * (age - 42)))
    times = np.sort(RANDOM.uniform(start, end, count)).round(3)
    return pd.DataFrame({"timestamp": times, "income": income, "age": age, "score": score.round(5)})


def send(client: httpx.Client, method: str, path: str, table: pd.DataFrame) -> None:
    body = table.assign(prediction=(table.score > 0.5) * 1).to_csv(index=False)
    client.request(method, path, content=body, headers={"content-type": "text/csv"}).raise_for_status()


@contextmanager
def webhook(heard: list[tuple[float, dict]]) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            heard.append((time.time(), json.loads(self.rfile.read(int(self.headers["content-length"])))))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


@contextmanager
def service(hook: str) -> Iterator[httpx.Client]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.yaml").write_text(json.dumps({"notify": [{"type": "webhook", "url": hook}]}))
        words = [sys.executable, "-m", "driftline", "serve", "--port", "0", "--config", "config.yaml"]
        log = Path(folder, "log")
        with log.open("w") as output, subprocess.Popen(words, cwd=folder, stdout=output, stderr=output) as process:
            try:
                while '"listening"' not in log.read_text():
                    assert process.poll() is None, log.read_text()
                    time.sleep(0.2)
                url = Path(folder, "driftline-data", "url").read_text()
                with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                    yield client
            finally:
                process.terminate()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=10, help="of healthy traffic before the faults")
    healthy, heard = round(60 * parser.parse_args().minutes), list[tuple[float, dict]]()
    use_one_thread()
    with webhook(heard) as hook, service(hook) as client:
        reference = rows(time.time() - 14 * 86400, time.time(), 20_000)
        for name in MODELS:
            send(client, "PUT", f"/v1/models/{name}/reference", reference)
        start = time.time()
        onset = start + healthy
        for second in range(1, healthy + WATCHED_SECONDS + 1):
            time.sleep(max(start + second - time.time(), 0))
            for name, (fault, flush) in (each for each in MODELS.items() if not second % each[1][1]):
                new = rows(start + second - flush, start + second, ROWS_A_SECOND * flush)
                late = new.timestamp >= onset
                new = new[~late] if fault == "stop" else new.assign(income=new.income.mask(late & (fault == "nulls")))
                if len(new):
                    send(client, "POST", f"/v1/models/{name}/predictions", new)
    lines, held = [], True
    for name, (fault, flush) in MODELS.items():
        own = [(at - onset, message["data"]) for at, message in heard if message["data"]["model"] == name]
        held &= [alert["check"] for _, alert in own] == [*filter(None, [EXPECTED[fault]])]
        held &= all(0 < took <= TARGET_SECONDS for took, _ in own)
        lines.append([fault, flush, len(own), *((f"{own[0][0]:.0f}", own[0][1]["summary"]) if own else ("", ""))])
    print_table(["Fault", "Flushes, s", "Messages", "Seconds to the webhook", "Summary"], lines)
    return int(not held)


if __name__ == "__main__":
    sys.exit(main())
