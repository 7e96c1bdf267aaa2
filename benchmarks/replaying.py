"""The most memory that `driftline replay` takes for a file of 10 million rows, and for a tenth of it.

python benchmarks/replaying.py [--rows N]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from feeding import SCHEMA, rows
from harness import print_table, use_one_thread

from driftline.domain.times import DAY, HOUR

AN_HOUR, PART, MOST_MEGABYTES = 10_000, 100_000, 1500


def replayed(path: Path, count: int) -> tuple[float, float]:
    """Megabytes and CPU seconds."""
    with pq.ParquetWriter(path, SCHEMA) as file:
        for first in range(0, count, PART):
            file.write_table(rows(first, 20_000 * DAY + np.arange(first, first + PART) * HOUR // AN_HOUR))
    words = [sys.executable, "-m", "driftline", "replay", "--predictions", path, "--format", "json"]
    _, status, usage = os.wait4(subprocess.Popen(words, stdout=subprocess.DEVNULL).pid, 0)
    assert not status
    return usage.ru_maxrss * 1024 / 1e6, usage.ru_utime + usage.ru_stime


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10_000_000)
    most = parser.parse_args().rows
    use_one_thread()
    with tempfile.TemporaryDirectory() as folder:
        found = {count: replayed(Path(folder, "rows.parquet"), count) for count in (most // 10, most)}
    lines = [[f"{count:,}", f"{megabytes:.0f}", f"{seconds:.0f}"] for count, (megabytes, seconds) in found.items()]
    print_table(["Rows", "Most memory, MB", "CPU s"], lines)
    return int(found[most][0] > MOST_MEGABYTES)


if __name__ == "__main__":
    sys.exit(main())
