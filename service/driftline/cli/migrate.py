import time
from pathlib import Path
from typing import Annotated

import typer

from driftline.cli.console import fail, printable, read_config, tell
from driftline.cli.serve import DEFAULT_DIR, DataDir

_NOUNS = {
    "predictions": "prediction",
    "labels": "label",
    "reference": "reference row",
    "kpis": "KPI point",
    "events": "event",
    "alerts": "alert",
    "outbox": "message",
}
_TELL_EVERY = 5


def migrate(
    config: Annotated[Path, typer.Option(envvar="DRIFTLINE_CONFIG", help="A YAML file with the new `storage`.")],
    data_dir: DataDir = DEFAULT_DIR,
) -> None:
    """Copy a stopped service's data directory to ClickHouse and PostgreSQL. If it is cut short, run it again."""
    from driftline.maintenance import migration
    from driftline.store.errors import CannotMove, StoreUnavailable
    from driftline_detectors.wording import counted

    told_at = time.monotonic()

    def progress(done: int, total: int) -> None:
        nonlocal told_at
        if time.monotonic() > told_at + _TELL_EVERY:
            told_at = time.monotonic()
            tell(f"copied {done:,} of {total:,} rows")

    try:
        counts = migration.migrate(data_dir, read_config(config).storage, progress)
    except (CannotMove, StoreUnavailable) as error:
        fail(error)
    if counts is None:
        print(printable(f"{data_dir} has been moved to these stores already"))
    else:
        print("moved and verified " + ", ".join(counted(counts[table], noun) for table, noun in _NOUNS.items()))
        tell(f"start the service with --config {config}; {data_dir} is as it was, and is no longer used")
