from pathlib import Path
from typing import Annotated, Literal

import typer

from driftline.cli import remote
from driftline.cli.console import fail, failing_on, printable, tell, tell_refusals

_Kind = Literal["predictions", "labels", "reference", "kpis", "events"]
_FILES = "JSON, JSON Lines, CSV, Parquet or Arrow, gzipped or not; or folders of them."


def send(
    kind: Annotated[_Kind, typer.Argument(metavar="KIND", help="predictions, labels, reference, kpis or events.")],
    files: Annotated[list[Path], typer.Argument(help=_FILES)],
    model: Annotated[str, typer.Option(help="For rows without a model column; not for KPIs or events.")] = "model",
    url: remote.Url = remote.DEFAULT_URL,
    token: remote.Token = None,
    version: Annotated[str | None, typer.Option(help="The model version whose own reference this is.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Take a reference that looks like another model's.")] = False,
) -> None:
    """Upload files of any size to a running service. Sending a file again is safe."""
    from rich.console import Console
    from rich.progress import Progress

    from driftline.cli.uploader import Uploader, UploadFailed
    from driftline.ingest import BadInput
    from driftline.ingest.files import files_in

    if version and kind != "reference":
        fail("--version is for a reference; other rows name their version in a column")
    if force and kind != "reference":
        fail("--force is for a reference")
    for path in files:
        if not path.is_file() and not path.is_dir():
            fail(f"{path}: no such file")
    with failing_on(BadInput):
        files = files_in(files)
    console, failure = Console(stderr=True), None
    upload = Uploader(url, token, kind, version, force)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task(f"Sending {kind}", total=sum(path.stat().st_size for path in files))
        try:
            upload.send(files, model, lambda size: progress.advance(bar, size))
        except UploadFailed as error:
            failure = error
    for path, count in upload.rejected.items():
        tell_refusals(path, count, upload.errors[path])
    for path, count in (+upload.undated).items() if kind in ("predictions", "kpis") else ():
        tell(f"warning: {path}: rows without a timestamp ({count:,}) all count as of now; `columns:` maps another name")
    if upload.accepted or upload.duplicates or not failure:
        counts = f"{upload.accepted:,} accepted, {upload.duplicates:,} duplicates, {upload.rejected.total():,} rejected"
        print(printable(f"{kind}{' of ' if upload.models else ''}{', '.join(sorted(upload.models))}: {counts}"))
    if failure or not (upload.accepted or upload.duplicates):
        fail(failure or "no row was usable")
