"""Driftline watches machine-learning models in production."""

import ctypes
import os
import platform

# Allocators keep what each thread has freed. With the system's alone, and one heap for all, it can be handed back.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Read when pyarrow is imported.
if platform.libc_ver()[0] == "glibc":
    _M_ARENA_MAX = -8
    ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
