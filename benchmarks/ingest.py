"""Compare the rows that the real server takes per CPU-second with what FastAPI and DuckDB alone manage.

python benchmarks/ingest.py [json] [arrow] [single] [--rounds N] [--batch ROWS]
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from feeding import ARROW, JSON, Server, body, driftline, rows, serving
from harness import print_table, use_one_thread

from driftline.domain.times import DAY, SECOND

TARGETS = {"json": 0.75, "arrow": 0.6, "single": 0.4}
ROUND_ROWS, IN_A_ROW, ROUND_SECONDS, CONNECTIONS = 100_000, 10, 3, 64
# Every request has an id of its own and no timestamp, which is the kind of row that costs most to tell from a retry.
_SCRIPT = """
local count = 0
local head = {{["Content-Type"] = "application/json"}}
request = function()
    count = count + 1
    return wrk.format("POST", nil, head, '{{"id":"{prefix}-' .. count .. '",' .. [[{rest}]])
end
"""


def batches(ours: Server, bare: Server, name: str, turn: int, size: int) -> np.ndarray:
    """Rows and CPU seconds, for each of the two."""
    content_type, accepted = JSON if name == "json" else ARROW, 0
    times = time.time_ns() // 1000 + np.arange(ROUND_ROWS) - SECOND
    table = rows(turn * ROUND_ROWS, times)
    bodies = [body(table[start : start + size], content_type) for start in range(0, ROUND_ROWS, size)]
    began = np.array([ours.cpu(), bare.cpu()])
    for first in range(0, len(bodies), IN_A_ROW):
        for server, route in ((ours, f"/v1/models/{name}/predictions"), (bare, f"/{name}")):
            accepted += sum(server.send(route, content, content_type) for content in bodies[first : first + IN_A_ROW])
    ours.evaluate()
    assert accepted == 2 * ROUND_ROWS
    return np.column_stack([[ROUND_ROWS] * 2, [ours.cpu(), bare.cpu()] - began])


def single_rows(ours: Server, bare: Server, turn: int, folder: Path) -> np.ndarray:
    [row] = json.loads(body(rows(turn, np.zeros(1, np.int64)).drop_columns(["id", "timestamp"]), JSON))
    (script := folder / "post.lua").write_text(_SCRIPT.format(prefix=turn, rest=json.dumps(row)[1:]))
    spent = []
    for server, route in ((ours, "/v1/models/single/predictions"), (bare, "/empty")):
        began = server.cpu()
        words = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{ROUND_SECONDS}s", "-s", script, server.url + route]
        report = subprocess.run(words, capture_output=True, text=True, check=True).stdout
        assert "Non-2xx" not in report, report
        if server is ours:
            ours.evaluate()
        spent.append((int(re.findall(r"(\d+) requests in", report)[0]), server.cpu() - began))
    return np.array(spent)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(TARGETS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--batch", type=int, default=1000)
    options, lines, missed = parser.parse_args(), [], False
    use_one_thread()
    with (
        tempfile.TemporaryDirectory() as name,
        driftline(folder := Path(name)) as ours,
        serving(folder / "bare.log", Path(__file__).with_name("bare.py"), folder) as bare,
    ):
        reference = body(rows(10**9, time.time_ns() // 1000 - DAY + np.arange(10_000) * SECOND), ARROW)
        for name in options.names:
            ours.send(f"/v1/models/{name}/reference", reference, ARROW, "PUT")
            # In turns, so that a busy machine weighs on both alike. The first turn only warms up.
            turns = [
                single_rows(ours, bare, n, folder) if name == "single" else batches(ours, bare, name, n, options.batch)
                for n in range(options.rounds + 1)
            ]
            stored = ours.client.get(f"/v1/models/{name}/summary").json()["predictions"]
            assert stored >= sum(turn[0, 0] for turn in turns)
            counts, seconds = np.sum(turns[1:], axis=0).T
            rate, floor = counts / seconds
            lines.append([name, f"{rate:,.0f}", f"{floor:,.0f}", f"{rate / floor:.2f}", TARGETS[name]])
            missed |= rate / floor < TARGETS[name]
    print_table(["Rows per CPU-second", "Driftline", "Bare", "Ratio", "Target"], lines)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
