import gc
import sys
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from driftline.cli.console import fail, read_config, tell, tell_refusals

Form = Literal["text", "json", "html"]
Files = Annotated[list[Path] | None, typer.Option(help="A file of these rows; may be repeated.")]


def replay(
    config: Annotated[Path | None, typer.Option(help="The YAML file that the service would have.")] = None,
    model: Annotated[str, typer.Option(help="For rows without a model column.")] = "model",
    window: Annotated[str | None, typer.Option(help="Such as 1h or 7d; by default, the config's or 1h.")] = None,
    reference: Files = None,
    predictions: Files = None,
    labels: Files = None,
    kpis: Files = None,
    events: Files = None,
    form: Annotated[Form, typer.Option("--format", help="A timeline, JSON, or the web pages in one file.")] = "text",
    fail_on: Annotated[
        Literal["warning", "critical"] | None,
        typer.Option(help="Exit with 1 if an alert is at least this severe, or a limit could not be judged."),
    ] = None,
) -> None:
    """Run files through the engine on their own clock, and print the alerts. Sends nothing, keeps nothing."""
    if not predictions and not kpis:
        fail("give --predictions, --kpis or both")

    from driftline import replay as engine
    from driftline.cli.timeline import as_html, as_json, print_timeline, recorder
    from driftline.domain.rows import Kind
    from driftline.domain.times import wall_clock
    from driftline.ingest import BadInput
    from driftline.logs import configure_logs
    from driftline.store.errors import LimitReached, StoreUnavailable

    gc.freeze()  # Each full collection would otherwise go through every imported library.
    settings = read_config(config)
    configure_logs(settings, "warning")
    kinds: list[Kind] = ["reference", "predictions", "labels", "kpis", "events"]
    files = dict(zip(kinds, (paths or [] for paths in (reference, predictions, labels, kpis, events)), strict=True))
    answers: list[dict[str, Any]] = []
    # The report is read through the API, inside this process, where no one else can call it.
    settings, record = settings.model_copy(update={"tokens": []}), recorder(answers) if form == "html" else None
    try:
        result = engine.replay(settings, files, model, _window(window), wall_clock(), record)
    except (BadInput, LimitReached, StoreUnavailable) as error:
        fail(error)
    for path, count in result.rejected.items():
        tell_refusals(path, count, (error for where, error in result.errors if where == path))
    for path, count in (+result.undated).items():
        tell(f"warning: {path}: rows without a timestamp ({count:,}) all count as of now; `columns:` maps another name")
    for source, status in result.statuses.items():
        if status.error and not fail_on:
            tell(f"warning: the evaluation of {source.name} failed: {status.error}")
    if form == "text":
        print_timeline(result)
    else:
        sys.stdout.buffer.write(as_json(result) if form == "json" else as_html(result, answers))
    for reason in result.unevaluated if fail_on else ():
        tell(f"failed: {reason}")
    if fail_on and (result.unevaluated or any(fail_on in ("warning", alert.severity) for alert in result.alerts)):
        raise typer.Exit(1)


def _window(text: str | None) -> timedelta | None:
    from pydantic import ValidationError

    from driftline.config import ModelConfig
    from driftline.config.schema import describe_errors

    try:
        return None if text is None else ModelConfig.model_validate({"window": text}).window
    except ValidationError as error:
        fail(f"--{describe_errors(error)}")
