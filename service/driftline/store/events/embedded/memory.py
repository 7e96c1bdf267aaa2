"""Hands memory back to the system, where it would otherwise count against the process long after its use."""

import ctypes
import mmap
from collections.abc import Iterable
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import pyarrow as pa

_LIBC = ctypes.CDLL(None)


def mapped(buffers: Iterable[Any], folder: Path) -> pa.Buffer:
    """The same bytes in an unlinked file, which the kernel can page out."""
    with NamedTemporaryFile(dir=folder) as file:
        file.writelines(buffers)
        file.flush()
        with pa.memory_map(file.name) as opened:  # Unlike Python's own maps, Arrow's hold no file descriptor.
            return opened.read_buffer()


def release_mapped(file: pa.Buffer | None) -> None:
    """Its pages stay in the kernel's cache, and come back when they are touched."""
    if file is not None:
        _LIBC.madvise(ctypes.c_void_p(file.address), ctypes.c_size_t(file.size), mmap.MADV_DONTNEED)


def release_freed() -> None:
    pa.default_memory_pool().release_unused()
    if hasattr(_LIBC, "malloc_trim"):  # Only glibc keeps what numpy has freed.
        _LIBC.malloc_trim(0)
