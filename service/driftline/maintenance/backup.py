"""A backup is one tar file: a fresh copy of each store, and then their digests.

A restore makes a data directory from one: all of it, or nothing that the service would start on.
"""

import hashlib
import os
import shutil
import tarfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import IO

import msgspec

from driftline.domain.times import SECOND, rfc3339
from driftline.store.errors import StoreUnavailable
from driftline.store.events import EventStore
from driftline.store.state import StateStore

EVENTS, STATE, _MANIFEST = "events.duckdb", "state.sqlite", "manifest.json"
FORMAT = 1
_CHUNK = 1 << 20

_SPARE_BYTES = 64 << 20
_one_at_a_time = threading.Lock()
_UNFINISHED = b"A restore into this directory did not finish. Run it again.\n"


@dataclass(frozen=True)
class Manifest:
    format: int
    release: str
    taken_at: str
    sha256: dict[str, str]


class NoRoom(Exception):
    pass


def back_up(
    events: EventStore, state: StateStore, scratch: Path, still: AbstractContextManager[object], now: int
) -> Iterator[bytes]:
    """Copies the stores by way of the folder `scratch`, and gives the tar file's bytes.

    `still` keeps evaluation, erasure and retention out for the moment in which both stores' views are fixed. Ingest
    goes on, so the state's comes first: rows that it has not seen are evaluated after a restore, as after a crash.
    """
    with _one_at_a_time, ExitStack() as cleanup:
        _make_scratch(scratch, cleanup)
        with ExitStack() as views:
            with still:
                tables = views.enter_context(state.read())
                tables.uptime.gaps()
                copy_events = views.enter_context(events.database.snapshot(scratch / EVENTS))
            tables.maintenance.copy_to(scratch / STATE)
            copy_events()
        # Open files outlive their names, so however the download ends, nothing is left behind.
        return _archive({name: (scratch / name).open("rb") for name in (STATE, EVENTS)}, now)


def check_room(data_dir: Path) -> None:
    """Filling the service's disk would stop its ingest."""
    size = sum(path.stat().st_size for name in (EVENTS, STATE) for path in data_dir.glob(f"{name}*"))
    if (free := shutil.disk_usage(data_dir).free) < (needed := size + _SPARE_BYTES):
        raise NoRoom(f"a backup needs {needed >> 20:,} MiB free in {data_dir} while it is made; {free >> 20:,} are")


def _make_scratch(folder: Path, cleanup: ExitStack) -> None:
    shutil.rmtree(folder, ignore_errors=True)  # A crash may have left one.
    folder.mkdir(0o700)
    cleanup.callback(shutil.rmtree, folder)


def _archive(files: dict[str, IO[bytes]], now: int) -> Iterator[bytes]:
    digests = {}
    for name, file in files.items():
        with file:
            digest, size = hashlib.sha256(), file.seek(0, 2)
            file.seek(0)
            yield _header(name, size, now)
            while chunk := file.read(_CHUNK):
                digest.update(chunk)
                yield chunk
            yield bytes(-size % tarfile.BLOCKSIZE)
            digests[name] = digest.hexdigest()
    manifest = msgspec.json.encode(Manifest(FORMAT, version("driftline"), rfc3339(now // SECOND * SECOND), digests))
    yield _header(_MANIFEST, len(manifest), now) + manifest + bytes(-len(manifest) % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _header(name: str, size: int, now: int) -> bytes:
    member = tarfile.TarInfo(name)
    member.size, member.mode, member.mtime = size, 0o600, now // SECOND
    return member.tobuf()


@contextmanager
def opened(data_dir: Path) -> Iterator[tuple[EventStore, StateStore]]:
    """The stores of a service that is not running. It does not count as uptime."""
    with closing(EventStore(data_dir / EVENTS)) as events, closing(StateStore(data_dir / STATE)) as state:
        yield events, state


class CannotRestore(Exception):
    pass


@dataclass(frozen=True)
class Restored:
    taken_at: str
    sources: int
    waiting: int
    """Messages that had not been delivered when the backup was taken."""


def restore(backup: Path, data_dir: Path) -> Restored:
    note = data_dir / EVENTS
    if note.is_file() and note.stat().st_size == len(_UNFINISHED) and note.read_bytes() == _UNFINISHED:
        (data_dir / STATE).unlink(missing_ok=True)
        note.unlink()
    if any(path for name in (EVENTS, STATE) for path in data_dir.glob(f"{name}*")):
        raise CannotRestore(f"{data_dir} already holds data; stop its service and move it aside, or give --data-dir")
    # Staged inside, since a data directory is often a volume of its own, which cannot be renamed into place.
    staging = data_dir / "restore.tmp"
    with backup.open("rb") as file, ExitStack() as cleanup:
        data_dir.mkdir(0o700, parents=True, exist_ok=True)
        _make_scratch(staging, cleanup)
        try:
            manifest = _unpack(file, staging)
            with opened(staging) as (events, store), store.read() as state:
                waiting = sum(count for count, _ in state.outbox.backlog().values())
                restored = Restored(manifest.taken_at, len(events.newest()), waiting)
        except (CannotRestore, StoreUnavailable) as error:
            raise CannotRestore(f"{backup}: {str(error).replace(f'{staging}/', 'its ')}") from None
        # Two files cannot move as one. Until the second does, a note stands in its place, on which no service starts.
        with note.open("xb") as written:  # Fails if a service has started here meanwhile.
            written.write(_UNFINISHED)
        for name in (STATE, EVENTS):
            (staging / name).replace(data_dir / name)
            sync_folder(data_dir)
    return restored


def _unpack(file: IO[bytes], staging: Path) -> Manifest:
    """Only the three known names are read, so the archive has no say in where anything is written."""

    def member(name: str) -> IO[bytes]:
        if (found := archive.extractfile(name)) is None:
            raise KeyError(name)
        return found

    try:
        with tarfile.open(fileobj=file) as archive:
            text = member(_MANIFEST).read(_CHUNK)
            if msgspec.json.decode(text, type=dict).get("format") != FORMAT:
                raise CannotRestore("written by a newer release of Driftline; upgrade to restore it")
            manifest = msgspec.json.decode(text, type=Manifest)
            for name in (STATE, EVENTS):
                with (staging / name).open("w+b") as copy:
                    shutil.copyfileobj(member(name), copy, _CHUNK)
                    copy.seek(0)
                    if hashlib.file_digest(copy, "sha256").hexdigest() != manifest.sha256[name]:
                        raise CannotRestore(f"it is damaged: {name} does not match its checksum")
                    os.fsync(copy.fileno())
    except (tarfile.TarError, KeyError, EOFError, msgspec.MsgspecError):
        raise CannotRestore("it is not a Driftline backup, or is not whole") from None
    return manifest


def sync_folder(folder: Path) -> None:
    """A new name is durable only once its folder is."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
