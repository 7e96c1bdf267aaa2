import contextlib
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from driftline.cli import remote
from driftline.cli.console import fail, failing_on, printable, read_config, tally, tell
from driftline.cli.serve import DEFAULT_DIR, DataDir
from driftline.domain.times import micros, wall_clock

ConfigFile = Annotated[Path | None, typer.Option(envvar="DRIFTLINE_CONFIG", help="The service's YAML file, if any.")]
Dest = Annotated[str, typer.Argument(metavar="DEST", help="The new file, or a folder/ for one with a dated name.")]

_MOVED = remote.ROW_NOUNS | {"kpis": "KPI point", "events": "event", "alerts": "alert", "outbox": "message"}
_BACKUP_CALL = ("POST", "/v1/backup", "tar")
_TELL_EVERY = 5  # seconds


def backup(
    context: typer.Context,
    target: Dest,
    data_dir: DataDir = DEFAULT_DIR,
    url: Annotated[str | None, typer.Option(envvar="DRIFTLINE_URL", help="A service on another machine.")] = None,
    token: remote.Token = None,
    config: ConfigFile = None,
) -> None:
    """Copy all data into one file, whether the service is running or not."""

    def typed(option: str) -> bool:
        return getattr(context.get_parameter_source(option), "name", "") == "COMMANDLINE"

    dest = Path(target)
    if target.endswith("/"):
        with failing_on(OSError, path=target):
            dest.mkdir(parents=True, exist_ok=True)
    if dest.is_dir():
        dest /= f"driftline-{wall_clock():%Y%m%dT%H%M%SZ}.tar"
    if url and (typed("url") or not typed("data_dir")):
        chunks = remote.download(url, token, *_BACKUP_CALL)
    else:
        _refuse_scale_out(config)
        chunks = _local(data_dir, token, dest.parent)
    print(printable(remote.save(dest, chunks)))


def _refuse_scale_out(config: Path | None) -> None:
    """A data directory that was left by `migrate` still looks like the service's, and holds none of its new rows."""
    if config and read_config(config).storage.state:
        advice = "back them up and restore them with their own tools"
        fail(f"{config} keeps the data in ClickHouse and PostgreSQL; {advice}")


def _local(data_dir: Path, token: str | None, scratch: Path) -> Iterator[bytes]:
    from driftline.maintenance.backup import EVENTS, STATE, back_up, opened
    from driftline.store.errors import StoreInUse, StoreUnavailable

    if not all((data_dir / name).is_file() for name in (EVENTS, STATE)):
        fail(f"{data_dir} holds no Driftline data; give --data-dir, or the --url of a running service")
    try:
        with opened(data_dir) as stores, tempfile.TemporaryDirectory(prefix=".driftline-", dir=scratch) as folder:
            chunks = back_up(*stores, Path(folder, "copy"), contextlib.nullcontext(), micros(wall_clock()))
    except StoreInUse as error:
        if not (noted := data_dir / "url").is_file():
            fail(f"{error}; give the --url of the service")
        chunks = remote.download(noted.read_text(), token, *_BACKUP_CALL)
    except StoreUnavailable as error:
        fail(error)
    yield from chunks


def restore(
    src: Annotated[Path, typer.Argument(help="A file that `backup` wrote, or a folder with one such file.")],
    data_dir: DataDir = DEFAULT_DIR,
    config: ConfigFile = None,
) -> None:
    """Make a data directory from a backup. It never overwrites data."""
    from driftline.maintenance import backup as restoring
    from driftline_detectors.wording import counted

    _refuse_scale_out(config)
    if src.is_dir():
        if len(found := sorted(src.glob("driftline-*.tar"))) != 1:
            fail(f"{src} holds {counted(len(found), 'backup')}; name one" + "".join(f", as in {f}" for f in found[-1:]))
        [src] = found
    try:
        restored = restoring.restore(src, data_dir)
    except restoring.CannotRestore as error:
        fail(error)
    except OSError as error:
        fail(f"{error.filename or data_dir}: {error.strerror}")
    print(printable(f"restored {data_dir} as of {restored.taken_at}, with {counted(restored.sources, 'source')}"))
    if restored.waiting:
        tell(f"{counted(restored.waiting, 'message')} had not been delivered by then, and will be sent at the start")


def migrate(
    config: Annotated[Path, typer.Option(envvar="DRIFTLINE_CONFIG", help="A YAML file with the new `storage`.")],
    data_dir: DataDir = DEFAULT_DIR,
) -> None:
    """Copy a stopped service's data directory to ClickHouse and PostgreSQL. If it is cut short, run it again."""
    from driftline.maintenance import migration
    from driftline.store.errors import CannotMove, StoreUnavailable

    told_at = time.monotonic()

    def progress(done: int, total: int) -> None:
        nonlocal told_at
        if time.monotonic() > told_at + _TELL_EVERY:
            told_at = time.monotonic()
            tell(f"copied {done:,} of {total:,} rows")

    with failing_on(CannotMove, StoreUnavailable):
        counts = migration.migrate(data_dir, read_config(config).storage, progress)
    if counts is None:
        print(printable(f"{data_dir} has been moved to these stores already"))
    else:
        print("moved and verified " + tally({noun: counts[table] for table, noun in _MOVED.items()}))
        tell(f"start the service with --config {config}; {data_dir} is as it was, and is no longer used")
