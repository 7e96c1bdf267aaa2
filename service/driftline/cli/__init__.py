"""The `driftline` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

from typing import Annotated

import typer

from driftline.cli import backup, check_config, demo, erase, export, migrate, notify, replay, secret, send, serve

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    serve.serve,
    demo.demo,
    replay.replay,
    send.send,
    export.export,
    erase.erase,
    backup.backup,
    backup.restore,
    migrate.migrate,
    check_config.check_config,
    notify.notify,
    secret.secret,
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"driftline {version('driftline')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Driftline watches machine-learning models in production, and pages only when it matters."""


def main() -> None:
    app(prog_name="driftline")
