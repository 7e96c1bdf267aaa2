"""A backup is one tar file: a fresh copy of each store, and then their digests."""

import contextlib
import hashlib
import shutil
import tarfile
import threading
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import IO

import msgspec

from driftline.domain.times import SECOND, rfc3339
from driftline.store.events import EventStore
from driftline.store.state import StateStore

EVENTS, STATE, MANIFEST = "events.duckdb", "state.sqlite", "manifest.json"
FORMAT = 1
CHUNK = 1 << 20

_SPARE_BYTES = 64 << 20
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Manifest:
    format: int
    release: str
    taken_at: str
    sha256: dict[str, str]


class NoRoom(Exception):
    pass


def back_up(
    events: EventStore, state: StateStore, scratch: Path, still: contextlib.AbstractContextManager[object], now: int
) -> Iterator[bytes]:
    """Copies the stores by way of the folder `scratch`, and gives the tar file's bytes.

    `still` keeps evaluation, erasure and retention out for the moment in which both stores' views are fixed. Ingest
    goes on, so the state's comes first: rows that it has not seen are evaluated after a restore, as after a crash.
    """
    with _one_at_a_time, contextlib.ExitStack() as cleanup:
        shutil.rmtree(scratch, ignore_errors=True)  # A crash may have left one.
        scratch.mkdir(0o700)
        cleanup.callback(shutil.rmtree, scratch)
        with contextlib.ExitStack() as views:
            with still:
                tables = views.enter_context(state.read())
                tables.uptime.gaps()
                copy_events = views.enter_context(events.database.snapshot(scratch / EVENTS))
            tables.maintenance.copy_to(scratch / STATE)
            copy_events()
        # Open files outlive their names, so however the download ends, nothing is left behind.
        return _archive({name: (scratch / name).open("rb") for name in (STATE, EVENTS)}, now)


def check_room(data_dir: Path, where: Path) -> None:
    """Filling the service's disk would stop its ingest."""
    size = sum(path.stat().st_size for name in (EVENTS, STATE) for path in data_dir.glob(f"{name}*"))
    if (free := shutil.disk_usage(where).free) < (needed := size + _SPARE_BYTES):
        raise NoRoom(f"a backup needs {needed >> 20:,} MiB free in {where} while it is made; {free >> 20:,} are")


def _archive(files: dict[str, IO[bytes]], now: int) -> Iterator[bytes]:
    digests = {}
    for name, file in files.items():
        with file:
            digest, size = hashlib.sha256(), file.seek(0, 2)
            file.seek(0)
            yield _header(name, size, now)
            while chunk := file.read(CHUNK):
                digest.update(chunk)
                yield chunk
            yield bytes(-size % tarfile.BLOCKSIZE)
            digests[name] = digest.hexdigest()
    manifest = msgspec.json.encode(Manifest(FORMAT, version("driftline"), rfc3339(now // SECOND * SECOND), digests))
    yield _header(MANIFEST, len(manifest), now) + manifest + bytes(-len(manifest) % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _header(name: str, size: int, now: int) -> bytes:
    member = tarfile.TarInfo(name)
    member.size, member.mode, member.mtime = size, 0o600, now // SECOND
    return member.tobuf()


@contextlib.contextmanager
def opened(data_dir: Path) -> Iterator[tuple[EventStore, StateStore]]:
    """The stores of a service that is not running. It does not count as uptime."""
    with closing(EventStore(data_dir / EVENTS)) as events, closing(StateStore(data_dir / STATE)) as state:
        yield events, state
