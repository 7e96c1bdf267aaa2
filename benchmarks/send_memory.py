"""The peak memory of `driftline send`, for a large CSV and Parquet file of 25 columns and for one a hundredth the size.

python benchmarks/send_memory.py [--rows N]

The receiver is a stand-in that counts each body's rows and keeps nothing, since only the sender is measured.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

MOST_BYTES = 1.5e9
GROUP_ROWS = 1_000_000  # about what pandas and Arrow put in a row group

# A child's peak starts from its parent's size, so `send` is started by a process that is small.
MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_maxrss * (1 if sys.platform == "darwin" else 1024), used.ru_utime + used.ru_stime)
"""


class Counting(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        rows = sum(map(len, pa.ipc.open_stream(body)))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"accepted": rows, "duplicates": 0, "rejected": 0, "errors": []}).encode())

    def log_message(self, *_: object) -> None:
        pass


def tables(rows: int) -> Iterator[pa.Table]:
    random, size = np.random.default_rng(0), min(rows, GROUP_ROWS)
    columns = {"prediction": random.integers(0, 2, size), "score": random.random(size).round(4)}
    columns |= {f"n{at}": random.normal(size=size).round(6) for at in range(17)}
    columns |= {
        f"c{at}": pa.array(["north", "east", "south", "west"]).take(random.integers(0, 4, size)) for at in range(4)
    }
    for start in range(0, rows, size):
        numbers = pa.array(np.arange(start, start + size))
        times = pa.array(np.arange(start, start + size) + 1_700_000_000, pa.timestamp("s", "UTC"))
        yield pa.table({"id": numbers.cast(pa.string()), "timestamp": times} | columns).slice(0, rows - start)


def write(path: Path, rows: int) -> None:
    opened = arrow_csv.CSVWriter if path.suffix == ".csv" else pq.ParquetWriter
    with opened(path, next(tables(1)).schema) as writer:
        for table in tables(rows):
            writer.write_table(table)


def sent(path: Path, rows: int, url: str) -> tuple[float, float]:
    send = [sys.executable, "-m", "driftline", "send", "predictions", str(path), "--url", url]
    lines = subprocess.check_output([sys.executable, "-c", MEASURED, *send], text=True).splitlines()
    assert f"{rows:,} accepted" in lines[0], lines
    peak, cpu = map(float, lines[-1].split())
    return peak, cpu


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    most, worst = parser.parse_args().rows, 0.0
    print("| Format | Rows | File, MB | Peak memory, MB | Of the small file's | CPU, s |\n|---|---|---|---|---|---|")
    with ThreadingHTTPServer(("127.0.0.1", 0), Counting) as server, tempfile.TemporaryDirectory() as folder:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for form in ("csv", "parquet"):
            path, small = Path(folder, f"rows.{form}"), None
            for rows in (most // 100, most):
                write(path, rows)
                peak, cpu = sent(path, rows, f"http://127.0.0.1:{server.server_port}")
                small, worst = small or peak, max(worst, peak)
                sizes = f"{path.stat().st_size / 1e6:,.0f} | {peak / 1e6:,.0f} | {peak / small:.2f}"
                print(f"| {form} | {rows:,} | {sizes} | {cpu:.0f} |", flush=True)
                path.unlink()
        server.shutdown()
    return int(worst >= MOST_BYTES)


if __name__ == "__main__":
    sys.exit(main())
