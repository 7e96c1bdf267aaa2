"""Makes a data directory from a backup: all of it, or nothing that the service would start on."""

import contextlib
import hashlib
import os
import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import msgspec

from driftline.maintenance.backup import CHUNK, EVENTS, FORMAT, MANIFEST, STATE, Manifest, opened
from driftline.store.errors import StoreUnavailable

_UNFINISHED = b"A restore into this directory did not finish. Run it again.\n"


class CannotRestore(Exception):
    pass


@dataclass(frozen=True)
class Restored:
    taken_at: str
    sources: int
    waiting: int
    """Messages that had not been delivered when the backup was taken."""


def restore(backup: Path, data_dir: Path) -> Restored:
    _clear_unfinished(data_dir)
    if any(path for name in (EVENTS, STATE) for path in data_dir.glob(f"{name}*")):
        raise CannotRestore(f"{data_dir} already holds data; stop its service and move it aside, or give --data-dir")
    # Staged inside, since a data directory is often a volume of its own, which cannot be renamed into place.
    staging = data_dir / "restore.tmp"
    with backup.open("rb") as file, contextlib.ExitStack() as cleanup:
        data_dir.mkdir(0o700, parents=True, exist_ok=True)
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(0o700)
        cleanup.callback(shutil.rmtree, staging)
        try:
            manifest = _unpack(file, staging)
            with opened(staging) as (events, store), store.read() as state:
                waiting = sum(count for count, _ in state.outbox.backlog().values())
                restored = Restored(manifest.taken_at, len(events.newest()), waiting)
        except (CannotRestore, StoreUnavailable) as error:
            raise CannotRestore(f"{backup}: {str(error).replace(f'{staging}/', 'its ')}") from None
        _move_in(staging, data_dir)
    return restored


def _unpack(file: IO[bytes], staging: Path) -> Manifest:
    """Only the three known names are read, so the archive has no say in where anything is written."""
    try:
        with tarfile.open(fileobj=file) as archive:
            manifest = _manifest(_member(archive, MANIFEST).read(CHUNK))
            for name in (STATE, EVENTS):
                with (staging / name).open("w+b") as copy:
                    shutil.copyfileobj(_member(archive, name), copy, CHUNK)
                    copy.seek(0)
                    if hashlib.file_digest(copy, "sha256").hexdigest() != manifest.sha256[name]:
                        raise CannotRestore(f"it is damaged: {name} does not match its checksum")
                    os.fsync(copy.fileno())
    except (tarfile.TarError, KeyError, EOFError, msgspec.MsgspecError):
        raise CannotRestore("it is not a Driftline backup, or is not whole") from None
    return manifest


def _member(archive: tarfile.TarFile, name: str) -> IO[bytes]:
    if (file := archive.extractfile(name)) is None:
        raise KeyError(name)
    return file


def _manifest(text: bytes) -> Manifest:
    if msgspec.json.decode(text, type=dict).get("format") != FORMAT:
        raise CannotRestore("written by a newer release of Driftline; upgrade to restore it")
    return msgspec.json.decode(text, type=Manifest)


def _move_in(staging: Path, data_dir: Path) -> None:
    """Two files cannot move as one. Until the second does, a note stands in its place, on which no service starts."""
    with (data_dir / EVENTS).open("xb") as note:  # Fails if a service has started here meanwhile.
        note.write(_UNFINISHED)
    for name in (STATE, EVENTS):
        (staging / name).replace(data_dir / name)
        sync_folder(data_dir)


def _clear_unfinished(data_dir: Path) -> None:
    note = data_dir / EVENTS
    if note.is_file() and note.stat().st_size == len(_UNFINISHED) and note.read_bytes() == _UNFINISHED:
        (data_dir / STATE).unlink(missing_ok=True)
        note.unlink()


def sync_folder(folder: Path) -> None:
    """A new name is durable only once its folder is."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
