"""Real replicas on a throwaway ClickHouse and PostgreSQL. Run a benchmark as `python -m benchmarks.replicas.NAME`."""

import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "tests"))  # For the servers.
# Idle BLAS threads spin, and would count as the replicas' CPU time.
os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))
