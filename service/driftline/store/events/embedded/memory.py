"""Hands memory back to the system, where it would otherwise count against the process long after its use."""

import ctypes
import mmap
from collections.abc import Callable
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

import pyarrow as pa

_LIBC = ctypes.CDLL(None)


def mapped(write: Callable[[IO[bytes]], None], folder: Path) -> pa.Buffer:
    """The bytes that are written, in an unlinked file, which the kernel can page out."""
    with NamedTemporaryFile(dir=folder) as file:
        write(file)
        file.flush()
        with pa.memory_map(file.name) as opened:  # Unlike Python's own maps, Arrow's hold no file descriptor.
            return opened.read_buffer()


def mapped_batch(rows: pa.Table, folder: Path) -> tuple[pa.RecordBatch, pa.Buffer]:
    """The rows of a table of one batch, and the file that they now lie in.

    They are written straight to the file. A buffer for each batch would stay in glibc's heap after it is freed, because
    Arrow aligns its buffers, and the gap that one leaves is a little too small for the next.
    """

    def write(file: IO[bytes]) -> None:
        with pa.ipc.new_stream(file, rows.schema) as stream:
            stream.write_table(rows)

    [batch] = pa.ipc.open_stream(file := mapped(write, folder))
    release_mapped(file)
    return batch, file


def release_mapped(file: pa.Buffer | None) -> None:
    """Its pages stay in the kernel's cache, and come back when they are touched."""
    if file is not None:
        _LIBC.madvise(ctypes.c_void_p(file.address), ctypes.c_size_t(file.size), mmap.MADV_DONTNEED)


def release_freed() -> None:
    pa.default_memory_pool().release_unused()
    if hasattr(_LIBC, "malloc_trim"):  # Only glibc keeps what numpy has freed.
        _LIBC.malloc_trim(0)
