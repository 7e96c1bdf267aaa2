"""The `driftline` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

import typer

from driftline.cli.configuration import check_config, secret
from driftline.cli.notify import notify
from driftline.cli.replay import replay
from driftline.cli.rows import erase, export
from driftline.cli.send import send
from driftline.cli.serve import demo, serve
from driftline.cli.storage import backup, migrate, restore

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (serve, demo, replay, send, export, erase, backup, restore, migrate, check_config, notify, secret):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"driftline {version('driftline')}")
        raise typer.Exit


_VERSION = typer.Option(False, "--version", callback=_show_version, is_eager=True, help="Show the version.")


@app.callback()
def _options(_: bool = _VERSION) -> None:
    """Driftline watches machine-learning models in production, and pages only when it matters."""


def main() -> None:
    app(prog_name="driftline")
