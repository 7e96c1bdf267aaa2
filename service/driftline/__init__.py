"""Driftline watches machine-learning models in production."""

import os

# Read when pyarrow is imported. Its own allocator keeps what each thread has freed; the system's can be trimmed.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
