"""CPU time and peak memory of an export, a backup, a restore, retention and an erasure, on one large model.

    python benchmarks/upkeep.py [--rows 2000000]

Linux only: it reads the process's peak memory from /proc.
"""

import argparse
import contextlib
import re
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from driftline.config import Config
from driftline.core import Driftline
from driftline.domain.rows import LABEL, NUMBER, PREDICTION
from driftline.domain.sources import Source
from driftline.domain.times import DAY, as_datetime
from driftline.maintenance import backup, erasure, export
from driftline.maintenance.retention import upkeep
from driftline.store.events import RowFilter, Write
from driftline.store.state.timelines import ALL_TIME

MODEL = Source("model", "large")
DAYS, FEATURES, START = 50, 20, 20_000 * DAY
CONFIG = Config.model_validate({"retention": {"rows": "14d"}, "models": {"large": {"window": "1d"}}})


def load(core: Driftline, rows: int) -> None:
    """A tenth of the predictions get a label."""
    random = np.random.default_rng(0)
    for day, serials in enumerate(np.array_split(np.arange(rows), DAYS)):
        size, end = len(serials), START + (day + 1) * DAY
        known = {
            "id": pa.array(serials).cast(pa.string()),
            "timestamp": np.sort(random.integers(end - DAY, end, size)),
            "score": random.random(size),
        }
        columns = {field.name: known.get(field.name, pa.nulls(size, field.type)) for field in PREDICTION}
        columns |= {f"{NUMBER}f{n:02}": random.normal(size=size) for n in range(FEATURES)}
        labels = [known["id"][::10], known["timestamp"][::10], random.choice(["0", "1"], len(serials[::10]))]
        core.events.write(Write("predictions", MODEL.name, pa.table(columns), end)).result()
        core.events.write(Write("labels", MODEL.name, pa.table(labels, schema=LABEL), end)).result()


def memory(kind: str) -> int:
    return int(re.search(rf"{kind}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) >> 10


@contextlib.contextmanager
def measured(name: str) -> Iterator[None]:
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, started = memory("VmRSS"), time.process_time()
    yield
    print(f"{name:32} {time.process_time() - started:6.1f} CPU-s, from {before} MB to a peak of {memory('VmHWM')} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=2_000_000)
    rows, now = parser.parse_args().rows, START + (DAYS + 1) * DAY
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with contextlib.closing(Driftline(CONFIG, folder / "data", lambda: as_datetime(now))) as core:
            with measured(f"load {rows:,} rows"):
                load(core, rows)
            with measured("evaluate"):
                assert core.monitor.evaluate(core.clock()) == []
            with measured("export"):
                size = sum(map(len, export.parquet(core, MODEL, "predictions", ALL_TIME)))
            with measured("backup"), (folder / "b.tar").open("wb") as file:
                file.writelines(
                    backup.back_up(core.events, core.state, folder / "copy", core.monitor.between_changes(), now)
                )
            with measured("retention"):
                upkeep(core, threading.Event())
            left = core.events.count(MODEL, ALL_TIME)
            with measured("erase a week"):
                erased = erasure.erase(core, MODEL, RowFilter(span=(now - 8 * DAY, now)))
        with measured("restore"):
            backup.restore(folder / "b.tar", folder / "restored")
        print(f"export {size >> 20} MB, backup {(folder / 'b.tar').stat().st_size >> 20} MB")
        print(f"retention left {left:,} rows; erased {erased}")


if __name__ == "__main__":
    main()
