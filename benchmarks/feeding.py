"""What the benchmarks of ingest share: rows of 25 columns, and servers whose CPU time and memory can be read."""

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

JSON, ARROW = "application/json", "application/vnd.apache.arrow.stream"
_WORDS = pa.array(["north", "south", "east", "west", "online", "partner", "branch", "other"])
SCHEMA = pa.schema(
    {"id": pa.string(), "timestamp": pa.timestamp("us", "UTC"), "version": pa.string()}
    | {"prediction": pa.int64(), "score": pa.float64()}
    | {f"amount_{n}": pa.float64() for n in range(12)}
    | {f"count_{n}": pa.int64() for n in range(3)}
    | {f"kind_{n}": pa.string() for n in range(5)}
)


def ids(numbers: np.ndarray) -> pa.Array:
    """In no order, as UUIDs are."""
    scrambled = pa.array(numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15))
    return pc.binary_join_element_wise("req", scrambled.cast(pa.string()), "-")


def rows(first: int, times: np.ndarray) -> pa.Table:
    """Healthy predictions, numbered from `first`, at these times in microseconds."""
    random, count = np.random.default_rng(first), len(times)
    score = random.beta(2, 5, count).round(4)
    columns = [ids(first + np.arange(count)), times, pa.repeat("v1", count), (score > 0.5).astype(np.int64), score]
    columns += [*random.normal(100, 15, (12, count)).round(3), *random.poisson(4, (3, count))]
    columns += [_WORDS.take(codes) for codes in random.integers(0, len(_WORDS), (5, count))]
    return pa.table(columns, schema=SCHEMA)


def body(table: pa.Table, content_type: str) -> bytes:
    if content_type == JSON:
        return table.to_pandas().to_json(orient="records", date_format="iso").encode()
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as stream:
        stream.write_table(table)
    return sink.getvalue().to_pybytes()


@dataclass(frozen=True)
class Server:
    pid: int
    url: str
    client: httpx.Client

    def cpu(self) -> float:
        """Seconds so far, of all its threads, in the kernel too."""
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def megabytes(self, which: str) -> float:
        """`VmRSS` is the resident memory now, and `VmHWM` the most that it has been."""
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(which)) * 1024 / 1e6

    def send(self, route: str, content: bytes, content_type: str, method: str = "POST") -> int:
        answer = self.client.request(method, route, content=content, headers={"content-type": content_type})
        return answer.raise_for_status().json()["accepted"]

    def evaluate(self) -> None:
        assert self.client.post("/v1/evaluate").json() == {"failed": []}


@contextlib.contextmanager
def serving(log: Path, *words: object) -> Iterator[Server]:
    with log.open("w") as output:
        process = subprocess.Popen([sys.executable, *map(str, words)], stdout=output, stderr=output)
    try:
        while not (lines := [line for line in log.read_text().split("\n")[:-1] if '"listening"' in line]):
            assert process.poll() is None, log.read_text()
            time.sleep(0.1)
        url = json.loads(lines[0])["url"]
        with httpx.Client(base_url=url, timeout=3600, trust_env=False) as client:
            yield Server(process.pid, url, client)
    finally:
        process.terminate()
        process.wait()


def driftline(folder: Path) -> contextlib.AbstractContextManager[Server]:
    folder.mkdir(parents=True, exist_ok=True)
    return serving(folder / "log", "-m", "driftline", "serve", "--port", 0, "--data-dir", folder / "data")
