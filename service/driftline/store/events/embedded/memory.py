"""Hands memory back to the system, where it would otherwise count against the process long after its use."""

import ctypes
import mmap

import pyarrow as pa

_LIBC = ctypes.CDLL(None)


def release_mapped(address: int, length: int) -> None:
    """For a file mapped read-only. Its pages stay in the kernel's cache, and come back when they are touched."""
    _LIBC.madvise(ctypes.c_void_p(address), ctypes.c_size_t(length), mmap.MADV_DONTNEED)


def release_freed() -> None:
    pa.default_memory_pool().release_unused()
    if hasattr(_LIBC, "malloc_trim"):  # Only glibc keeps what numpy has freed.
        _LIBC.malloc_trim(0)
